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
#include "threadmill/internal/await_guard.h"
#include "threadmill/internal/promised_call.h"
#include "threadmill/internal/stage.h"
#include "threadmill/internal/steps.h"
#include "threadmill/internal/task_stage.h"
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
// An exception that nobody has read when the last future with it is destroyed goes to the
// `on_uncaught_exception` hook of the pool that threw it. With no such pool, or one that has
// terminated, it goes to standard error.
//
//   Future<int> answer = pool.Submit([] { return 42; });
//   if (!answer.WaitFor(1s)) answer.Cancel();
//   absl::StatusOr<int> value = answer.Get();
template <typename T>
class [[nodiscard]] Future {
 public:
  using Value = T;
  using Result = internal::ResultOf<T>;
  using State = internal::ValueState<T>;

  // To be assigned later. Until then it is complete, as FAILED_PRECONDITION. So is one that has
  // been moved from.
  Future() = default;
  explicit Future(internal::Ref<State>&& state) : state_(std::move(state)) {}
  Future(const Future&) = default;
  Future(Future&&) noexcept = default;
  Future& operator=(const Future&) = default;
  Future& operator=(Future&&) noexcept = default;
  ~Future() {
    if (internal::kRampOutlivesFrame && state_) state_->NoteUse();
  }

  // Says that a future is dropped on purpose: `pool.Submit(Log).Detach()`. The work goes on.
  void Detach() const {}

  // Waits, then returns the result or rethrows what the task threw. It may be repeated, except
  // that for a `T` that is not `kIsCopyable` it is `Take`.
  //
  // A pool's thread that waits with no time limit, here or below, runs the tasks that the future
  // needs if they are queued in its own pool. So tasks may wait for the tasks that they submit.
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
  // it is. A task that waits should pass its own token, or it holds up `ShutdownNow`. A stop
  // does not cut short a queued task that the waiting thread has begun to run.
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
    constexpr bool kIsValid = std::is_invocable_v<F&, Future&>;
    static_assert(kIsValid, "OnComplete expects a callable that takes the Future.");
    if constexpr (kIsValid) {
      state().AddCallback(
          [self = *this, callback = std::move(callback)]() mutable { return callback(self); });
    }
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
  // refused or dropped, the stage fails with the reason. In a full pool whose policy is `kBlock`,
  // the stage waits for room, and blocks no pool's thread. The library's own executors may be
  // destroyed at any time. One that you wrote must outlive the stage.

  // On success, calls `callable(value)`, or `callable()` for void. The value is copied if something
  // else can still see it. A move-only one is taken, as by `Take`.
  template <typename F>
  auto Then(F&& callable, internal::AwaitGuard<F> = {}) const& {
    return Map(*this, OnValue<F>{std::forward<F>(callable)});
  }
  template <typename F>
  auto Then(F&& callable, internal::AwaitGuard<F> = {}) && {
    return Map(std::move(*this), OnValue<F>{std::forward<F>(callable)});
  }
  template <typename F>
  auto Then(Executor& executor, F&& callable, internal::AwaitGuard<F> = {}) const& {
    return Map(*this, OnValue<F>{std::forward<F>(callable)}, executor);
  }
  template <typename F>
  auto Then(Executor& executor, F&& callable, internal::AwaitGuard<F> = {}) && {
    return Map(std::move(*this), OnValue<F>{std::forward<F>(callable)}, executor);
  }

  // On an error status, calls `callable(status)` for a result to take its place.
  template <typename F>
  Future Recover(F&& callable, internal::AwaitGuard<F> = {}) const {
    return Replace(*this, OnStatus<F>{std::forward<F>(callable)});
  }
  template <typename F>
  Future Recover(Executor& executor, F&& callable, internal::AwaitGuard<F> = {}) const {
    return Replace(*this, OnStatus<F>{std::forward<F>(callable)}, executor);
  }

  // On an exception of type `E`, calls `callable(exception)` for a result to take its place.
  template <typename E = std::exception, typename F>
  Future Catch(F&& callable, internal::AwaitGuard<F> = {}) const {
    return Replace(*this, OnException<E, F>{std::forward<F>(callable)});
  }
  template <typename E = std::exception, typename F>
  Future Catch(Executor& executor, F&& callable, internal::AwaitGuard<F> = {}) const {
    return Replace(*this, OnException<E, F>{std::forward<F>(callable)}, executor);
  }

  // On any outcome, calls `callable(future)` with this future, complete.
  template <typename F>
  auto Handle(F&& callable, internal::AwaitGuard<F> = {}) const {
    return Map(*this, OnOutcome<F>{std::forward<F>(callable)});
  }
  template <typename F>
  auto Handle(Executor& executor, F&& callable, internal::AwaitGuard<F> = {}) const {
    return Map(*this, OnOutcome<F>{std::forward<F>(callable)}, executor);
  }

  friend bool operator==(const Future& a, const Future& b) { return &a.state() == &b.state(); }
  friend std::strong_ordering operator<=>(const Future& a, const Future& b) {
    return std::compare_three_way()(&a.state(), &b.state());
  }

 private:
  friend struct internal::FutureAccess;

  template <typename F>
  using OnValue = internal::ValueStep<T, std::decay_t<F>>;
  template <typename F>
  using OnStatus = internal::StatusStep<T, std::decay_t<F>>;
  template <typename E, typename F>
  using OnException = internal::ExceptionStep<T, E, std::decay_t<F>>;
  template <typename F>
  using OnOutcome = internal::OutcomeStep<T, std::decay_t<F>>;

  State& state() const {
    if (state_) [[likely]] {
      state_->NoteUse();
      return static_cast<State&>(*state_);
    }
    return NoTask();
  }

  [[gnu::noinline]] static State& NoTask() {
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

  // In these three, `executor` is one or none.
  template <typename Out, typename Step>
  static Future<Out> AddStage(Future input, Step step, auto&... executor) {
    if constexpr (sizeof...(executor) == 0) {
      return internal::InlineStage<T, Out, Step>::Make(std::move(input), std::move(step));
    } else {
      return internal::TaskStage<T, Out, Step>::Make(std::move(input), std::move(step),
                                                     internal::SinkOf(executor...));
    }
  }

  template <typename Step>
  static auto Map(Future input, Step step, auto&... executor) {
    using Returned = internal::StepResult<T, Step, sizeof...(executor) != 0>;
    if constexpr (std::is_same_v<Returned, internal::NotCallable>) {
      Step::Explain();
      return input;
    } else {
      using Out = typename internal::Flatten<Returned>::Type;
      return AddStage<Out>(std::move(input), std::move(step), executor...);
    }
  }

  template <typename Step>
  static Future Replace(Future input, Step step, auto&... executor) {
    using Returned = internal::StepResult<T, Step, sizeof...(executor) != 0>;
    if constexpr (std::is_same_v<Returned, internal::NotCallable>) {
      Step::Explain();
    } else if constexpr (!internal::kCanReplace<Returned, T>) {
      static_assert(internal::kAlwaysFalse<Step>,
                    "Recover and Catch expect a callable that returns a value of the future's "
                    "type, a Status, or a StatusOr or Future of that type.");
    } else {
      return AddStage<T>(std::move(input), std::move(step), executor...);
    }
    return input;
  }

  internal::Ref<internal::FutureState> state_;  // Not a `State`, so that `T` may be incomplete.
};

// The future for a callable. A returned `Status`, `StatusOr` or `Future` is not wrapped again.
template <typename F>
using FutureOf = Future<internal::ValueOf<F>>;

}  // namespace threadmill

template <typename T>
struct std::hash<threadmill::Future<T>> {
  std::size_t operator()(const threadmill::Future<T>& future) const {
    return std::hash<const void*>()(&threadmill::internal::FutureAccess::State(future));
  }
};
