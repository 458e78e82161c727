// A private folder that is removed afterwards.
#pragma once

#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"

namespace threadmill::service {

// Under TMPDIR, open to this user alone. Removing it follows no symlink.
class ScratchFolder {
 public:
  static absl::StatusOr<ScratchFolder> Create();

  ScratchFolder() = default;
  ScratchFolder(ScratchFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  ScratchFolder& operator=(ScratchFolder other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~ScratchFolder();

  // Absolute.
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace threadmill::service
