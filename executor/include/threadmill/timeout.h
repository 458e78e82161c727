// A time limit on a future.
#pragma once

#include <tuple>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/duration.h"
#include "threadmill/future.h"
#include "threadmill/internal/join.h"
#include "threadmill/timed_executor.h"

namespace threadmill {
namespace internal {

// `alarm` is cancelled if `future` is done first.
template <typename T>
Future<T> RaceWithAlarm(Future<T> future, Future<void> alarm) {
  const auto pick = [](auto& output, auto& inputs, Join::Index first) -> FailurePtr {
    ValueState<T>& state = FutureAccess::State(std::get<0>(inputs));
    // A slow callback may have kept the join from hearing of a future that was done in time.
    if (first == 0 || (state.done() && !state.cancelled())) {
      const FailurePtr& failure = state.Claim();
      return failure ? failure : output.Store(state.Extract());
    }
    if (FailurePtr dropped = FutureAccess::State(std::get<1>(inputs)).failure()) return dropped;
    return Dropped(absl::DeadlineExceededError("the future did not complete in time"));
  };
  return MakeJoin<T>(Join::Rule::kRace, std::tuple(std::move(future), std::move(alarm)), pick);
}

// Completes after `delay`, on a pool that the whole process shares.
Future<void> SharedAlarm(Duration delay);

}  // namespace internal

// Has the outcome of `future` if that completes within `limit`. Otherwise it cancels `future`, as
// `Cancel` would, and fails as DEADLINE_EXCEEDED. Its timer thread, and those that run the
// time-outs, last as long as the process.
//
//   Future<Page> page = WithTimeout(pool.Submit(Download), 2s);
template <typename T>
Future<T> WithTimeout(Future<T> future, Duration limit) {
  return internal::RaceWithAlarm(std::move(future), internal::SharedAlarm(limit));
}

// The same by the clock of `timers`, which must have a thread free when the time is up. If it
// refuses or drops the timer, the result fails with that reason.
template <typename T>
Future<T> WithTimeout(Future<T> future, Duration limit, TimedExecutor& timers) {
  return internal::RaceWithAlarm(std::move(future), timers.Schedule([] {}, limit));
}

}  // namespace threadmill
