// A private folder that is removed afterwards.
#pragma once

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service {

namespace fs = std::filesystem;

// Under TMPDIR, open to this user alone. Removing it follows no symlink.
class ScratchFolder {
 public:
  static absl::StatusOr<std::unique_ptr<ScratchFolder>> Create() {
    std::error_code error;
    const fs::path parent = fs::temp_directory_path(error);
    if (error) return SystemError("cannot use TMPDIR", error.value());
    std::string name = fs::absolute(parent, error) / "threadmill-XXXXXX";
    auto folder = std::make_unique<ScratchFolder>();
    ASSIGN_OR_RETURN(folder->spare_, Fd::Open(parent, O_PATH));
    if (mkdtemp(name.data()) == nullptr)
      return SystemError("cannot make a folder in " + parent.string());
    folder->path_ = name;
    return folder;
  }

  ~ScratchFolder() {
    if (path_.empty()) return;
    spare_ = {};
    MakeRemovable(path_);
    std::error_code error;
    fs::remove_all(path_, error);
    if (error) {
      Log(Level::kWarning, "cannot remove a folder",
          {{"path", path_.string()}, {"error", error.message()}});
    }
  }

  // Absolute.
  const fs::path& path() const { return path_; }

 private:
  // A program may leave folders that not even their owner can list or change.
  static void MakeRemovable(const fs::path& path) {
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(path, error))) return;
    fs::permissions(path, fs::perms::owner_all, error);
    for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
      MakeRemovable(entry->path());
    }
  }

  fs::path path_;
  Fd spare_;  // Removing takes a descriptor, also when the attempt failed for want of one.
};

}  // namespace threadmill::service
