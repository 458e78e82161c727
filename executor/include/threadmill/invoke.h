// Running a batch of tasks and waiting for all of them, or for the first to succeed.
//
// `pool` is any `Executor`. Tasks that are cancelled while running
// are asked to stop but not waited for, so what they refer to must stay alive. The time-out does
// not cut short a submission that the pool's policy blocks or runs on the caller, but no more
// follow.
#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "threadmill/completion_queue.h"
#include "threadmill/duration.h"
#include "threadmill/future.h"
#include "threadmill/internal/submit.h"

namespace threadmill {
namespace internal {

// Last first, so that a task that stops does not make way for one about to be cancelled.
template <typename T>
void CancelAll(const std::vector<Future<T>>& futures) {
  for (auto future = futures.rbegin(); future != futures.rend(); ++future) future->Cancel();
}

// The task is destroyed, so its future is CANCELLED.
template <typename F>
FutureOf<F> NeverSubmitted(F callable) {
  return PlaceWithFuture(std::move(callable), [](const Task&) { return TaskLocation(); });
}

// Any callable that gives a `T`, so that lambdas of different types can share a list.
template <typename T>
class AnyCallable {
 public:
  template <typename F>
  AnyCallable(F callable) {  // NOLINT(*-explicit-*)
    if constexpr (!kIsTask<F>) {
      ExplainTask<F>();
    } else if constexpr (!std::is_convertible_v<typename Unwrap<ReturnOf<F>>::Type, T>) {
      static_assert(kAlwaysFalse<F>,
                    "Each callable must return the list's type, or a StatusOr of it. Name that "
                    "type, as in InvokeAll<int>, unless it is void.");
    } else {
      Wrap(std::move(callable));
    }
  }

  ResultOf<T> operator()(const std::stop_token& stop) { return call_(stop); }
  bool operator==(std::nullptr_t) const { return call_ == nullptr; }

 private:
  template <typename F>
  void Wrap(F callable) {
    if (IsNull(callable)) return;
    call_ = [callable = std::move(callable)](const std::stop_token& stop) mutable -> ResultOf<T> {
      if constexpr (std::is_void_v<ReturnOf<F>>) {
        Call(callable, stop);
        return absl::OkStatus();
      } else {
        return Call(callable, stop);
      }
    };
  }

  absl::AnyInvocable<ResultOf<T>(const std::stop_token&)> call_;
};

// A braced list of `N` of them. `T` cannot be deduced from it.
template <typename T, std::size_t N>
using CallableList = std::type_identity_t<AnyCallable<T>>[N];

template <typename T, std::size_t N>
std::vector<AnyCallable<T>> ToVector(CallableList<T, N>& list) {
  return std::vector<AnyCallable<T>>(std::make_move_iterator(std::begin(list)),
                                     std::make_move_iterator(std::end(list)));
}

}  // namespace internal

// These two only explain, at compile time, why the callables are no tasks.
template <typename Pool, typename F>
  requires(!internal::Runnable<F>)
std::vector<Future<void>> InvokeAll(Pool& /*pool*/, const std::vector<F>& /*callables*/,
                                    const auto&... /*limits*/) {
  internal::ExplainTask<F>();
  return {};
}
template <typename Pool, typename F>
  requires(!internal::Runnable<F>)
absl::Status InvokeAny(Pool& /*pool*/, const std::vector<F>& /*callables*/,
                       const auto&... /*limits*/) {
  internal::ExplainTask<F>();
  return {};
}

// Returns a complete future for each callable, in order. Those unfinished at `timeout`, or when
// `stop` is requested, are cancelled.
template <typename Pool, internal::Runnable F>
std::vector<FutureOf<F>> InvokeAll(Pool& pool, std::vector<F> callables,
                                   Duration timeout = kForever, const std::stop_token& stop = {}) {
  const Deadline deadline = After(timeout);
  std::vector<FutureOf<F>> futures;
  futures.reserve(callables.size());
  {
    const absl::Cleanup cancel_the_rest = [&futures] { internal::CancelAll(futures); };
    for (F& callable : callables) {
      const bool in_time = Clock::now() < deadline && !stop.stop_requested();
      futures.push_back(in_time ? pool.Submit(std::move(callable))
                                : internal::NeverSubmitted(std::move(callable)));
    }
    for (const FutureOf<F>& future : futures) {
      if (!future.WaitOrStop(stop, deadline - Clock::now())) break;
    }
  }
  for (const FutureOf<F>& future : futures) future.Wait();
  return futures;
}

// Returns the first OK result and cancels the other tasks. If all fail, returns or rethrows the
// last failure; at `timeout`, returns DEADLINE_EXCEEDED; when `stop` is requested, CANCELLED.
template <typename Pool, internal::Runnable F>
typename FutureOf<F>::Result InvokeAny(Pool& pool, std::vector<F> callables,
                                       Duration timeout = kForever,
                                       const std::stop_token& stop = {}) {
  if (callables.empty()) return absl::InvalidArgumentError("InvokeAny needs at least one task");
  const Deadline deadline = After(timeout);
  std::vector<FutureOf<F>> futures;
  const absl::Cleanup cancel_the_rest = [&futures] { internal::CancelAll(futures); };
  CompletionQueue<internal::ValueOf<F>> completed;
  auto unsubmitted = callables.begin();
  for (std::size_t left = callables.size();; --left) {
    std::optional<FutureOf<F>> next;
    // One is submitted only while no result is there to look at.
    while (!next && unsubmitted != callables.end() && Clock::now() < deadline &&
           !stop.stop_requested()) {
      completed.Add(futures.emplace_back(pool.Submit(std::move(*unsubmitted++))));
      next = completed.Next(Duration());
    }
    if (!next) next = completed.NextOrStop(stop, deadline - Clock::now());
    if (!next && stop.stop_requested()) return absl::CancelledError("the wait was stopped");
    if (!next) return absl::DeadlineExceededError("no task succeeded in time");
    const internal::FailurePtr& failure = internal::FutureAccess::State(*next).failure();
    if (!failure || left == 1) return next->Take();
    failure->MarkRead();
  }
}

// The same for a braced list of lambdas. Name their value's type, unless it is void:
//
//   auto futures = InvokeAll<int>(pool, {[] { return 1; }, [&] { return Count(); }});
template <typename T, typename Pool, std::size_t N>
std::vector<Future<T>> InvokeAll(Pool& pool, internal::CallableList<T, N>&& callables,
                                 Duration timeout = kForever, const std::stop_token& stop = {}) {
  return InvokeAll(pool, internal::ToVector<T, N>(callables), timeout, stop);
}

template <typename T, typename Pool, std::size_t N>
typename Future<T>::Result InvokeAny(Pool& pool, internal::CallableList<T, N>&& callables,
                                     Duration timeout = kForever,
                                     const std::stop_token& stop = {}) {
  return InvokeAny(pool, internal::ToVector<T, N>(callables), timeout, stop);
}

template <typename Pool, std::size_t N>
std::vector<Future<void>> InvokeAll(Pool& pool, internal::AnyCallable<void> (&&callables)[N],
                                    Duration timeout = kForever, const std::stop_token& stop = {}) {
  return InvokeAll<void>(pool, std::move(callables), timeout, stop);
}

template <typename Pool, std::size_t N>
absl::Status InvokeAny(Pool& pool, internal::AnyCallable<void> (&&callables)[N],
                       Duration timeout = kForever, const std::stop_token& stop = {}) {
  return InvokeAny<void>(pool, std::move(callables), timeout, stop);
}

}  // namespace threadmill
