// A pool's state, shared by its handle and its threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "idle_stack.h"
#include "task_queue.h"
#include "threadmill/adaptive_limit.h"
#include "threadmill/admission.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/future_state.h"
#include "threadmill/pool_options.h"
#include "threadmill/pool_stats.h"
#include "waiting_list.h"
#include "worker.h"

namespace threadmill::internal {

// Every decision is taken under one lock, so the pool reads as sequential code. The sole exception
// is the queue's lane (see `FifoQueue`), which is open only while a busy thread has nothing to
// decide.
//
// Tasks, hooks and callbacks never run under the lock, and no thread is started or woken under it.
// `Change` collects those as `DeferredWork`, restores the pool's invariants with `Rebalance`,
// unlocks, and does them. Two slow things can happen under the lock: a task's move constructor,
// and the `mmap` of a queue that grows.
//
// The public methods are documented in thread_pool_executor.h, and defined by topic in
// admission_rule.h, pool_admission.cc, pool_rejection.cc, pool_limits.cc, pool_slots.cc,
// pool_threads.cc and pool_lifecycle.cc.
class PoolCore final : public TaskSink {
 public:
  PoolCore(ThreadPoolExecutor& handle, PoolOptions options, const PoolSettings& settings);

  // Does what `Offer` would, if that is simply to queue the task. Otherwise the ticket's line is 0.
  inline Ticket TryQueue(Task& task, const TaskOptions& options) ABSL_LOCKS_EXCLUDED(lock_);
  // `Offer` without that short cut.
  Admission OfferSlowly(Task& task, const TaskOptions& options) ABSL_LOCKS_EXCLUDED(lock_);
  Admission Offer(Task& task, const TaskOptions& options) ABSL_LOCKS_EXCLUDED(lock_);
  Forecast Predict(Task& task) ABSL_LOCKS_EXCLUDED(lock_);
  // Does what `Offer` left to the caller.
  absl::StatusOr<Ticket> ApplyPolicy(Task& task, const TaskOptions& options,
                                     const Admission& admission);
  absl::StatusOr<Ticket> Place(Task& task, WhenFull when_full) override;
  absl::StatusOr<Ticket> PlaceIfRoom(Task& task) override;
  int Concurrency() const override;
  void OfferBatch(std::span<Offering> batch) ABSL_LOCKS_EXCLUDED(lock_);
  Ticket ExecuteWhenRoom(Task task, const TaskOptions& options, AdmissionCallback on_admitted);
  Task Remove(Ticket ticket) override;
  bool RunOnOwnThread(Ticket ticket) override ABSL_LOCKS_EXCLUDED(lock_);
  void ReportUnread(const std::exception_ptr& thrown) override ABSL_LOCKS_EXCLUDED(lock_);
  Task TakeNextIf(const std::function<bool(Task&)>& wanted);
  absl::StatusOr<std::vector<Ticket>> QueueSnapshot(const std::function<bool(Task&)>& wanted)
      ABSL_LOCKS_EXCLUDED(lock_);
  void UpdateQueue(const std::function<void()>& update);
  void ReportOutcome(TaskOutcome outcome, bool backlog);
  std::vector<Task> TakeIntoSlots(std::int64_t most, const std::function<bool(Task&)>& wanted);
  Ticket ReturnFromSlot(Task& task);
  void FinishInSlot();

  absl::StatusOr<bool> PrestartCoreThread() ABSL_LOCKS_EXCLUDED(lock_);
  bool OwnsCurrentThread() const;
  void MarkInSlowCode(Worker& worker, bool for_callback);
  // After termination, waits for the threads to be gone.
  void JoinThreads() ABSL_LOCKS_EXCLUDED(lock_);

  absl::StatusOr<Reservation> Reserve() ABSL_LOCKS_EXCLUDED(lock_);
  void AddReservation() ABSL_LOCKS_EXCLUDED(lock_);
  void ReleaseReservation();
  absl::Status Reconfigure(const PoolUpdate& update);
  // `target` is SHUTDOWN or STOP. Returns the tasks handed back.
  std::vector<Task> Shutdown(RunState target);
  bool AwaitTermination(Deadline deadline, const std::stop_token& stop) {
    return terminated_.WaitUntil(deadline, stop);
  }
  PoolStats Stats() const ABSL_LOCKS_EXCLUDED(lock_);

  const PoolOptions& options() const { return options_; }
  const std::stop_token& stop_token() const { return stop_token_; }

 private:
  enum class Step : std::uint8_t { kRefuse, kDecline, kFillSlot, kStartThread, kQueue, kReject };

  // What was decided under the lock and must be done outside it.
  struct DeferredWork {
    bool empty() const { return wake.empty() && start.empty() && answer.empty() && !terminate; }

    absl::InlinedVector<Worker*, 2> wake;
    // Threads to start, each already counted, and with its first task if it has one.
    std::vector<PendingTask> start;
    // Whose `on_admitted` to call, and with what. A task that is still in its entry is dropped.
    std::vector<std::pair<PendingTask, absl::StatusOr<Ticket>>> answer;
    bool terminate = false;
    bool start_failed = false;  // Trying again at once could go on for ever.
  };

  // Holds the lock for its lifetime, then rebalances, unlocks and runs the deferred.
  class ABSL_SCOPED_LOCKABLE Change : public DeferredWork {
   public:
    explicit Change(PoolCore& pool) ABSL_EXCLUSIVE_LOCK_FUNCTION(pool.lock_) : pool_(pool) {
      pool.lock_.Lock();
    }
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      pool_.Rebalance(*this);
      pool_.lock_.Unlock();
      if (!empty()) pool_.Run(*this);
    }

   private:
    PoolCore& pool_;
  };

  // admission_rule.h
  Step Decide(Task& task, bool reserved) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool Accepts(bool reserved) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool HasRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool IsReserved(const TaskOptions& options) const;
  Ticket Enqueue(Task& task, int priority) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // pool_admission.cc
  class TrackedTask;
  Ticket AddWaiting(PendingTask pending, DeferredWork& deferred)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Task Take(Ticket ticket, DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Admission StartThreadWith(Task& task, const TaskOptions& options) ABSL_LOCKS_EXCLUDED(lock_);
  void AdmitWaiting(DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Ticket> QueueForExistingThread(PendingTask& pending, const absl::Status& failure,
                                                DeferredWork& deferred)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::Status ShutDownError() const;

  // pool_rejection.cc
  Admission Reject(Task& task, int priority, DeferredWork& deferred)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // What `Reject` would do. The result is OK if it would take the task in place of another.
  Admission PlanRejection(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Ticket> BlockForRoom(Task& task, const TaskOptions& options);
  absl::Status DiscardedError() const;

  // pool_limits.cc
  Step DecideUnderLimits(Task& task, bool reserved) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void AdoptSettings() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void RebalanceUnderLimits(DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // Of so many free threads, how many may start a task now; and how many also have one to start.
  int CountAllowed(int threads) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  int CountStartable(int threads) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // The size to which the pool grows for startable tasks while its queue is not full.
  int EagerSize() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // The threads that are free or could be started, in a pool that grows to `size`.
  int CountSpare(int size) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // Whether one of so many spare threads would be left for `task`, and could start it.
  bool WouldStartOn(Task& task, int spare) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // For a task that is to be queued.
  bool WouldStartUnderLimits(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool IsHeld(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Record(TaskOutcome outcome, bool backlog) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Worker* CurrentWorker() const;

  // pool_slots.cc
  bool MayFillSlots() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // `ahead` queued tasks have first claim on the idle threads.
  bool SlotAccepts(Task& task, int ahead, bool would_get_new_thread)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // For a new task.
  bool HasSlotFor(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Ticket FillSlot(Task& task, int priority) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void MoveIntoSlot(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  // Returns whether it took any task from the queue.
  bool FillSlotsFromQueue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // pool_threads.cc
  void CountNewThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void AddThread(PendingTask first, DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  absl::StatusOr<Ticket> StartThread(PendingTask& first, DeferredWork& deferred)
      ABSL_LOCKS_EXCLUDED(lock_);
  absl::StatusOr<Thread> CallFactory(const std::shared_ptr<Worker>& worker);
  void ThreadMain(Worker& self) ABSL_LOCKS_EXCLUDED(lock_);
  void Work(Worker& self) ABSL_LOCKS_EXCLUDED(lock_);
  std::exception_ptr RunTask(Task& task, bool& ran);
  void ReplaceThread(Worker& self) ABSL_LOCKS_EXCLUDED(lock_);
  Task AwaitTask(Worker& self) ABSL_LOCKS_EXCLUDED(lock_);
  void Park(Worker& self, Deadline deadline) ABSL_LOCKS_EXCLUDED(lock_);
  void MarkIdle(Worker& self, Worker::Activity activity) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Deadline RetirementTime(Deadline idle_since) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Retire() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  // pool_lifecycle.cc
  void Rebalance(DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Run(DeferredWork& deferred) ABSL_LOCKS_EXCLUDED(lock_);
  void WakeAll(DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void StartThreadsForBacklog(DeferredWork& deferred) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool OutOfWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Terminate() ABSL_LOCKS_EXCLUDED(lock_);
  void CallHook(const std::function<void()>& hook) const;

  std::shared_ptr<PoolCore> Share() {
    return std::static_pointer_cast<PoolCore>(shared_from_this());
  }

  bool MayGrowTo(int limit) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return threads_ < limit && !settings_.paused && !options_.slots_only;
  }

  // Idle threads that will take a task if there is one. That many queued tasks are as good as
  // running. One that is in a callback counts only if no new thread can be had instead.
  int AvailableThreads() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    const int surplus = threads_ - settings_.max_size;
    const int left_out = surplus < 0 ? idle_.in_callbacks() : surplus;
    return settings_.paused ? 0 : std::max(idle_threads_ - left_out, 0);
  }

  // The queued tasks that use none of the capacity, or more than that if there are few.
  int SpokenFor() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return has_limits_ ? CountStartable(AvailableThreads()) : AvailableThreads();
  }

  int BusyThreads() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return threads_ - starting_threads_ - idle_threads_;
  }
  int Limit() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    return adaptive_ ? adaptive_->limit() : settings_.max_size;
  }

  ThreadPoolExecutor& handle_;  // For the rejection handler, which only a RUNNING pool calls.
  const PoolOptions options_;
  const std::uint64_t queue_line_;  // For tickets.
  const std::uint64_t waiting_line_;
  std::stop_source stop_source_;
  const std::stop_token stop_token_ = stop_source_.get_token();
  std::atomic<std::int64_t> threads_ever_ = 0;
  std::atomic<bool> is_adaptive_ = false;  // Spares other pools the lock in `ReportOutcome`.
  FutureState terminated_;  // The only record of TERMINATED; `state_` stops at TIDYING.

  alignas(kNoFalseSharing) mutable BackoffLock lock_;
  RunState state_ ABSL_GUARDED_BY(lock_) = RunState::kRunning;
  // Whether a queued task may have to wait although a thread is free: for the adaptive limit, or
  // because the queue holds it.
  bool has_limits_ ABSL_GUARDED_BY(lock_) = false;
  bool has_free_slots_ ABSL_GUARDED_BY(lock_) = false;
  int threads_ ABSL_GUARDED_BY(lock_) = 0;           // Starting, busy and idle.
  int starting_threads_ ABSL_GUARDED_BY(lock_) = 0;  // The factory may yet fail.
  int idle_threads_ ABSL_GUARDED_BY(lock_) = 0;
  int largest_size_ ABSL_GUARDED_BY(lock_) = 0;
  PoolSettings settings_ ABSL_GUARDED_BY(lock_);
  IdleStack idle_ ABSL_GUARDED_BY(lock_);
  WaitingList waiting_ ABSL_GUARDED_BY(lock_);
  // For each `TrackedTask` that has moved on to the queue: its place there, by its waiting place.
  absl::flat_hash_map<std::uint64_t, std::uint64_t> queue_places_ ABSL_GUARDED_BY(lock_);
  // Tasks that are running on a thread whose own task waits for them.
  std::int64_t nested_tasks_ ABSL_GUARDED_BY(lock_) = 0;
  // Each take from the lane completes a task too; the queue counts those.
  std::int64_t completed_outside_lane_ ABSL_GUARDED_BY(lock_) = 0;
  std::int64_t rejected_ ABSL_GUARDED_BY(lock_) = 0;
  std::int64_t in_slots_ ABSL_GUARDED_BY(lock_) = 0;
  std::int64_t reservations_ ABSL_GUARDED_BY(lock_) = 0;
  // Exiting threads and other callers that still have hooks to run. They hold back TIDYING.
  int pending_hooks_ ABSL_GUARDED_BY(lock_) = 0;
  // Each exiting thread joins the one before it, so at most one is left unjoined.
  Thread last_exited_ ABSL_GUARDED_BY(lock_);
  std::optional<AdaptiveLimit> adaptive_ ABSL_GUARDED_BY(lock_);
  absl::Status declined_ ABSL_GUARDED_BY(lock_);  // The reason for the latest `Step::kDecline`.

  TaskQueue queue_;  // Guarded by `lock_`, but for `TakeFromLane`.
};

}  // namespace threadmill::internal
