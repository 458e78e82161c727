// Answers this replica's calls from the database.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/calls/submissions.h"
#include "service/backends/postgres/calls/waiter_table.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// Whatever arrives during one step is handled together in the next, which is what groups commits.
// The hint that a task has ended goes through the same inbox, so it cannot overtake the call that
// will wait for it. Thread-safe, and nothing blocks.
class RequestBatcher final : public BackgroundLoop {
 public:
  explicit RequestBatcher(const Context& context)
      : connection_(context.config.url, "calls"), context_(context) {}

  TaskRef Submit(Submission submission) ABSL_LOCKS_EXCLUDED(mutex_);
  // With `follow`, the handle is kept up to date until the task ends.
  absl::StatusOr<TaskRef> Find(const std::string& id, bool follow, const std::string& caller) {
    return Enqueue(id, {.follow = follow, .caller = caller}, &Inbox::lookups);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id, const std::string& caller) {
    return Enqueue(id, {.follow = true, .is_cancel = true, .caller = caller}, &Inbox::cancels);
  }

  void OnChanged(const std::vector<std::int64_t>& numbers) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnEnded(std::vector<std::shared_ptr<const TaskRow>> results) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnPoolsChanged();

  // Neither is true until the database has first been asked.
  bool is_up() const { return has_polled_ && !is_down(); }
  bool is_down() const { return connection_.is_failing(); }
  // Whether the database has stopped answering. Calls are then refused at once.
  bool is_hung() const { return hung_; }

 private:
  struct Inbox {
    std::vector<Submission> submissions;  // The budget limits these.
    std::vector<Lookup> lookups;
    std::vector<Lookup> cancels;
    std::vector<std::shared_ptr<StoredTask>> abandoned;  // Their tasks are to be cancelled.
    std::vector<std::pair<std::shared_ptr<const StoredTask>, OutputPlace>> chunks;  // One a call.
    std::vector<std::int64_t> changed;
    std::vector<std::shared_ptr<const TaskRow>> results;
    std::int64_t result_bytes = 0;
  };

  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  Inbox Take() ABSL_LOCKS_EXCLUDED(mutex_);
  std::shared_ptr<StoredTask> MakeHandle(StoredTask::Options options);
  absl::StatusOr<TaskRef> Enqueue(const std::string& id, StoredTask::Options options,
                                  std::vector<Lookup> Inbox::* list) ABSL_LOCKS_EXCLUDED(mutex_);
  // Makes the first of `cancels_`, and adds those that are made to `lookups`.
  void CancelSome(std::vector<Lookup>& lookups);
  void DismissFromStoppedPools();

  Connection connection_;
  const Context& context_;
  ResultReader results_{connection_, context_};
  WaiterTable waiters_{connection_, results_};
  // Those of callers who have left have no handle. One whose row is locked goes round again.
  std::deque<Lookup> cancels_;
  Deadline next_cancel_;
  std::atomic<std::size_t> cancel_count_ = 0;
  Deadline next_poll_;
  std::atomic<bool> has_polled_ = false;
  std::atomic<bool> hung_ = false;
  std::atomic<bool> pools_changed_ = false;

  Mutex mutex_;
  Inbox inbox_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
