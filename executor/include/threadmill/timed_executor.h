// An executor with a clock, for code that should not care whether the clock is real.
#pragma once

#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/periodic_call.h"
#include "threadmill/task.h"

namespace threadmill {
namespace internal {
class CoroutineDriver;
}

// A `ScheduledExecutor` in production, and a `ManualExecutor` in tests. Cancelling a future frees
// its timer at once.
//
//   Future<void> beat = scheduler.ScheduleAtFixedRate([] { Ping(); }, 0s, 5s);
//   beat.Cancel();
class TimedExecutor : public Executor {
 public:
  virtual Deadline Now() const = 0;

  // Runs `callable` once, no sooner than `delay` from now. It returns what `Submit` would.
  template <typename F>
  auto Schedule(F&& callable, Duration delay, internal::AwaitGuard<F> = {}) {
    if constexpr (internal::kIsTask<F>) {
      return internal::PlaceWithFuture(std::forward<F>(callable), [&](Task& task) {
        return Add(task, {.initial_delay = delay});
      });
    } else {
      internal::ExplainTask<F>();
      return Future<void>();
    }
  }

  // A periodic task never overlaps itself. Its future completes when it stops: by `Cancel`, by
  // shutdown, or by throwing, which also goes to `on_uncaught_exception`. The period must be
  // positive.

  // Starts runs a whole number of periods after the first was due. Those missed are skipped.
  template <typename F>
  Future<void> ScheduleAtFixedRate(F&& callable, Duration initial_delay, Duration period,
                                   internal::AwaitGuard<F> = {}) {
    return Repeat(std::forward<F>(callable),
                  {internal::Repeat::kAtFixedRate, initial_delay, period});
  }

  // Starts each run `delay` after the previous one ended.
  template <typename F>
  Future<void> ScheduleWithFixedDelay(F&& callable, Duration initial_delay, Duration delay,
                                      internal::AwaitGuard<F> = {}) {
    return Repeat(std::forward<F>(callable),
                  {internal::Repeat::kWithFixedDelay, initial_delay, delay});
  }

 private:
  friend class internal::CoroutineDriver;

  template <typename F>
  Future<void> Repeat(F callable, const internal::Timing& timing) {
    if constexpr (!internal::kIsTask<F>) {
      internal::ExplainTask<F>();
      return {};
    } else if constexpr (!std::is_void_v<internal::ReturnOf<F>>) {
      static_assert(internal::kAlwaysFalse<F>, "A periodic task must return nothing.");
      return {};
    } else {
      return internal::PlaceWithFuture<internal::PeriodicCall>(
          std::move(callable), [&](Task& task) -> absl::StatusOr<internal::TaskLocation> {
            if (timing.period > Duration::zero()) return Add(task, timing);
            absl::Status error = absl::InvalidArgumentError("the period must be above 0");
            task.Drop(error);
            return error;
          });
    }
  }

  // Takes `task`, or drops it with the error that it returns.
  virtual absl::StatusOr<internal::TaskLocation> Add(Task& task,
                                                     const internal::Timing& timing) = 0;
};

}  // namespace threadmill
