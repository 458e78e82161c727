// Running a batch of tasks and waiting for all of them, or for the first to succeed.
//
// `pool` is a `ThreadPoolExecutor` or a `ScheduledExecutor`. Tasks that are cancelled while running
// are asked to stop but not waited for, so what they refer to must stay alive. The time-out does
// not cut short a submission that the pool's policy blocks or runs on the caller, but no more
// follow.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "threadmill/completion_queue.h"
#include "threadmill/duration.h"
#include "threadmill/future.h"

namespace threadmill {
namespace internal {

// Last first, so that a task that stops does not make way for one about to be cancelled.
template <typename T>
void CancelAll(const std::vector<Future<T>>& futures) {
  for (auto future = futures.rbegin(); future != futures.rend(); ++future) future->Cancel();
}

template <typename F>
FutureOf<F> NeverSubmitted(F callable) {
  return Promise(std::move(callable), [](const Task&, FutureState& future) { future.Cancel(); });
}

}  // namespace internal

// Returns a complete future for each callable, in order. Those unfinished at `timeout` are
// cancelled.
template <typename Pool, internal::Runnable F>
std::vector<FutureOf<F>> InvokeAll(Pool& pool, std::vector<F> callables,
                                   Duration timeout = kForever) {
  const Deadline deadline = After(timeout);
  std::vector<FutureOf<F>> futures;
  futures.reserve(callables.size());
  {
    const absl::Cleanup cancel_the_rest = [&futures] { internal::CancelAll(futures); };
    for (F& callable : callables) {
      futures.push_back(Clock::now() < deadline ? pool.Submit(std::move(callable))
                                                : internal::NeverSubmitted(std::move(callable)));
    }
    for (const FutureOf<F>& future : futures) {
      if (!future.WaitUntil(deadline)) break;
    }
  }
  for (const FutureOf<F>& future : futures) future.Wait();
  return futures;
}

// Returns the first OK result and cancels the other tasks. If all fail, returns or rethrows the
// last failure; at `timeout`, returns DEADLINE_EXCEEDED.
template <typename Pool, internal::Runnable F>
typename FutureOf<F>::Result InvokeAny(Pool& pool, std::vector<F> callables,
                                       Duration timeout = kForever) {
  if (callables.empty()) return absl::InvalidArgumentError("InvokeAny needs at least one task");
  const Deadline deadline = After(timeout);
  std::vector<FutureOf<F>> futures;
  const absl::Cleanup cancel_the_rest = [&futures] { internal::CancelAll(futures); };
  CompletionQueue<typename internal::Unwrap<internal::ReturnOf<F>>::Type> completed;
  auto unsubmitted = callables.begin();
  for (std::size_t left = callables.size();; --left) {
    std::optional<FutureOf<F>> next;
    // One is submitted only while no result is there to look at.
    while (!next && unsubmitted != callables.end() && Clock::now() < deadline) {
      completed.Add(futures.emplace_back(pool.Submit(std::move(*unsubmitted++))));
      next = completed.Next(Duration());
    }
    if (!next) next = completed.Next(deadline);
    if (!next) return absl::DeadlineExceededError("no task succeeded in time");
    try {
      auto result = next->Take();
      if (result.ok() || left == 1) return result;
    } catch (...) {
      if (left == 1) throw;
    }
  }
}

}  // namespace threadmill
