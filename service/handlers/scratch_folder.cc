#include "service/handlers/scratch_folder.h"

#include <fcntl.h>

#include <cstdlib>
#include <string>
#include <system_error>

#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

// A program may leave folders that not even their owner can list or change.
void MakeRemovable(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, error);
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    MakeRemovable(entry->path());
  }
}

}  // namespace

absl::StatusOr<ScratchFolder> ScratchFolder::Create() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) return SystemError("cannot use TMPDIR", error.value());
  std::string name = fs::absolute(parent, error) / "threadmill-XXXXXX";
  ScratchFolder folder;
  ASSIGN_OR_RETURN(folder.spare_, Fd::Open(parent, O_PATH));
  if (mkdtemp(name.data()) == nullptr)
    return SystemError("cannot make a folder in " + parent.string());
  folder.path_ = name;
  return folder;
}

ScratchFolder::~ScratchFolder() {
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

}  // namespace threadmill::service
