// The callable that ties a task to a future.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/future.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// Calls `callable` with a token that both the pool and the future's `Cancel` can stop.
template <typename F>
decltype(auto) CallCancellably(F& callable, FutureState& future, const std::stop_token& pool_stop) {
  if constexpr (TakesStopToken<F>) {
    const std::stop_callback link(pool_stop, [&future] { future.stop_source().request_stop(); });
    return callable(future.stop_source().get_token());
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
  using State = typename FutureOf<F>::State;

  PromisedCall(F callable, std::shared_ptr<State> state)
      : callable_(std::move(callable)), state_(std::move(state)) {}

  void operator()(const std::stop_token& stop) {
    if (!state_->decided()) StoreOutcome(stop);
    callable_.reset();  // Whoever sees the result may count on the captures being gone.
  }

  void OnDone() { state_->Complete(absl::OkStatus()); }

  void OnDropped(const absl::Status& reason) {
    EndWrapped(callable_, reason);
    state_->Complete(reason);
  }

 private:
  void StoreOutcome(const std::stop_token& stop) {
    try {
      if constexpr (std::is_void_v<ReturnOf<F>>) {
        CallCancellably(*callable_, *state_, stop);
        state_->result.emplace();
      } else {
        state_->result.emplace(CallCancellably(*callable_, *state_, stop));
      }
    } catch (...) {
      state_->thrown = std::current_exception();
    }
  }

  std::optional<F> callable_;
  std::shared_ptr<State> state_;
};

// Gives `submit(task, state)` a task that runs `callable`, and returns that task's future.
template <typename F, typename Submit>
FutureOf<F> Promise(F callable, Submit submit) {
  auto state = std::make_shared<typename FutureOf<F>::State>(TakesStopToken<F>);
  if (IsNull(callable)) {
    state->Complete(absl::InvalidArgumentError("the task is empty"));
  } else {
    submit(Task(PromisedCall<F>(std::move(callable), state)), *state);
  }
  return FutureOf<F>(std::move(state));
}

}  // namespace threadmill::internal
