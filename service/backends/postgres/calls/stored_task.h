// What one call knows of a task in the database.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "service/backends/postgres/store/claim_queries.h"
#include "service/base/mutex.h"
#include "service/jobs/job_store.h"
#include "service/model/limits.h"
#include "service/model/refusal.h"
#include "service/model/task_handle.h"

namespace threadmill::service::postgres {

inline absl::Status StoreUnavailable(const char* consequence = "try again") {
  return Refuse(Reason::kStoreUnavailable, "the database is unavailable; ", consequence);
}

// Each call has its own, so there is one watcher at a time.
class StoredTask final : public TaskHandle, public std::enable_shared_from_this<StoredTask> {
 public:
  struct Options {
    bool follow = false;  // It is to be shown the task until that ends.
    bool is_cancel = false;
    bool has_no_request_id = false;  // For a submission.
    std::string caller = {};         // For a look-up or a cancel, as in `MaySee`.
    std::function<void(std::shared_ptr<StoredTask>)> on_abandon = nullptr;
    // It is to be given, by `SetChunk`, the output of the running task from that place on.
    std::function<void(std::shared_ptr<const StoredTask>, OutputPlace)> read_chunk = nullptr;
  };

  explicit StoredTask(Options options);

  // These change nothing once it has ended or been refused. `charge` is for the row's result.
  void Update(std::shared_ptr<const TaskRow> row, std::optional<Budget::Charge> charge = {});
  void Refuse(absl::Status refusal, bool may_be_stored = false);
  void SetChunk(OutputPlace place, std::string bytes) const;

  bool wants_more() const { return options_.follow && !IsFinal(state()); }
  bool is_cancel() const { return options_.is_cancel; }
  bool MayShow(const TaskRow& row) const { return MaySee(options_.caller, row.request.client()); }
  bool is_held() const { return held_; }
  // Whether a call passes on its output as that comes.
  bool is_watched() const;
  // Null until it has been shown the task.
  std::shared_ptr<const TaskRow> latest() const;

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override;
  void Unwatch(WatchId id, Leaver leaver) override;
  void SetHeld(bool held) override { held_ = held; }
  absl::Status refusal() const override;
  std::string id() const override { return first_->key.ToId(); }
  Snapshot snapshot() const override;
  LogTail ReadLog(std::int64_t offset) const override;
  absl::StatusOr<std::string> ReadOutput(int attempt, std::int64_t offset,
                                         std::int64_t most) const override;
  void Follow(const ChangeListener& listener) override;
  std::int64_t size() const override;

 private:
  bool Reached(Until until) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return IsFinal(state()) || (latest_ && until != Until::kEnded);
  }
  void Change(absl::FunctionRef<void()> change) ABSL_LOCKS_EXCLUDED(mutex_);

  const Options options_;
  std::atomic<bool> held_ = false;
  std::shared_ptr<const TaskRow> first_;  // Written once, before anyone may read it.

  mutable Mutex mutex_;
  std::shared_ptr<const TaskRow> latest_ ABSL_GUARDED_BY(mutex_);
  std::optional<Budget::Charge> charge_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  Until until_ ABSL_GUARDED_BY(mutex_) = Until::kEnded;
  ChangeListener::weak_type listener_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
  // One chunk of a running task's output, on its way from the database to the call.
  mutable bool is_reading_ ABSL_GUARDED_BY(mutex_) = false;
  mutable OutputPlace chunk_place_ ABSL_GUARDED_BY(mutex_);
  mutable std::string chunk_ ABSL_GUARDED_BY(mutex_);
};

// A handle that shows `row`, and nothing later.
TaskRef AsTask(std::shared_ptr<const TaskRow> row);
JobStore::Ended AsEnded(const std::shared_ptr<const TaskRow>& row);

}  // namespace threadmill::service::postgres
