#include "service/backends/local/journal/backup.h"

#include <fcntl.h>

#include <filesystem>

#include "service/backends/local/journal/data_folder.h"
#include "service/backends/local/journal/journal_file.h"

namespace threadmill::service::journal {
namespace {

absl::Status CopyTaskFile(const DataFolder& from, DataFolder& to, FileKey key, std::int64_t size) {
  ASSIGN_OR_RETURN(Fd opened, Fd::Open(from.PathOf(key), O_RDONLY));
  const SpoolFile file(std::move(opened), size);
  return to.Save(key, size, [&file](std::int64_t offset) { return file.Read(offset, kMiB); });
}

absl::StatusOr<std::int64_t> CopyFolder(const DataFolder& from, DataFolder& to) {
  // Before the snapshot, so that every file that it names stays.
  ASSIGN_OR_RETURN(const Fd kept, from.KeepFiles());
  ASSIGN_OR_RETURN(JournalFile original,
                   JournalFile::Open(from.journal_path(), Connection::Mode::kRead));
  RETURN_IF_ERROR(to.Create());
  RETURN_IF_ERROR(to.CreateDraft());
  RETURN_IF_ERROR(original.CopyInto(to.draft_path()));

  ASSIGN_OR_RETURN(JournalFile copy, JournalFile::Open(to.draft_path(), Connection::Mode::kRead));
  ASSIGN_OR_RETURN(const std::vector<Summary> tasks, copy.ListFiles());
  for (const Summary& task : tasks) {
    for (const FileKey& key : FilesOf(task)) {
      const bool is_payload = key.second == Content::kPayload;
      RETURN_IF_ERROR(
          CopyTaskFile(from, to, key, is_payload ? task.payload_file_size : task.output_file_size));
    }
  }
  ASSIGN_OR_RETURN(const std::int64_t count, copy.CountTasks());
  RETURN_IF_ERROR(to.CommitDraft());
  return count;
}

}  // namespace

absl::StatusOr<std::int64_t> Backup(const std::string& source, const std::string& destination) {
  std::error_code error;
  const DataFolder from(source);
  DataFolder to(std::filesystem::absolute(destination, error));
  if (destination.empty()) return Invalid("the destination's name is empty");
  if (!std::filesystem::exists(from.journal_path(), error)) {
    return Invalid(from.journal_path(), ": ", error ? error.message() : "there is no such file",
                   "; name the data_dir that the server logs as it starts");
  }
  if (std::filesystem::exists(destination, error) &&
      !(std::filesystem::is_directory(destination, error) &&
        std::filesystem::is_empty(destination, error))) {
    return Invalid(destination, " exists and is not an empty folder; name a new one");
  }
  absl::StatusOr<std::int64_t> count = CopyFolder(from, to);
  if (count.ok()) return count;
  return Invalid("cannot copy ", from.journal_path(), " to ", destination, ": ",
                 count.status().message());
}

}  // namespace threadmill::service::journal
