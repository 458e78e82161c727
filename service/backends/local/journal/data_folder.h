// The files of a `data_dir`:
//
//   lock                  held by the server, which it names
//   journal.db            the SQLite file, with its -wal and -shm
//   starts                the `StartLog`
//   files/NUMBER.payload  large payloads and outputs
//   files/NUMBER.output
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/local/journal/rows.h"
#include "service/base/fd.h"
#include "service/base/status.h"

namespace threadmill::service::journal {

enum class Content : std::uint8_t { kPayload, kOutput };
// A task's number, and which of its two files.
using FileKey = std::pair<std::uint64_t, Content>;

// The files that a task's row names.
std::vector<FileKey> FilesOf(const Summary& task);

// Opens a file for reading and writing. If it is missing, it is made for this user alone.
absl::StatusOr<Fd> CreatePrivate(const std::string& path, int flags);

// Makes a file's bytes, or a folder's names, durable.
absl::Status Sync(const std::string& path);

// Thread-safe, but for `Lock`. All but the paths block.
class DataFolder {
 public:
  // Gives up to a MiB of a file's bytes, from `offset`.
  using Source = std::function<absl::StatusOr<std::string>(std::int64_t offset)>;

  explicit DataFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string journal_path() const { return path_ + "/journal.db"; }
  // A journal is built here and then renamed, so that `journal_path` is never half made.
  std::string draft_path() const { return path_ + "/journal.draft"; }
  std::string lock_path() const { return path_ + "/lock"; }
  std::string starts_path() const { return path_ + "/starts"; }
  std::string PathOf(FileKey file) const;

  // Makes what is missing of the folder, for this user alone.
  absl::Status Create() const;
  // Holds it until this is destroyed. ALREADY_EXISTS, naming the holder, if another process does.
  absl::Status Lock(const std::string& holder);
  // Whether another process holds the lock. A process that holds the lock must not ask.
  bool IsInUse() const;
  // False for a folder that has never had one. DATA_LOSS if it was emptied or removed.
  absl::StatusOr<bool> HasJournal() const;
  absl::Status CreateDraft() const;
  absl::Status CommitDraft() const;

  // When it returns OK, the file and its name are durable. `original` may name a file with the same
  // bytes, which is then linked in place of a copy.
  absl::Status Save(FileKey file, std::int64_t size, const Source& source,
                    const std::string& original = "");
  // Returns false, and removes none, while a `KeepFiles` lasts.
  bool Remove(const std::vector<FileKey>& files);
  // Keeps any process from removing files until the result is closed.
  absl::StatusOr<Fd> KeepFiles() const;
  // Those that exist. From then on it counts their bytes.
  absl::StatusOr<std::set<FileKey>> Scan();
  // Of all its files.
  std::int64_t size() const;

 private:
  std::string files_path() const { return path_ + "/files"; }
  absl::Status Copy(const std::string& path, std::int64_t size, const Source& source) const;

  const std::string path_;
  Fd lock_;
  std::atomic<std::int64_t> file_bytes_ = 0;
};

}  // namespace threadmill::service::journal
