#include "service/cli/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <utility>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/console.h"

namespace threadmill::service {
namespace {

constexpr const char* kSpillName = "the temporary file for outputs that came early";

using InodeId = std::pair<dev_t, ino_t>;

std::optional<InodeId> IdOf(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return InodeId(file.st_dev, file.st_ino);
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

absl::Status OrderedOutput::Flush() {
  std::string small_ones;  // Joined, to save system calls.
  for (; can_flush(); ++next_) {
    ASSIGN_OR_RETURN(const std::string bytes,
                     Load(std::move(early_.extract(early_.begin()).mapped())));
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

absl::StatusOr<OutputFolder> OutputFolder::Create(const std::string& folder,
                                                  const std::string& suffix, const Inputs& inputs,
                                                  std::int64_t count) {
  if (suffix.find('/') != std::string::npos) {
    return Invalid("--suffix is ", Quoted(suffix), "; it may not hold a /");
  }
  OutputFolder outputs;
  outputs.folder_ = folder;
  outputs.suffix_ = suffix;
  std::map<std::optional<InodeId>, std::int64_t> input_at;
  for (std::int64_t i = 0; i < count; ++i) input_at[IdOf(inputs.Label(i))] = i;
  std::map<std::string, std::int64_t> writer_of;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string path = outputs.PathFor(inputs.FileName(i));
    if (const auto [first, is_new] = writer_of.emplace(path, i); !is_new) {
      return Invalid(inputs.Label(first->second), " and ", inputs.Label(i),
                     " would both be written to ", path, "; map them into separate folders");
    }
    if (const std::optional<InodeId> id = IdOf(path); id && input_at.contains(id)) {
      return Invalid("an output would replace the input ", inputs.Label(input_at[id]),
                     "; choose another --out-dir or --suffix");
    }
  }
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const std::string what = "--out-dir " + Quoted(folder);
  if (error) return SystemError(what, error.value());
  if (access(folder.c_str(), W_OK) != 0) return SystemError(what);
  return outputs;
}

absl::Status OutputFolder::Write(const std::string& name, std::string_view bytes) const {
  const std::string path = PathFor(name);
  const std::string draft = absl::StrCat(folder_, "/.threadmill-", getpid());
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW));
  absl::Status status = WriteAll(file.get(), path, bytes);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) status = SystemError(path);
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace threadmill::service
