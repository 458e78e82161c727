// The journal's SQLite file. Nothing else runs SQL.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/backends/local/journal/rows.h"
#include "service/backends/local/journal/sqlite.h"

namespace threadmill::service::journal {

// journal.sql sets it too.
inline constexpr int kFormatVersion = 1;

// Errors are those of `Connection`. For one thread at a time; every call blocks.
class JournalFile {
 public:
  struct Identity {
    std::string id;
    std::string last_instance;
  };
  struct Wanted {
    bool payload = false;
    bool output = false;
  };

  // Gives an empty file its tables.
  static absl::Status Create(const std::string& path, const std::string& id);
  // FAILED_PRECONDITION if a later version wrote it. Nothing is written until `BeginWriting`, so a
  // file that turns out to be damaged stays as it was.
  static absl::StatusOr<JournalFile> Open(const std::string& path, Connection::Mode mode);
  absl::Status BeginWriting();

  absl::StatusOr<Identity> ReadIdentity();
  // The tasks that have ended and owe no follow-up.
  absl::Status ListResults(absl::FunctionRef<void(Summary)> visit);
  // All other tasks, by number.
  absl::Status ListUnfinished(absl::FunctionRef<absl::Status(TaskRow&)> visit);
  absl::StatusOr<std::optional<TaskRow>> ReadTask(std::uint64_t number, Wanted wanted);
  absl::StatusOr<std::vector<TickRow>> ListTicks();
  // Only the number and the sizes of the files are set.
  absl::StatusOr<std::vector<Summary>> ListFiles();
  absl::StatusOr<std::int64_t> CountTasks() { return ReadNumber("count_tasks"); }
  absl::StatusOr<std::int64_t> CountUnfinished() { return ReadNumber("count_unfinished"); }
  // Copies what is committed now into an empty file.
  absl::Status CopyInto(const std::string& path);

  // The writes belong between these. `Commit` returns once the disk has them.
  absl::Status Begin() { return connection_.Run("begin"); }
  absl::Status Commit() { return connection_.Run("commit"); }
  void Rollback() { connection_.Run("rollback").IgnoreError(); }

  // It always changes a page, so the commit shows whether the disk works.
  absl::Status WriteInstance(const std::string& instance);
  // As SCHEDULED or QUEUED, and with no attempt.
  absl::Status InsertTask(std::uint64_t number, const std::string& instance, const TaskHandle& task,
                          const TaskStatus& status);
  // `output` is empty if it is a file.
  absl::Status UpdateTask(std::uint64_t number, const std::string& pool, const TaskStatus& status,
                          std::string_view output);
  // An empty plan is none.
  absl::Status WritePlan(std::uint64_t number, std::string_view plan);
  absl::Status SettleFollowUp(std::uint64_t number) { return RunOn("settle_follow_up", number); }
  absl::Status MarkRerun(std::uint64_t number) { return RunOn("mark_rerun", number); }
  absl::Status EvictTask(std::uint64_t number) { return RunOn("evict_task", number); }
  absl::Status DeleteTask(std::uint64_t number) { return RunOn("delete_task", number); }
  absl::Status WriteTick(const TickRow& row);
  absl::Status DeleteTick(const std::string& schedule);

  // These three are for outside a transaction.
  absl::StatusOr<std::int64_t> CountFreePages() { return ReadNumber("count_free_pages"); }
  // Up to 4 MiB of them. The file shrinks at the next checkpoint.
  absl::Status ReleaseFreePages() { return connection_.RunScript("release_free_pages"); }
  // It does what it can.
  void EmptyWriteAheadLog();

 private:
  explicit JournalFile(Connection connection) : connection_(std::move(connection)) {}

  absl::StatusOr<std::int64_t> ReadNumber(std::string_view statement);
  absl::Status RunOn(std::string_view statement, std::uint64_t number) {
    return connection_.Run(statement, {{"number", number}});
  }

  Connection connection_;
};

}  // namespace threadmill::service::journal
