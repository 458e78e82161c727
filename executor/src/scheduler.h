// The state behind a ScheduledExecutor.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/periodic_call.h"
#include "threadmill/internal/task_sink.h"
#include "threadmill/thread_pool_executor.h"
#include "threadmill/timer_queue.h"

namespace threadmill::internal {

// Moves each scheduled task from its timer into the pool and, if it is periodic, back again.
// Its tasks keep it alive, so they can finish after one of them has destroyed the executor.
class Scheduler final : public TaskHolder, public std::enable_shared_from_this<Scheduler> {
 public:
  Scheduler(std::shared_ptr<ThreadPoolExecutor> pool, std::unique_ptr<TimerQueue> timers)
      : pool_(std::move(pool)), timers_(std::move(timers)) {}

  absl::StatusOr<TaskLocation> Add(Task body, const Timing& timing) ABSL_LOCKS_EXCLUDED(lock_);
  // Also takes the pool's own tickets. A periodic task that is running does not run again.
  Task Remove(Ticket ticket) override ABSL_LOCKS_EXCLUDED(lock_);
  Duration TimeUntilDue(Ticket ticket) const override ABSL_LOCKS_EXCLUDED(lock_);
  bool RunOnOwnThread(Ticket ticket) override ABSL_LOCKS_EXCLUDED(lock_);
  absl::StatusOr<std::vector<Ticket>> QueueSnapshot() const ABSL_LOCKS_EXCLUDED(lock_);

  // Before the pool is stopped: from now on no timer is set, and none fires.
  void Freeze() ABSL_LOCKS_EXCLUDED(lock_);

  // Bans the chosen kinds of task from now on, and returns those that were waiting for their time,
  // earliest first. Periodic tasks that are already in the pool's queue are cancelled.
  std::vector<Task> Ban(bool delayed, bool periodic) ABSL_LOCKS_EXCLUDED(lock_);

  // Whether the calling thread is the timer's or one of the pool's.
  bool OwnsCurrentThread() const;
  // Once the pool has terminated.
  void JoinTimerThread() ABSL_LOCKS_EXCLUDED(lock_);
  std::int64_t scheduled_count() const ABSL_LOCKS_EXCLUDED(lock_);

 private:
  struct Entry;
  class Turn;
  using EntryPtr = std::shared_ptr<Entry>;

  void Arm(const EntryPtr& entry) ABSL_LOCKS_EXCLUDED(lock_);
  void Fire(const EntryPtr& entry) ABSL_LOCKS_EXCLUDED(lock_);
  bool Disarm(Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  bool BeginRun(Entry& entry) ABSL_LOCKS_EXCLUDED(lock_);
  void Track(Entry& entry, Ticket& field, Ticket ticket) ABSL_LOCKS_EXCLUDED(lock_);
  Task Withdraw(Entry& entry) ABSL_LOCKS_EXCLUDED(lock_);
  void End(Entry& entry, const absl::Status& verdict) ABSL_LOCKS_EXCLUDED(lock_);

  const std::shared_ptr<ThreadPoolExecutor> pool_;
  const std::uint64_t line_ = NewTicketLine();
  mutable BackoffLock lock_;
  std::unique_ptr<TimerQueue> timers_ ABSL_GUARDED_BY(lock_);
  absl::flat_hash_map<std::uint64_t, EntryPtr> entries_ ABSL_GUARDED_BY(lock_);
  std::uint64_t last_id_ ABSL_GUARDED_BY(lock_) = 0;
  std::int64_t armed_ ABSL_GUARDED_BY(lock_) = 0;
  bool delayed_banned_ ABSL_GUARDED_BY(lock_) = false;
  bool periodic_banned_ ABSL_GUARDED_BY(lock_) = false;
  bool frozen_ ABSL_GUARDED_BY(lock_) = false;
};

}  // namespace threadmill::internal
