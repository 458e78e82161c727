// The result of a task, now or later.
#pragma once

#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/internal/future_state.h"

namespace threadmill {

// A handle on a task's outcome. Every future completes: with the task's result, with its exception,
// or with the status that says why it never ran. Copies share the outcome, and may be used from any
// thread and outlive the pool. Destroying one neither waits nor cancels.
//
//   Future<int> answer = pool.Submit([] { return 42; });
//   if (!answer.WaitFor(1s)) answer.Cancel();
//   absl::StatusOr<int> value = answer.Get();
template <typename T>
class Future {
 public:
  using Result = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;
  using State = internal::ResultState<Result>;

  // To be assigned later. Until then it is complete, as FAILED_PRECONDITION. So is one that has
  // been moved from.
  Future() = default;
  explicit Future(std::shared_ptr<State> state) : state_(std::move(state)) {}

  // Waits, then returns the result or rethrows what the task threw. It may be repeated, except
  // that for a move-only `T` it is `Take`. For a container of move-only values, which claims to be
  // copyable, call `Take` yourself.
  Result Get() const {
    if constexpr (std::is_void_v<T> || std::is_copy_constructible_v<T>) {
      return AwaitRun() ? *state().result : Result(state().verdict());
    } else {
      return Take();
    }
  }

  // Like `Get`, but moves the result out, leaving FAILED_PRECONDITION for later calls.
  // No other thread may be reading the result.
  Result Take() const {
    if (!AwaitRun()) return state().verdict();
    Result result = std::move(*state().result);
    state().result.emplace(absl::FailedPreconditionError("the result was already taken"));
    return result;
  }

  void Wait() const { state().WaitUntil(kNever); }
  // These return false if the time ran out first.
  bool WaitFor(Duration timeout) const { return state().WaitUntil(After(timeout)); }
  bool WaitUntil(Deadline deadline) const { return state().WaitUntil(deadline); }

  bool IsDone() const { return state().done(); }
  bool IsCancelled() const { return IsDone() && absl::IsCancelled(state().verdict()); }

  // Completes the future as CANCELLED, unless its outcome is already decided, and says whether it
  // did. A queued task leaves the queue. A running one is asked to stop but not waited for, so what
  // it refers to must stay alive.
  bool Cancel() const { return state().Cancel(); }

  // Calls `callback(future)` on the thread that completes the future, or here if it is complete.
  // On a pool thread it runs while that thread counts as idle, so it finds room in the same pool.
  // What it throws is reported on standard error.
  template <typename F>
  void OnComplete(F callback) const {
    state().AddCallback(
        [self = *this, callback = std::move(callback)]() mutable { callback(self); });
  }

 private:
  State& state() const {
    if (state_) return *state_;
    static State* const kNoTask = [] {
      auto* const made = new State(/*stoppable=*/false);
      made->Complete(absl::FailedPreconditionError("the future has no task"));
      return made;
    }();
    return *kNoTask;
  }

  // Returns whether the task ran and left a result.
  bool AwaitRun() const {
    Wait();
    if (!state().verdict().ok()) return false;
    if (state().thrown) std::rethrow_exception(state().thrown);
    return true;
  }

  std::shared_ptr<State> state_;
};

namespace internal {

template <typename R>
struct Unwrap {
  using Type = R;
};
template <typename T>
struct Unwrap<absl::StatusOr<T>> {
  using Type = T;
};
template <>
struct Unwrap<absl::Status> {
  using Type = void;
};

template <typename F>
using ReturnOf = std::decay_t<decltype(Call(std::declval<F&>(), std::stop_token()))>;

}  // namespace internal

// The future for a callable. A returned `Status` or `StatusOr` is not wrapped a second time.
template <typename F>
using FutureOf = Future<typename internal::Unwrap<internal::ReturnOf<F>>::Type>;

}  // namespace threadmill
