#include "service/handlers/process/scratch_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <cstdlib>
#include <string>

#include "service/base/log.h"

namespace threadmill::service {
namespace {

// Earlier versions name theirs otherwise, and do not lock them.
constexpr const char* kFolderPrefix = "threadmill-scratch-";

// A program may leave folders that not even their owner can list or change.
void MakeRemovable(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, error);
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    MakeRemovable(entry->path());
  }
}

void RemoveFolder(const fs::path& path) {
  MakeRemovable(path);
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || error == std::errc::no_such_file_or_directory) return;
  Log(Level::kWarning, "cannot remove a folder",
      {{"path", path.string()}, {"error", error.message()}});
}

// It takes a fraction of the time that opening the folder again would.
bool IsEmptyFolder(const Fd& folder) {
  constexpr ssize_t kSizeOfDotEntries = 48;  // Of "." and "..", which take 24 bytes each.
  std::array<char, 2 * sizeof(dirent64)> entries;
  return lseek(folder.get(), 0, SEEK_SET) == 0 &&
         getdents64(folder.get(), entries.data(), entries.size()) == kSizeOfDotEntries;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ScratchFolder>> ScratchFolder::Create(fs::path parent) {
  std::error_code error;
  if (parent.empty()) parent = fs::temp_directory_path(error);
  if (error) return SystemError("cannot use TMPDIR", error.value());
  auto folder = std::make_unique<ScratchFolder>();
  // A server that is starting may remove it before it is locked.
  for (struct stat info = {}; info.st_nlink == 0;) {
    std::string name = fs::absolute(parent, error) / absl::StrCat(kFolderPrefix, "XXXXXX");
    if (mkdtemp(name.data()) == nullptr) {
      return SystemError("cannot make a folder in " + parent.string());
    }
    absl::StatusOr<Fd> lock = Fd::Open(name, O_RDONLY | O_DIRECTORY);
    if (absl::IsNotFound(lock.status())) continue;
    if (!lock.ok()) {
      rmdir(name.c_str());
      return lock.status();
    }
    folder->path_ = name;
    folder->lock_ = *std::move(lock);
    flock(folder->lock_.get(), LOCK_SH);
    if (fstat(folder->lock_.get(), &info) != 0) return SystemError(name);
  }
  return folder;
}

void ScratchFolder::RemoveAbandoned(fs::path parent) {
  std::error_code error;
  if (parent.empty()) parent = fs::temp_directory_path(error);
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kFolderPrefix)) continue;
    const absl::StatusOr<Fd> folder = Fd::Open(entry->path(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    struct stat info = {};
    if (folder.ok() && fstat(folder->get(), &info) == 0 && info.st_uid == geteuid() &&
        flock(folder->get(), LOCK_EX | LOCK_NB) == 0) {
      RemoveFolder(entry->path());
    }
  }
}

bool ScratchFolder::Clear() const {
  struct stat info = {};
  if (fstat(lock_.get(), &info) != 0 || (info.st_mode & ALLPERMS) != S_IRWXU) return false;
  if (IsEmptyFolder(lock_)) return true;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error))
    RemoveFolder(entry->path());
  return IsEmptyFolder(lock_);
}

ScratchFolder::~ScratchFolder() {
  lock_ = {};  // Removing takes a descriptor, also when the attempt failed for want of one.
  if (!path_.empty()) RemoveFolder(path_);
}

}  // namespace threadmill::service
