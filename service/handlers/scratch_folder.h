// A private folder that is removed afterwards.
#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "service/base/fd.h"

namespace threadmill::service {

// Under TMPDIR, open to this user alone. Removing it follows no symlink.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> Create();

  ScratchFolder() = default;
  ScratchFolder(ScratchFolder&& other) noexcept
      : path_(std::exchange(other.path_, {})), spare_(std::move(other.spare_)) {}
  ScratchFolder& operator=(ScratchFolder other) noexcept {
    path_.swap(other.path_);
    std::swap(spare_, other.spare_);
    return *this;
  }
  ~ScratchFolder();

  // Absolute.
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  Fd spare_;  // Removing takes a descriptor, also when the attempt failed for want of one.
};

}  // namespace threadmill::service
