// Reading one stored task.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "service/backends/local/journal/data_folder.h"
#include "service/backends/local/journal/journal_file.h"
#include "service/base/mutex.h"

namespace threadmill::service::journal {

// It has a connection of its own, so no read waits for a commit. Thread-safe; every call blocks.
class Reader {
 public:
  Reader(std::string folder, JournalFile file, Spool& spool)
      : folder_(std::move(folder)), spool_(spool), file_(std::move(file)) {}

  // Nothing if it is gone. A wanted payload is in the request, also if it is a file.
  absl::StatusOr<std::optional<TaskRow>> ReadTask(std::uint64_t number, JournalFile::Wanted wanted)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Puts a payload that is a file into the row's request, in the form in which it was submitted.
  absl::Status AttachPayload(TaskRow& row) const;
  // A payload that stays on disk.
  std::shared_ptr<const PayloadFile> Upload(std::uint64_t number, std::int64_t size,
                                            const std::string& client) const;
  // Null unless the output is a file.
  absl::StatusOr<std::shared_ptr<SpoolFile>> OpenOutput(const Summary& task) const;

  // For reads that an event loop must not wait for.
  Executor& threads() const { return spool_.threads(); }

 private:
  const DataFolder folder_;
  Spool& spool_;
  Mutex mutex_;
  JournalFile file_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::journal
