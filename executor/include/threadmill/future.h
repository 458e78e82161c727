// The result of a task, now or later, and what to do next with it.
#pragma once

#include <compare>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/admission.h"
#include "threadmill/duration.h"
#include "threadmill/internal/promised_call.h"
#include "threadmill/internal/stage.h"
#include "threadmill/internal/steps.h"
#include "threadmill/internal/value_state.h"

namespace threadmill {

class Executor;

namespace internal {
std::shared_ptr<TaskSink> SinkOf(Executor& executor);
}

// A handle on a task's outcome. Every future completes: with the task's result, with its exception,
// or with the status that says why it never ran. Copies share the outcome, compare equal, and may
// be used from any thread and outlive the pool. Destroying one neither waits nor cancels.
//
//   Future<int> answer = pool.Submit([] { return 42; });
//   if (!answer.WaitFor(1s)) answer.Cancel();
//   absl::StatusOr<int> value = answer.Get();
template <typename T>
class Future {
 public:
  using Value = T;
  using Result = internal::ResultOf<T>;
  using State = internal::ValueState<T>;

  // To be assigned later. Until then it is complete, as FAILED_PRECONDITION. So is one that has
  // been moved from.
  Future() = default;
  explicit Future(internal::Ref<State>&& state) : state_(std::move(state)) {}

  // Waits, then returns the result or rethrows what the task threw. It may be repeated, except
  // that for a `T` that is not `kIsCopyable` it is `Take`.
  Result Get() const {
    if constexpr (internal::kCopyable<T>) {
      Wait();
      const internal::FailurePtr& failure = state().failure();
      return failure ? Result(StatusOrThrow(*failure)) : Success(state().value());
    } else {
      return Take();
    }
  }

  // Like `Get`, but moves the result out, leaving FAILED_PRECONDITION for later calls.
  // No other thread may be reading the result.
  Result Take() const {
    Wait();
    const internal::FailurePtr& failure = state().MarkTaken();
    return failure ? Result(StatusOrThrow(*failure)) : Success(std::move(state().value()));
  }

  void Wait() const { WaitUntil(kNever); }
  // These return false if the time ran out first.
  bool WaitFor(Duration timeout) const { return WaitUntil(After(timeout)); }
  bool WaitUntil(Deadline deadline) const { return state().WaitUntil(deadline, {}); }

  // These two give up, with false or CANCELLED, when `stop` is requested, and leave the future as
  // it is. A task that waits should pass its own token, or it holds up `ShutdownNow`.
  bool WaitOrStop(const std::stop_token& stop, Duration timeout = kForever) const {
    return state().WaitUntil(After(timeout), stop);
  }
  Result GetOrStop(const std::stop_token& stop) const {
    if (!WaitOrStop(stop)) return absl::CancelledError("the wait was stopped");
    return Get();
  }

  bool IsDone() const { return state().done(); }
  bool IsCancelled() const { return IsDone() && state().cancelled(); }

  // Completes the future as CANCELLED, unless its outcome is already decided, and says whether it
  // did. A queued task leaves the queue. A running one is asked to stop but not waited for, so what
  // it refers to must stay alive. The futures that this one waits for are cancelled too, unless
  // another stage, `WhenAll` or the like still waits for them.
  bool Cancel() const { return state().Cancel(); }

  // Names the task in its executor, for `Remove` and `QueueSnapshot`.
  Ticket ticket() const { return state().location().ticket; }
  // How long a scheduled task has to wait for its next run. Otherwise zero.
  Duration GetDelay() const {
    const internal::TaskLocation location = state().location();
    const auto holder = location.holder.lock();
    return holder ? holder->TimeUntilDue(location.ticket) : Duration();
  }

  // Calls `callback(future)` on the thread that completes the future, or here if it is complete.
  // On a pool thread it runs while that thread counts as idle, so it finds room in the same pool.
  // What it throws is reported on standard error.
  template <typename F>
  void OnComplete(F callback) const {
    state().AddCallback(
        [self = *this, callback = std::move(callback)]() mutable { callback(self); });
  }

  // Each of the methods below adds a *stage*, and returns its future.
  //
  //   pool.Submit(Download).Then(pool, Parse).Recover([](const absl::Status&) { return Page(); });
  //
  // A stage's callable may return a value, nothing, a `Status`, a `StatusOr` or a `Future`, or may
  // throw. An outcome that the stage is not for passes through it.
  //
  // With no executor, the callable runs where `OnComplete` would, so it should be brief. With one,
  // it runs as a task, and may take a `std::stop_token` as its last parameter; if the task is
  // refused or dropped, the stage fails with the reason. The library's own executors may be
  // destroyed at any time. One that you wrote must outlive the stage.

  // On success, calls `callable(value)`, or `callable()` for void. The value is copied if something
  // else can still see it. A move-only one is taken, as by `Take`.
  template <typename F>
  auto Then(F callable) const& {
    return Future(*this).Then(std::move(callable));
  }
  template <typename F>
  auto Then(F callable) && {
    return Map(std::move(*this), internal::ValueStep<T, F>{{}, std::move(callable)});
  }
  template <typename F>
  auto Then(Executor& executor, F callable) const& {
    return Future(*this).Then(executor, std::move(callable));
  }
  template <typename F>
  auto Then(Executor& executor, F callable) && {
    return Map(std::move(*this), On(executor, internal::ValueStep<T, F>{{}, std::move(callable)}));
  }

  // On an error status, calls `callable(status)` for a result to take its place.
  template <typename F>
  Future Recover(F callable) const {
    return Replace(internal::StatusStep<T, F>{{}, std::move(callable)});
  }
  template <typename F>
  Future Recover(Executor& executor, F callable) const {
    return Replace(On(executor, internal::StatusStep<T, F>{{}, std::move(callable)}));
  }

  // On an exception of type `E`, calls `callable(exception)` for a result to take its place.
  template <typename E = std::exception, typename F>
  Future Catch(F callable) const {
    return Replace(internal::ExceptionStep<T, E, F>{{}, std::move(callable)});
  }
  template <typename E = std::exception, typename F>
  Future Catch(Executor& executor, F callable) const {
    return Replace(On(executor, internal::ExceptionStep<T, E, F>{{}, std::move(callable)}));
  }

  // On any outcome, calls `callable(future)` with this future, complete.
  template <typename F>
  auto Handle(F callable) const {
    return Map(*this, internal::OutcomeStep<T, F>{{}, std::move(callable)});
  }
  template <typename F>
  auto Handle(Executor& executor, F callable) const {
    return Map(*this, On(executor, internal::OutcomeStep<T, F>{{}, std::move(callable)}));
  }

  friend bool operator==(const Future& a, const Future& b) { return &a.state() == &b.state(); }
  friend std::strong_ordering operator<=>(const Future& a, const Future& b) {
    return std::compare_three_way()(&a.state(), &b.state());
  }

 private:
  friend struct internal::FutureAccess;

  State& state() const {
    if (state_) return static_cast<State&>(*state_);
    static State* const kNoTask = [] {
      auto* const made = new State();
      made->Complete(internal::Dropped(absl::FailedPreconditionError("the future has no task")));
      return made;
    }();
    return *kNoTask;
  }

  template <typename V>
  static Result Success(V&& value) {
    if constexpr (std::is_void_v<T>) {
      return absl::OkStatus();
    } else {
      return Result(absl::in_place, std::forward<V>(value));
    }
  }

  template <typename Step>
  static internal::ExecutorStep<T, Step> On(Executor& executor, Step step) {
    return {internal::SinkOf(executor), std::move(step)};
  }

  template <typename Step>
  static auto Map(Future input, Step step) {
    using Out = typename internal::Flatten<std::invoke_result_t<Step&, State&>>::Type;
    return internal::Stage<T, Out, Step>::Make(std::move(input), std::move(step));
  }

  template <typename Step>
  Future Replace(Step step) const {
    static_assert(std::is_void_v<T> || !std::is_void_v<std::invoke_result_t<Step&, State&>>,
                  "the callable must return a value or a status");
    return internal::Stage<T, T, Step>::Make(*this, std::move(step));
  }

  internal::Ref<internal::FutureState> state_;  // Not a `State`, so that `T` may be incomplete.
};

// The future for a callable. A returned `Status` or `StatusOr` is not wrapped a second time.
template <typename F>
using FutureOf = Future<internal::ValueOf<F>>;

}  // namespace threadmill

template <typename T>
struct std::hash<threadmill::Future<T>> {
  std::size_t operator()(const threadmill::Future<T>& future) const {
    return std::hash<const void*>()(&threadmill::internal::FutureAccess::State(future));
  }
};
