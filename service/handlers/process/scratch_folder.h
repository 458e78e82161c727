// A private folder that is removed afterwards.

#pragma once

#include <filesystem>
#include <memory>

#include "service/base/fd.h"

namespace threadmill::service {

namespace fs = std::filesystem;

// It is open to this user alone, and locked while it is in use. Removing it follows no
// symlink.
class ScratchFolder {
 public:
  // For both of these, an empty `parent` is TMPDIR.
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create(fs::path parent = {});

  // Removes this user's folders that nobody has locked, which servers that were killed have left.
  static void RemoveAbandoned(fs::path parent = {});

  ~ScratchFolder();

  // Removes what it holds. Returns whether it is then as a new one.
  bool Clear() const;

  // Absolute.
  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Fd lock_;
};

}  // namespace threadmill::service
