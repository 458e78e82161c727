#include "service/backends/local/journal/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/numbers.h"
#include "service/base/text.h"

namespace threadmill::service::journal {
namespace {

// Files leave this much of the disk free, so that evictions can be committed and make room.
constexpr std::int64_t kRoomForCommits = 32 * kMiB;

// 0 if there is no such file.
std::int64_t SizeOfFile(const std::string& path) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 ? info.st_size : 0;
}

absl::Status MakePrivateFolders(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return absl::OkStatus();
  RETURN_IF_ERROR(MakePrivateFolders(path.parent_path()));
  if (mkdir(path.c_str(), S_IRWXU) != 0 && !std::filesystem::is_directory(path, ignored))
    return SystemError(path, errno == EEXIST ? ENOTDIR : errno);
  return Sync(path.parent_path());
}

}  // namespace

std::vector<FileKey> FilesOf(const Summary& task) {
  std::vector<FileKey> files;
  if (task.payload_file_size > 0) files.emplace_back(task.number, Content::kPayload);
  if (task.output_file_size > 0) files.emplace_back(task.number, Content::kOutput);
  return files;
}

absl::StatusOr<Fd> CreatePrivate(const std::string& path, int flags) {
  return Fd::From(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | flags, S_IRUSR | S_IWUSR),
                  path);
}

absl::Status Sync(const std::string& path) {
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_RDONLY));
  return fsync(file.get()) == 0 ? absl::OkStatus() : SystemError("fsync of " + path);
}

std::string DataFolder::PathOf(FileKey file) const {
  return absl::StrCat(files_path(), "/", file.first,
                      file.second == Content::kPayload ? ".payload" : ".output");
}

absl::Status DataFolder::Create() const {
  RETURN_IF_ERROR(MakePrivateFolders(path_));
  // A folder that has other uses keeps its mode. The files are private in any case.
  std::error_code ignored;
  if (std::filesystem::is_empty(path_, ignored) || SizeOfFile(journal_path()) > 0)
    chmod(path_.c_str(), S_IRWXU);
  return MakePrivateFolders(files_path());
}

// No child inherits this kind of lock, so none can keep it after the server has died.
absl::Status DataFolder::Lock(const std::string& holder) {
  const std::string path = lock_path();
  ASSIGN_OR_RETURN(lock_, CreatePrivate(path, 0));
  if (lockf(lock_.get(), F_TLOCK, 0) != 0) {
    if (errno != EACCES && errno != EAGAIN) return SystemError(path);
    const std::string other = ReadAll(lock_.get(), path, kKiB).value_or("");
    return absl::AlreadyExistsError(other.empty() ? "another server" : Printable(other));
  }
  // A full disk must not keep the server from starting.
  if (ftruncate(lock_.get(), 0) == 0) WriteAll(lock_.get(), path, holder).IgnoreError();
  return absl::OkStatus();
}

bool DataFolder::IsInUse() const {
  const absl::StatusOr<Fd> lock = Fd::Open(lock_path(), O_RDONLY);
  return lock.ok() && lockf(lock->get(), F_TEST, 0) != 0;
}

absl::StatusOr<bool> DataFolder::HasJournal() const {
  if (SizeOfFile(journal_path()) > 0) return true;
  std::error_code ignored;
  if (std::filesystem::exists(journal_path(), ignored)) return absl::DataLossError("it is empty");
  if (std::filesystem::exists(starts_path(), ignored) ||
      std::filesystem::exists(journal_path() + "-wal", ignored)) {
    return absl::DataLossError("it is missing, although the folder has had one");
  }
  return false;
}

absl::Status DataFolder::CreateDraft() const {
  unlink((draft_path() + "-journal").c_str());
  return CreatePrivate(draft_path(), O_TRUNC).status();
}

absl::Status DataFolder::CommitDraft() const {
  RETURN_IF_ERROR(Sync(draft_path()));
  if (rename(draft_path().c_str(), journal_path().c_str()) != 0) return SystemError(journal_path());
  return Sync(path_);
}

absl::Status DataFolder::Save(FileKey file, std::int64_t size, const Source& source,
                              const std::string& original) {
  const std::string path = PathOf(file);
  absl::Status saved;
  unlink(path.c_str());  // No row names what may be there.
  if (original.empty() || link(original.c_str(), path.c_str()) != 0)
    saved = Copy(path, size, source);
  if (saved.ok()) saved = Sync(files_path());
  // After a failed fsync the kernel may call the bytes written, so another try begins afresh.
  if (!saved.ok()) unlink(path.c_str());
  if (saved.ok()) file_bytes_ += size;
  return saved;
}

absl::Status DataFolder::Copy(const std::string& path, std::int64_t size,
                              const Source& source) const {
  // A file that cannot fit would only fill the disk, and so fail the commits of other tasks.
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(path_, error);
  if (!error && disk.capacity > 0 && std::cmp_greater(size + kRoomForCommits, disk.available))
    return SystemError(path, ENOSPC);
  ASSIGN_OR_RETURN(const Fd file, CreatePrivate(path, O_EXCL));
  for (std::int64_t offset = 0; offset < size;) {
    ASSIGN_OR_RETURN(const std::string piece, source(offset));
    if (piece.empty()) return absl::DataLossError(path + ": its source ended early");
    RETURN_IF_ERROR(WriteAll(file.get(), path, piece));
    offset += std::ssize(piece);
  }
  return fsync(file.get()) == 0 ? absl::OkStatus() : SystemError("fsync of " + path);
}

bool DataFolder::Remove(const std::vector<FileKey>& files) {
  const absl::StatusOr<Fd> folder = Fd::Open(files_path(), O_RDONLY);
  if (!folder.ok() || (flock(folder->get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK))
    return false;
  for (const FileKey& file : files) {
    const std::string path = PathOf(file);
    const std::int64_t size = SizeOfFile(path);
    if (unlink(path.c_str()) == 0) file_bytes_ -= size;
  }
  return true;
}

absl::StatusOr<Fd> DataFolder::KeepFiles() const {
  ASSIGN_OR_RETURN(Fd folder, Fd::Open(files_path(), O_RDONLY));
  if (flock(folder.get(), LOCK_SH) != 0) return SystemError(files_path());
  return folder;
}

absl::StatusOr<std::set<FileKey>> DataFolder::Scan() {
  std::set<FileKey> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(files_path(), error), end; entry != end;
       entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    FileKey file = {0, path.extension() == ".payload" ? Content::kPayload : Content::kOutput};
    if (!absl::SimpleAtoi(path.stem().string(), &file.first) || path != PathOf(file)) continue;
    files.insert(file);
    file_bytes_ += SizeOfFile(path);
  }
  if (error) return SystemError(files_path(), error.value());
  return files;
}

std::int64_t DataFolder::size() const {
  return file_bytes_ + SizeOfFile(journal_path()) + SizeOfFile(journal_path() + "-wal") +
         SizeOfFile(starts_path());
}

}  // namespace threadmill::service::journal
