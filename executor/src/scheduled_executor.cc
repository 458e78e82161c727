#include "threadmill/scheduled_executor.h"

#include "absl/memory/memory.h"
#include "scheduler.h"
#include "threadmill/timer_queue.h"

namespace threadmill {

absl::StatusOr<std::unique_ptr<ScheduledExecutor>> ScheduledExecutor::Create(
    const ScheduledOptions& options) {
  absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> pool =
      ThreadPoolExecutor::Create(options.pool);
  if (!pool.ok()) return pool.status();
  absl::StatusOr<std::unique_ptr<TimerQueue>> timers =
      TimerQueue::Create((*pool)->name() + "-timer");
  if (!timers.ok()) return timers.status();
  return absl::WrapUnique(new ScheduledExecutor(options, *std::move(pool), *std::move(timers)));
}

ScheduledExecutor::ScheduledExecutor(const ScheduledOptions& options,
                                     std::unique_ptr<ThreadPoolExecutor> pool,
                                     std::unique_ptr<TimerQueue> timers)
    : run_delayed_after_shutdown_(options.run_delayed_after_shutdown),
      run_periodic_after_shutdown_(options.run_periodic_after_shutdown),
      pool_(std::move(pool)),
      scheduler_(std::make_shared<internal::Scheduler>(pool_, std::move(timers))) {}

ScheduledExecutor::~ScheduledExecutor() {
  Shutdown();
  scheduler_->Ban(/*delayed=*/false, /*periodic=*/true);
  if (scheduler_->OwnsCurrentThread()) return;
  AwaitTermination();
  scheduler_->JoinTimerThread();
}

absl::StatusOr<internal::TaskLocation> ScheduledExecutor::Add(Task& task,
                                                              const internal::Timing& timing) {
  return scheduler_->Add(std::move(task), timing);
}

Task ScheduledExecutor::Remove(Ticket ticket) { return scheduler_->Remove(ticket); }

absl::StatusOr<std::vector<Ticket>> ScheduledExecutor::QueueSnapshot() const {
  return scheduler_->QueueSnapshot();
}

void ScheduledExecutor::Shutdown() {
  pool_->Shutdown();
  for (Task& task : scheduler_->Ban(!run_delayed_after_shutdown_, !run_periodic_after_shutdown_)) {
    task.Drop(absl::CancelledError("the executor was shut down"));
  }
}

std::vector<Task> ScheduledExecutor::ShutdownNow() {
  scheduler_->Freeze();
  std::vector<Task> unstarted = pool_->ShutdownNow();
  for (Task& task : scheduler_->Ban(/*delayed=*/true, /*periodic=*/true)) {
    unstarted.push_back(std::move(task));
  }
  return unstarted;
}

PoolStats ScheduledExecutor::Stats() const {
  PoolStats stats = pool_->Stats();
  stats.scheduled_task_count = scheduler_->scheduled_count();
  return stats;
}

}  // namespace threadmill
