// A private folder that is removed afterwards.

#pragma once

#include <filesystem>
#include <memory>

#include "service/base/fd.h"

namespace threadmill::service {

namespace fs = std::filesystem;

// Under TMPDIR, open to this user alone, and locked while it is in use. Removing it follows no
// symlink.
class ScratchFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create();

  // Removes this user's folders that nobody has locked, which servers that were killed have left.
  static void RemoveAbandoned();

  ~ScratchFolder();

  // Absolute.
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Fd lock_;
};

}  // namespace threadmill::service
