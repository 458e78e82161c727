// The callable that ties a task to a future.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/internal/catch.h"
#include "threadmill/internal/task_sink.h"
#include "threadmill/internal/value_state.h"
#include "threadmill/task.h"

namespace threadmill::internal {

template <typename F>
using ReturnOf = std::decay_t<decltype(Call(std::declval<F&>(), std::stop_token()))>;
template <typename F>
using ValueOf = typename Flatten<ReturnOf<F>>::Type;

// The state of a future whose producer is a task.
template <typename T>
class TaskState final : public ValueState<T> {
 public:
  // Records what the executor answered. Only before the future is handed out. A refusal replaces
  // the CANCELLED of a task that the executor merely destroyed.
  void Locate(absl::StatusOr<TaskLocation> location) {
    if (location.ok()) {
      location_ = *std::move(location);
    } else if (this->done() && this->cancelled()) {
      this->Overrule(Dropped(location.status()));
    }
  }
  TaskLocation location() const override { return location_; }

  // Ends the task: with `reason`, or if that is OK, with `run_failure`.
  static void End(Ref<TaskState> state, const absl::Status& reason) {
    ListenerList ready;
    FailurePtr failure = reason.ok() ? std::move(state->run_failure) : Dropped(reason);
    // The reference goes first, so that a next stage which alone can see the value may move it.
    TaskState& ended = *state.Leak();
    if (!ended.PublishAndRelease(std::move(failure), ready, [] {})) ended.Release();
    if (!ready.empty()) NotifyAll(ready);
  }

  FailurePtr run_failure;

 private:
  // The queue slot is free by the time anyone sees the outcome.
  Listener* OnCancel(StateList& /*unwanted*/) override {
    if (const auto holder = location_.holder.lock()) holder->Remove(location_.ticket);
    return nullptr;
  }

  TaskLocation location_;
};

// Calls `callable` with a token that both the pool and the future's `Cancel` can stop.
template <typename F>
decltype(auto) CallCancellably(F& callable, FutureState& future, const std::stop_token& pool_stop) {
  if constexpr (TakesStopToken<F>) {
    std::stop_source stop = future.stop_source();
    const std::stop_callback link(pool_stop, [&stop] { stop.request_stop(); });
    return callable(stop.get_token());
  } else {
    return callable();
  }
}

// Destroys a wrapped callable. If that is a task that has not ended, it learns why: an OK `reason`
// means that it ran.
template <typename F>
void EndWrapped(std::optional<F>& callable, const absl::Status& reason) {
  if constexpr (std::is_same_v<F, Task>) {
    if (callable && *callable) reason.ok() ? callable->Finish() : callable->Drop(reason);
  }
  callable.reset();
}

template <typename F>
class PromisedCall {
 public:
  using Value = ValueOf<F>;

  PromisedCall(F callable, Ref<TaskState<Value>> state)
      : callable_(std::move(callable)), state_(std::move(state)) {}

  void operator()(const std::stop_token& stop) {
    if (!state_->decided()) StoreOutcome(stop);
    callable_.reset();  // Whoever sees the result may count on the captures being gone.
  }

  void OnDone() { TaskState<Value>::End(std::move(state_), absl::OkStatus()); }

  void OnDropped(const absl::Status& reason) {
    EndWrapped(callable_, reason);
    TaskState<Value>::End(std::move(state_), reason);
  }

 private:
  void StoreOutcome(const std::stop_token& stop) {
    std::exception_ptr thrown = Catch([&] {
      state_->run_failure = state_->Store(CallForValue(
          [&]() -> decltype(auto) { return CallCancellably(*callable_, *state_, stop); }));
    });
    if (thrown) state_->run_failure = Thrown(std::move(thrown));
  }

  std::optional<F> callable_;
  Ref<TaskState<Value>> state_;
};

}  // namespace threadmill::internal
