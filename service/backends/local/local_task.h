// A local task's record and state machine.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/backends/local/journal/journal.h"
#include "service/backends/local/local_pool.h"
#include "service/base/clock.h"
#include "service/base/mutex.h"
#include "service/execution/attempt_runner.h"
#include "service/jobs/fork_store.h"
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
// task to stop records why, and then takes the entry back or interrupts the attempt. A task that
// has forked is RUNNING with no entry, and only `EndFork` moves it on.
//
// A stored task is shown and run only once the journal has it, and its end is shown only once the
// journal has that. It has no pool, and so no entry, before `Attach` and after `Leave`.
// Thread-safe.
class LocalTask final : public journal::Subject,
                        public PendingAttempt,
                        public std::enable_shared_from_this<LocalTask> {
 public:
  // For a request that has been checked against `route`.
  LocalTask(Request&& request, std::shared_ptr<LocalPool> pool, std::shared_ptr<const Route> route,
            Budget::Charge charge, std::unique_ptr<FollowUpTicket> follow_up,
            LocalBackend& backend);
  // For a task of an earlier process. It takes the row's contents. `output` may be null.
  LocalTask(journal::TaskRow& row, std::shared_ptr<SpoolFile> output, LocalBackend& backend);
  // For a task that its pool did not take.
  Request ReleaseRequest() { return std::move(request_); }

  void Start() override ABSL_LOCKS_EXCLUDED(mutex_);

  // In place of that, for `Pool::SubmitReserved`.
  void StartReserved(Reservation reservation) ABSL_LOCKS_EXCLUDED(mutex_);

  // Gives a task of an earlier process its pool. Returns false if it has ended meanwhile.
  bool Attach(const std::shared_ptr<LocalPool>& pool, std::shared_ptr<const Route> route,
              Reservation reservation, std::unique_ptr<FollowUpTicket> follow_up)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // These three are for while the server exits.
  // In place of `Start`, for a task that has not entered its pool.
  void StoreForLater() ABSL_LOCKS_EXCLUDED(mutex_);
  // A stored task leaves its pool if it is due too late, or is queued while `is_queue_late`.
  void LeaveUnlessInTime(bool is_queue_late) ABSL_LOCKS_EXCLUDED(mutex_);
  // Those who wait for its end get a refusal that names it.
  void ReleaseWaiters() ABSL_LOCKS_EXCLUDED(mutex_);

  // Its follow-up has been made, or never will be. Only now may its result be evicted.
  void OnFollowedUp() ABSL_LOCKS_EXCLUDED(mutex_);

  // These are for a task that has forked.
  ForkStore::Parent AsParent() const;
  bool is_stopping() const ABSL_LOCKS_EXCLUDED(mutex_);
  void ShowChildren(Children children) { output_.SetChildren(children); }
  void EndFork(ForkStore::End end) ABSL_LOCKS_EXCLUDED(mutex_);
  bool is_waiting_parent() const { return is_waiting_parent_; }
  // For a task that has a parent.
  ForkStore::Child AsChild() const;

  absl::StatusOr<std::optional<Request>> CopyRequest() const override ABSL_LOCKS_EXCLUDED(mutex_);
  bool has_request() const override { return has_request_; }
  bool Stop(StopCause cause) override ABSL_LOCKS_EXCLUDED(mutex_);
  bool Wake() override ABSL_LOCKS_EXCLUDED(mutex_);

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
  // Whether it is a task, as opposed to refused, still blocked or not yet stored.
  bool admitted() const {
    return admitted_ && (!is_durable_ || is_written() || is_waiting_parent_);
  }

  // While it is queued: whether a start of it could be undone without a trace. A crash would leave
  // a stored task looking interrupted, and a retry has an earlier attempt to show.
  bool MayGoAhead(const Route& route) const ABSL_NO_THREAD_SAFETY_ANALYSIS;

  // Its pool sets this before the task can start.
  LocalPool::TaskList::iterator pool_entry;
  // Whether the queue counted the current attempt as running. For the thread that runs it.
  bool started_by_queue = false;

 private:
  enum class Storage : std::uint8_t { kNone, kUnwritten, kWritten, kRefused };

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
    bool owes_follow_up = false;
    // News for the `ForkRunner`.
    bool has_forked = false;
    bool stops_fork = false;
    bool tells_parent = false;

   private:
    LocalTask& task_;
  };

  // local_task.cc: the states.
  void Enter(TaskState state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndPhase() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Admit(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeSubmitters(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetFailure(std::optional<Failure> failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(TaskState state, std::optional<Failure> failure, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Failure FailureOfStop() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsStopped(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsRefused(const absl::Status& refusal, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For the thread of an attempt: only that can end the task, so it needs no lock.
  LocalPool& running_pool() const ABSL_NO_THREAD_SAFETY_ANALYSIS { return *held_.pool; }
  ServiceClock& clock() const;
  absl::Time WallTimeOf(Deadline time) const;
  // With an end that is not yet published, and with no `due_time`.
  Snapshot TakeSnapshot() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // local_task_queueing.cc: the way through the executor.
  Task Prepare(int& phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void Offer(LocalPool& pool, Task entry, int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void WaitForRoom(LocalPool& pool, Task entry, const TaskOptions& options, int phase)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnQueued(int phase, Ticket ticket) ABSL_LOCKS_EXCLUDED(mutex_);
  bool DropIfCallersLeft() ABSL_LOCKS_EXCLUDED(mutex_);
  void Interrupt() ABSL_LOCKS_EXCLUDED(mutex_);
  // After an attempt that was withheld, because the journal is stalled or the app lacks the task's
  // function. Returns false after any other.
  bool HoldIfQueued() ABSL_LOCKS_EXCLUDED(mutex_);
  bool waits_for_journal() const;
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
  Started StartAttempt(const std::stop_token& shutdown, std::string_view worker) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDone() override ABSL_LOCKS_EXCLUDED(mutex_);
  void PutBack() override ABSL_LOCKS_EXCLUDED(mutex_);
  // Carries out what follows an attempt. A task that is QUEUED afterwards has no entry yet.
  void Continue(AttemptOutcome outcome, Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDropped(const absl::Status& reason) override ABSL_LOCKS_EXCLUDED(mutex_);

  // local_task_forking.cc: the wait for its children.
  void BeginFork(const ForkPlan& plan, Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Once the fork can no longer be lost.
  void AnnounceFork(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool StopFork(StopCause cause, Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FailUnstoredFork(const absl::Status& refusal, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetWaitingParent(bool is_waiting) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // local_task_storage.cc: the journal.
  // Goes on from where an earlier process left it. Returns whether it is to be queued now.
  bool Resume(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  AttemptOutcome ConcludeInterrupted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WhenStored(std::function<void()> then) override ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether a shutdown leaves it stored, as opposed to ending it.
  bool OutlivesPool() const;
  // Gives up its pool, while it has no entry.
  void Leave(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LeaveIfLate(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Has the journal write it, if it is stored.
  void Save() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Blocks until the journal has it or has refused it.
  void AwaitWritten() ABSL_LOCKS_EXCLUDED(mutex_);
  bool is_written() const override { return storage_ == Storage::kWritten; }
  journal::TaskChange TakeChange() override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnWritten(const journal::TaskChange& written) override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnNotWritten(const absl::Status& refusal) override ABSL_LOCKS_EXCLUDED(mutex_);
  void SaveIfAheadOf(const OutputExtent& written) override ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t StoredSize() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Settle() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RetireStored() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool was_scheduled_ ABSL_GUARDED_BY(mutex_) = false;
  // Its attempt is another process's: an earlier one began it, or a later one is to resume it.
  bool was_interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> has_released_waiters_ = false;
  LocalBackend& backend_;
  // Counts changes of state, so that a late call about an earlier one can be told apart.
  int phase_ ABSL_GUARDED_BY(mutex_) = 0;
  // The state, or the end that the journal has yet to commit.
  TaskState stage_ ABSL_GUARDED_BY(mutex_) = TaskState::kQueued;
  bool is_changed_ ABSL_GUARDED_BY(mutex_) = false;     // Since the last `TakeChange`.
  bool is_in_journal_ ABSL_GUARDED_BY(mutex_) = false;  // From `Add` until `OnWritten`.
  bool owes_follow_up_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_children_ ABSL_GUARDED_BY(mutex_) = false;  // It has forked, and may have ended.
  bool is_plan_unwritten_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> is_waiting_parent_ = false;  // Written under `mutex_`.
  TaskOutput output_;

  mutable Mutex mutex_;
  // Written under `mutex_`, as the state is.
  std::atomic<bool> admitted_ = false;
  std::atomic<bool> has_request_ = true;
  std::atomic<Storage> storage_ = Storage::kNone;
  bool expired_ ABSL_GUARDED_BY(mutex_) = false;  // In the current phase.

  // Its `Snapshot`, kept small: a million may be queued, and past 880 bytes a task takes the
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
  std::unique_ptr<std::vector<Watcher>> on_stored_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
