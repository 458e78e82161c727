// A local task's record and state machine.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/backends/local/local_pool.h"
#include "service/base/clock.h"
#include "service/base/mutex.h"
#include "service/execution/attempt_runner.h"
#include "service/model/task_handle.h"

namespace threadmill::service {

//             delay            due              a thread takes it
//   Start ----------> SCHEDULED ---> QUEUED ---------------------> RUNNING
//     |                   ^            ^                              |
//     +-------------------|------------+                              |
//                         +------------------- retry -----------------+
//
// From any of them it may end, always through `End`. While it is QUEUED or RUNNING exactly one
// `AttemptEntry` exists for it, and only the end of that entry moves it on. So whoever wants a
// task to stop records why, and then takes the entry back or interrupts the attempt. Thread-safe.
class LocalTask final : public TaskHandle,
                        public PendingAttempt,
                        public std::enable_shared_from_this<LocalTask> {
 public:
  // For a request that has been checked against `route`.
  LocalTask(Request request, std::shared_ptr<LocalPool> pool, std::shared_ptr<const Route> route,
            Budget::Charge charge, std::unique_ptr<FollowUpTicket> follow_up,
            LocalBackend& backend);
  // For a task that its pool did not take.
  Request ReleaseRequest() { return std::move(request_); }

  void Start() override ABSL_LOCKS_EXCLUDED(mutex_);

  // In place of that, for `Pool::SubmitReserved`.
  void StartReserved(Reservation reservation) ABSL_LOCKS_EXCLUDED(mutex_);

  // Nothing once it has succeeded, or if it has ended and that was too large to keep.
  std::optional<Request> CopyRequest() const ABSL_LOCKS_EXCLUDED(mutex_);
  bool has_request() const { return has_request_; }

  // Has the task end as soon as it can. Returns false if it has ended, or is being stopped already.
  bool Stop(StopCause cause) ABSL_LOCKS_EXCLUDED(mutex_);

  // Makes it due now. Returns false unless it is SCHEDULED.
  bool Wake() ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the task whose entry `ShutdownNow` returned. Returns it, unless it was being stopped
  // already.
  static std::shared_ptr<LocalTask> HandBack(Task entry);

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Unwatch(WatchId id, Leaver leaver) override ABSL_LOCKS_EXCLUDED(mutex_);
  void SetHeld(bool held) override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status refusal() const override ABSL_LOCKS_EXCLUDED(mutex_);
  std::string id() const override;
  Snapshot snapshot() const override ABSL_LOCKS_EXCLUDED(mutex_);
  LogTail ReadLog(std::int64_t offset) const override { return output_.ReadLog(offset); }
  absl::StatusOr<std::string> ReadOutput(int attempt, std::int64_t offset,
                                         std::int64_t most) const override {
    return output_.Read(attempt, offset, most);
  }
  void Follow(const ChangeListener& listener) override { output_.Follow(listener); }
  std::int64_t size() const override { return output_.footprint(); }

  std::int64_t size_on_disk() const { return output_.extent().is_on_disk ? output_.size() : 0; }
  std::uint64_t number() const { return number_; }
  // Whether it is a task, as opposed to refused or still blocked.
  bool admitted() const { return admitted_; }

  // Its pool sets this before the task can start.
  LocalPool::TaskList::iterator pool_entry;
  bool was_rerun = false;  // Its backend guards this.
  // Whether the queue counted the current attempt as running. For the thread that runs it.
  bool started_by_queue = false;

 private:
  struct Watcher {
    WatchId id;
    Until until;
    std::function<void()> wake;
  };

  struct LastStart {
    absl::Time time;
    std::string thread_name;
  };

  // What a task holds of its pool until it ends.
  struct Held {
    std::shared_ptr<LocalPool> pool = {};
    std::shared_ptr<const Route> route = {};
    Reservation reservation = {};
    std::unique_ptr<FollowUpTicket> follow_up = {};
  };

  // Holds `mutex_`, and afterwards does what may not be done under it.
  class ABSL_SCOPED_LOCKABLE Change {
   public:
    explicit Change(LocalTask& task) ABSL_EXCLUSIVE_LOCK_FUNCTION(task.mutex_);
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() ABSL_UNLOCK_FUNCTION();

    std::vector<Watcher> woken;
    Held ended;

   private:
    LocalTask& task_;
  };

  // local_task.cc: the states.
  void Enter(TaskState state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Admit(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetFailure(std::optional<Failure> failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(TaskState state, std::optional<Failure> failure, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsStopped(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsRefused(const absl::Status& refusal, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For the thread of an attempt: only that can end the task, so it needs no lock.
  LocalPool& running_pool() const ABSL_NO_THREAD_SAFETY_ANALYSIS { return *held_.pool; }
  ServiceClock& clock() const;

  // local_task_queueing.cc: the way through the executor.
  Task Prepare(int& phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void Offer(LocalPool& pool, Task entry, int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void WaitForRoom(LocalPool& pool, Task entry, const TaskOptions& options, int phase)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnQueued(int phase, Ticket ticket) ABSL_LOCKS_EXCLUDED(mutex_);
  bool DropIfCallersLeft() ABSL_LOCKS_EXCLUDED(mutex_);
  void Interrupt() ABSL_LOCKS_EXCLUDED(mutex_);
  // Keeps an entry that `Interrupt` took back, if the task is still merely held; or passes it on.
  void SetAside(Task entry) ABSL_LOCKS_EXCLUDED(mutex_);
  Task TakeSetAside() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool is_interrupted() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return cause_ != StopCause::kNone || expired_;
  }
  void SetAlarm(Duration after) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDue(int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnExpired(int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  Task MakeEntry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Started StartAttempt(const std::stop_token& shutdown) override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDone() override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDropped(const absl::Status& reason) override ABSL_LOCKS_EXCLUDED(mutex_);

  LocalBackend& backend_;
  const std::uint64_t number_;
  // Counts changes of state, so that a late call about an earlier one can be told apart.
  int phase_ ABSL_GUARDED_BY(mutex_) = 0;
  TaskOutput output_;

  mutable Mutex mutex_;
  // Written under `mutex_`, as the state is.
  std::atomic<bool> admitted_ = false;
  std::atomic<bool> has_request_ = true;
  bool expired_ ABSL_GUARDED_BY(mutex_) = false;  // In the current phase.

  // Its `Snapshot`, kept small: a million may be queued, and past 752 bytes a task takes the
  // allocator's next size, which is 128 more.
  int attempts_ ABSL_GUARDED_BY(mutex_) = 0;
  std::unique_ptr<LastStart> last_start_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Time> end_time_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Failure> failure_ ABSL_GUARDED_BY(mutex_);

  Held held_ ABSL_GUARDED_BY(mutex_);
  Budget::Charge charge_ ABSL_GUARDED_BY(mutex_);
  StopCause cause_ ABSL_GUARDED_BY(mutex_) = StopCause::kNone;
  bool started_ ABSL_GUARDED_BY(mutex_) = false;
  Reason refusal_reason_ ABSL_GUARDED_BY(mutex_) = Reason::kPoolFull;
  // Whether all who asked for it left before it was admitted.
  bool callers_left_ ABSL_GUARDED_BY(mutex_) = false;
  bool caller_runs_ ABSL_GUARDED_BY(mutex_) = false;
  bool reserved_ ABSL_GUARDED_BY(mutex_) = false;
  // It ended on finding the executor stopped, and `ShutdownNow` has yet to list it.
  bool met_shutdown_ ABSL_GUARDED_BY(mutex_) = false;
  bool on_hold_ ABSL_GUARDED_BY(mutex_) = false;
  // When the next attempt could first have started.
  Deadline due_ ABSL_GUARDED_BY(mutex_);
  std::vector<Watcher> watchers_ ABSL_GUARDED_BY(mutex_);
  WatchId last_watch_ ABSL_GUARDED_BY(mutex_) = 0;

  // These belong to the current phase. Its alarm is the due time or the expiry.
  ServiceClock::TimerId alarm_ ABSL_GUARDED_BY(mutex_);
  Ticket waiting_ticket_ ABSL_GUARDED_BY(mutex_);
  Ticket queue_ticket_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Task> set_aside_ ABSL_GUARDED_BY(mutex_);  // Its entry, while it is on hold.
  std::shared_ptr<AttemptRunner> attempt_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
