#include "service/api/upload.h"

#include <algorithm>
#include <filesystem>

namespace threadmill::service {
namespace {

// In place of `Upload::kLargestInMemory`, while memory is short.
constexpr std::int64_t kLargestWhileShort = 4 * kKiB;
// No more is received while this much waits to be written.
constexpr std::int64_t kLargestUnwritten = kMiB;

// A full disk evicts results, which would be in vain for a file that cannot fit even without them.
absl::StatusOr<std::shared_ptr<SpoolFile>> CreateFileFor(Spool& spool, std::int64_t size) {
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(spool.folder(), error);
  const bool is_known = !error && disk.capacity > 0;  // Some file systems state no size.
  if (is_known && std::cmp_greater(size - spool.used(), disk.free)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the request has ", size, " bytes, and spool_dir's disk has ", disk.free, " free"));
  }
  return spool.CreateFile();
}

// Makes a file for `expected_size` bytes if `file` is null.
absl::StatusOr<std::shared_ptr<SpoolFile>> AppendTo(Spool& spool, std::shared_ptr<SpoolFile> file,
                                                    std::string_view bytes,
                                                    std::int64_t expected_size) {
  if (!file) {
    ASSIGN_OR_RETURN(file, CreateFileFor(spool, expected_size));
  }
  RETURN_IF_ERROR(file->Append(bytes));
  return file;
}

}  // namespace

absl::StatusOr<std::string> Upload::Contents::Read() && {
  if (!file) return std::move(bytes);
  absl::StatusOr<std::string> read = file->Read(0, file->size());
  return read.ok() ? std::move(read) : SpoolRefusal(read.status());
}

absl::Status Upload::Expect(std::int64_t size) {
  expected_size_ = size;
  if (size <= kLargestInMemory || size <= spool_->limit()) return absl::OkStatus();
  return PayloadTooLarge(
      absl::StrCat("is at least ", size, " bytes, past ", spool_->DescribeLimit()));
}

void Upload::Add(std::string piece) {
  if (piece.empty()) return;
  size_ += std::ssize(piece);
  if (unwritten_.empty()) {
    unwritten_ = std::move(piece);
  } else {
    unwritten_ += piece;
  }
  memory_.Resize(size_ - (file_ ? file_->size() : 0));
}

absl::Status Upload::Flush() {
  if (auto written = writing_.Take()) {
    if (!written->ok()) return SpoolRefusal(written->status());
    file_ = **std::move(written);
    memory_.Resize(std::ssize(unwritten_));
  }
  if (is_writing() || unwritten_.empty()) return absl::OkStatus();
  if (file_ || size_ > kLargestInMemory || (size_ > kLargestWhileShort && IsMemoryShort())) {
    writing_.Start(api_.spool, make_waker_(),
                   [&spool = *spool_, file = file_, bytes = std::exchange(unwritten_, {}),
                    size = expected_size_] { return AppendTo(spool, file, bytes, size); });
  }
  return absl::OkStatus();
}

bool Upload::has_room() const {
  return !is_writing() || (std::ssize(unwritten_) < kLargestUnwritten && !IsMemoryShort());
}

Upload::Contents Upload::Take() {
  memory_ = {};
  return {std::exchange(unwritten_, {}), std::move(file_)};
}

}  // namespace threadmill::service
