// A pool whose queue is its executor's.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/backends/local/local_queue.h"
#include "service/backends/pool.h"
#include "service/base/mutex.h"

namespace threadmill::service {

class LocalTask;
class LocalBackend;

// What a task with an `on_end` holds from its submission, so that neither a drain nor a full pool
// can lose any follow-up of its chain.
struct FollowUpTicket {
  std::shared_ptr<Pool> pool;                   // The follow-up's.
  std::optional<Reservation> reservation = {};  // None if that pool is shared, or was shut down.
  std::unique_ptr<FollowUpTicket> next = {};    // For the follow-up's own follow-up.
  StringMap params = {};                        // The task's, once it has ended.
};

// It also knows the unfinished tasks that are outside the executor: those not yet started, those
// that wait for their time, and those that run under `caller_runs`.
class LocalPool final : public Pool, public std::enable_shared_from_this<LocalPool> {
 public:
  using TaskList = std::list<std::shared_ptr<LocalTask>>;

  LocalPool(std::string name, LocalBackend& backend, EventBus& events);
  absl::Status Start(const PoolConfig& config);

  absl::StatusOr<TaskRef> Submit(Request& request, std::shared_ptr<const Route> route,
                                 Budget::Charge charge) override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<TaskRef> SubmitReserved(Request request, std::shared_ptr<const Route> route,
                                         Budget::Charge charge, Reservation reservation) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  // The same, for a follow-up, which brings the ticket for its own.
  absl::StatusOr<TaskRef> SubmitWithTicket(Request request, std::shared_ptr<const Route> route,
                                           Budget::Charge charge, Reservation reservation,
                                           std::unique_ptr<FollowUpTicket> ticket)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // What lets the children of a fork in, also during a drain. Null once that is too late.
  std::shared_ptr<const Reservation> ReserveForChildren() ABSL_LOCKS_EXCLUDED(mutex_);
  // Takes a task of an earlier process. Returns false if it is shut down.
  bool Adopt(const std::shared_ptr<LocalTask>& task, std::shared_ptr<const Route> route)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void RefuseNewTasks() override ABSL_LOCKS_EXCLUDED(mutex_);
  void Shutdown() override ABSL_LOCKS_EXCLUDED(mutex_);
  Tasks ShutdownNow() override ABSL_LOCKS_EXCLUDED(mutex_);
  void AwaitThreads() override;
  void OnGateChanged(const Route& route) override;
  std::string journal_id() const override;
  bool stores_for_later() const override;

  // The rest is for its tasks.

  // Whether such a task goes into the journal: unless its only claim is a caller that waits.
  bool Stores(const Request& request, const Route& route) const;
  bool is_durable() const { return is_durable_; }
  // Where tasks go under `caller_runs`, since an event loop cannot stand in for the caller.
  ThreadPoolExecutor& callers() { return *callers_; }
  // Once for each task that `Submit` made, when it has been offered to the executor or scheduled.
  // A DRAIN reaches the executor only after that, so a reload refuses no task that was on its way.
  void OnStarted();
  void OnEnded(TaskList::iterator entry) ABSL_LOCKS_EXCLUDED(mutex_);
  // The name, for tasks that outlast the pool.
  const std::string& lasting_name() const { return lasting_name_; }
  // Whether every task must go through the queue.
  bool has_limits() const { return queue_->has_limits(); }
  // For a task of an earlier process, whose attempt the remote worker `holder` may be running.
  void ResumeAttempt(LocalTask& task, Task entry, const std::string& holder);
  // Around each attempt.
  void OnAttemptStarted(const LocalTask& task);
  void OnAttemptDone(LocalTask& task);
  void CountScheduled(int change) { scheduled_ += change; }
  void CountWaitingParents(int change) { waiting_parents_ += change; }
  void CountHeld(int change) { held_ += change; }

 private:
  void Apply(const PoolConfig& config) override;
  Backlog backlog() const override ABSL_LOCKS_EXCLUDED(mutex_);
  void Describe(const std::string& key, AdmissionState& state) override;
  bool Enter(const std::shared_ptr<LocalTask>& task, bool is_reserved = false)
      ABSL_LOCKS_EXCLUDED(mutex_);

  void FinishDrain() ABSL_LOCKS_EXCLUDED(mutex_);
  std::vector<std::shared_ptr<LocalTask>> ListUnfinished() const ABSL_LOCKS_EXCLUDED(mutex_);
  // While the server exits: lets go of the stored tasks that cannot start in time, now and later.
  void LeaveLateTasks(bool is_first_look) ABSL_LOCKS_EXCLUDED(mutex_);

  LocalBackend& backend_;
  bool is_durable_ = false;
  const std::string& lasting_name_;
  std::shared_ptr<LocalQueue> queue_;
  std::atomic<std::int64_t> scheduled_ = 0;
  std::atomic<std::int64_t> held_ = 0;
  std::atomic<std::int64_t> waiting_parents_ = 0;
  std::atomic<std::int64_t> unstarted_ = 0;
  std::atomic<bool> refuses_new_tasks_ = false;
  mutable Mutex mutex_;
  TaskList unfinished_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<const Reservation> for_children_ ABSL_GUARDED_BY(mutex_);
  // That of every local pool, from the start of this one's drain until its last task ends.
  std::vector<std::shared_ptr<const Reservation>> for_drain_ ABSL_GUARDED_BY(mutex_);
  // It is shut down once the last task has ended, so its termination is the backend's finish.
  std::unique_ptr<ThreadPoolExecutor> callers_;
};

}  // namespace threadmill::service
