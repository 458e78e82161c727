// A pool that runs tasks later, or again and again.
#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/pool_options.h"
#include "threadmill/pool_stats.h"
#include "threadmill/task.h"
#include "threadmill/thread_pool_executor.h"
#include "threadmill/timed_executor.h"
#include "threadmill/timer_queue.h"

namespace threadmill {
namespace internal {
class Scheduler;
}

struct ScheduledOptions {
  // The pool that runs tasks once they are due. One that falls due in a full pool gets the next
  // room. Options of your own replace these whole, so repeat `kUnbounded` if you want it.
  PoolOptions pool = {.queue_capacity = kUnbounded};
  // What `Shutdown` does with scheduled tasks. Those it stops complete as CANCELLED.
  bool run_delayed_after_shutdown = true;
  bool run_periodic_after_shutdown = false;
};

// A `ThreadPoolExecutor` behind a timer thread. `TimedExecutor` has the methods that schedule.
//
// Every method may be called from any thread, the pool's own included.
class ScheduledExecutor final : public TimedExecutor {
 public:
  static absl::StatusOr<std::unique_ptr<ScheduledExecutor>> Create(
      const ScheduledOptions& options = {});

  // Stops periodic tasks, then shuts down and waits as `ThreadPoolExecutor` does. That includes
  // waiting for delayed tasks; call `ShutdownNow` first to drop them.
  ~ScheduledExecutor() override;

  // Without a delay, this and `Submit` go straight to the pool.
  absl::Status Execute(Task task) override { return pool_->Execute(std::move(task)); }
  using Executor::Execute;

  Deadline Now() const override { return Clock::now(); }

  // Takes back a task that has not started, by its future's `ticket`. The result is empty if it is
  // too late; a periodic task that is running then stops after this run.
  Task Remove(Ticket ticket);
  // The tickets of the queued tasks, then of the scheduled ones in order of their times.
  absl::StatusOr<std::vector<Ticket>> QueueSnapshot() const;

  absl::StatusOr<bool> PrestartCoreThread() { return pool_->PrestartCoreThread(); }
  absl::StatusOr<int> PrestartAllCoreThreads() { return pool_->PrestartAllCoreThreads(); }
  absl::Status Reconfigure(const PoolUpdate& update) { return pool_->Reconfigure(update); }

  void Shutdown();
  // Returns the queued tasks, then the scheduled ones in order of their times.
  std::vector<Task> ShutdownNow();
  bool AwaitTermination(Duration timeout = kForever) { return pool_->AwaitTermination(timeout); }
  bool AwaitTerminationOrStop(const std::stop_token& stop, Duration timeout = kForever) {
    return pool_->AwaitTerminationOrStop(stop, timeout);
  }
  bool IsShutdown() const { return pool_->IsShutdown(); }
  bool IsTerminated() const { return pool_->IsTerminated(); }

  PoolStats Stats() const;
  const std::string& name() const { return pool_->name(); }

 private:
  ScheduledExecutor(const ScheduledOptions& options, std::unique_ptr<ThreadPoolExecutor> pool,
                    std::unique_ptr<TimerQueue> timers);

  absl::StatusOr<internal::TaskLocation> Add(Task& task, const internal::Timing& timing) override;
  std::shared_ptr<internal::TaskSink> GetTaskSink() override { return internal::SinkOf(*pool_); }

  const bool run_delayed_after_shutdown_;
  const bool run_periodic_after_shutdown_;
  const std::shared_ptr<ThreadPoolExecutor> pool_;
  const std::shared_ptr<internal::Scheduler> scheduler_;
};

}  // namespace threadmill
