#include "service/cli/map/outputs.h"

#include <utility>

#include "service/base/status.h"
#include "service/cli/render/console.h"

namespace threadmill::service {
namespace {

constexpr const char* kSpillName = "the temporary file for outputs that came early";

absl::Status PrintFile(const Fd& file) {
  std::string piece(kMiB, '\0');
  for (std::int64_t offset = 0;;) {
    const ssize_t count = pread(file.get(), piece.data(), piece.size(), offset);
    if (count <= 0) return count == 0 ? absl::OkStatus() : SystemError(kSpillName);
    RETURN_IF_ERROR(Print(std::string_view(piece).substr(0, count)));
    offset += count;
  }
}

}  // namespace

absl::Status OrderedOutput::Add(std::int64_t index, std::string bytes) {
  Early& early = early_[index];
  if (held_bytes_ >= kMemoryLimit && index != next_ && !bytes.empty()) {
    ASSIGN_OR_RETURN(early, Spill(bytes));
  } else {
    early.bytes = std::move(bytes);
  }
  held_bytes_ += kEntryBytes + std::ssize(early.bytes);
  return absl::OkStatus();
}

absl::Status OrderedOutput::Add(std::int64_t index, Fd file) {
  early_[index].file = std::move(file);
  ++file_count_;
  return absl::OkStatus();
}

absl::Status OrderedOutput::Flush() {
  std::string small_ones;  // Joined, to save system calls.
  for (; can_flush(); ++next_) {
    Early early = std::move(early_.extract(early_.begin()).mapped());
    if (early.file) {
      --file_count_;
      RETURN_IF_ERROR(Print(std::exchange(small_ones, {})));
      RETURN_IF_ERROR(PrintFile(early.file));
      continue;
    }
    ASSIGN_OR_RETURN(const std::string bytes, Load(std::move(early)));
    if (std::ssize(small_ones) + std::ssize(bytes) <= 64 * kKiB) {
      small_ones += bytes;
    } else {
      RETURN_IF_ERROR(Print(std::exchange(small_ones, {})));
      RETURN_IF_ERROR(Print(bytes));
    }
  }
  return Print(small_ones);
}

absl::StatusOr<OrderedOutput::Early> OrderedOutput::Spill(std::string_view bytes) {
  if (spill_ == nullptr) spill_.reset(std::tmpfile());
  if (spill_ == nullptr) return SystemError(kSpillName);
  const std::int64_t offset = lseek(fileno(spill_.get()), 0, SEEK_CUR);
  RETURN_IF_ERROR(WriteAll(fileno(spill_.get()), kSpillName, bytes));
  ++spilled_count_;
  return Early{.spill_offset = offset, .spill_size = std::ssize(bytes)};
}

absl::StatusOr<std::string> OrderedOutput::Load(Early early) {
  held_bytes_ -= kEntryBytes + std::ssize(early.bytes);
  if (early.spill_size == 0) return std::move(early.bytes);
  std::string bytes(early.spill_size, '\0');
  if (pread(fileno(spill_.get()), bytes.data(), bytes.size(), early.spill_offset) !=
      early.spill_size) {
    return SystemError(kSpillName);
  }
  if (--spilled_count_ == 0) spill_.reset();
  return bytes;
}

}  // namespace threadmill::service
