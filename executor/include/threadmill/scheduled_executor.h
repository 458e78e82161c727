// A pool that runs tasks later, or again and again.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/periodic_call.h"
#include "threadmill/internal/promised_call.h"
#include "threadmill/pool_options.h"
#include "threadmill/pool_stats.h"
#include "threadmill/task.h"
#include "threadmill/thread_pool_executor.h"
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

// A `ThreadPoolExecutor` behind a timer thread. Cancelling a future frees its timer at once.
//
//   Future<void> beat = scheduler.ScheduleAtFixedRate([] { Ping(); }, 0s, 5s);
//   beat.Cancel();
//
// Every method may be called from any thread, the pool's own included.
class ScheduledExecutor final : public Executor {
 public:
  static absl::StatusOr<std::unique_ptr<ScheduledExecutor>> Create(
      const ScheduledOptions& options = {});

  // Stops periodic tasks, then shuts down and waits as `ThreadPoolExecutor` does. That includes
  // waiting for delayed tasks; call `ShutdownNow` first to drop them.
  ~ScheduledExecutor() override;

  // Without a delay, these go straight to the pool.
  absl::Status Execute(Task task) override { return pool_->Execute(std::move(task)); }

  template <internal::Runnable F>
  FutureOf<F> Submit(F callable) {
    return pool_->Submit(std::move(callable));
  }

  // Runs `callable` once, no sooner than `delay` from now.
  template <internal::Runnable F>
  FutureOf<F> Schedule(F callable, Duration delay) {
    return internal::Promise(std::move(callable), [&](Task task, internal::FutureState& future) {
      Add(std::move(task), future, {.initial_delay = delay});
    });
  }

  // A periodic task never overlaps itself. Its future completes when it stops: by `Cancel`, by
  // shutdown, or by throwing, which also goes to `on_uncaught_exception`. The period must be
  // positive.

  // Starts runs a whole number of periods after the first was due. Those missed are skipped.
  template <internal::Runnable F>
  Future<void> ScheduleAtFixedRate(F callable, Duration initial_delay, Duration period) {
    return Repeat(std::move(callable), {internal::Repeat::kAtFixedRate, initial_delay, period});
  }

  // Starts each run `delay` after the previous one ended.
  template <internal::Runnable F>
  Future<void> ScheduleWithFixedDelay(F callable, Duration initial_delay, Duration delay) {
    return Repeat(std::move(callable), {internal::Repeat::kWithFixedDelay, initial_delay, delay});
  }

  absl::Status Reconfigure(const PoolUpdate& update) { return pool_->Reconfigure(update); }

  void Shutdown();
  // Returns the queued tasks, then the scheduled ones in order of their times.
  std::vector<Task> ShutdownNow();
  bool AwaitTermination(Duration timeout = kForever) { return pool_->AwaitTermination(timeout); }
  bool IsShutdown() const { return pool_->IsShutdown(); }
  bool IsTerminated() const { return pool_->IsTerminated(); }

  PoolStats Stats() const;
  const std::string& name() const { return pool_->name(); }

 private:
  ScheduledExecutor(const ScheduledOptions& options, std::unique_ptr<ThreadPoolExecutor> pool,
                    std::unique_ptr<TimerQueue> timers);

  template <typename F>
  Future<void> Repeat(F callable, const internal::Timing& timing) {
    auto state = std::make_shared<Future<void>::State>(internal::TakesStopToken<F>);
    if (internal::IsNull(callable)) {
      state->Complete(absl::InvalidArgumentError("the task is empty"));
    } else {
      Add(internal::PeriodicCall<F>(std::move(callable), state), *state, timing);
    }
    return Future<void>(std::move(state));
  }

  void Add(Task task, internal::FutureState& future, const internal::Timing& timing);

  const bool run_delayed_after_shutdown_;
  const bool run_periodic_after_shutdown_;
  const std::shared_ptr<ThreadPoolExecutor> pool_;
  const std::shared_ptr<internal::Scheduler> scheduler_;
};

}  // namespace threadmill
