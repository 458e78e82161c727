// The kinds of step that a `Stage` can run. Each says whether it `Applies` to an input that is
// done, and is then called with that input and, on an executor, perhaps a stop token.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/internal/promised_call.h"
#include "threadmill/internal/task_sink.h"
#include "threadmill/internal/value_state.h"

namespace threadmill::internal {

// A lambda that returns a future may be a coroutine, whose frame goes on using the captures.
template <typename F, typename... Arguments>
auto CallStep(F& callable, Arguments&&... arguments) {
  if constexpr (kIsFuture<std::invoke_result_t<F&, Arguments...>> && !std::is_empty_v<F>) {
    const auto closure = std::make_shared<F>(std::move(callable));
    auto future = std::invoke(*closure, std::forward<Arguments>(arguments)...);
    FutureAccess::State(future).KeepClosure(closure);
    return future;
  } else {
    return std::invoke(callable, std::forward<Arguments>(arguments)...);
  }
}

template <typename Step>
bool HasNullCallable(const Step& step) {
  if constexpr (Step::kRunsInline) {
    return IsNull(step.callable);
  } else {
    return IsNull(step.step.callable);
  }
}

struct InlineStep {
  static constexpr bool kRunsInline = true;
};

template <typename T, typename F>
struct ValueStep : InlineStep {
  bool Applies(ValueState<T>& input) { return !input.Claim(); }

  auto operator()(ValueState<T>& /*input*/, const auto&... stop)
    requires std::is_void_v<T> && std::is_invocable_v<F&, decltype(stop)...>
  {
    return CallStep(callable, stop...);
  }

  auto operator()(ValueState<T>& input, const auto&... stop)
    requires(!std::is_void_v<T>) && std::is_invocable_v<F&, Stored<T>, decltype(stop)...>
  {
    return CallStep(callable, input.Extract(), stop...);
  }

  F callable;
};

template <typename T, typename F>
struct StatusStep : InlineStep {
  bool Applies(ValueState<T>& input) {
    failure = input.failure();
    return failure && !failure->thrown;
  }

  auto operator()(ValueState<T>& /*input*/, const auto&... stop)
    requires std::is_invocable_v<F&, const absl::Status&, decltype(stop)...>
  {
    return CallStep(callable, failure->status, stop...);
  }

  F callable;
  FailurePtr failure = {};
};

template <typename T, typename E, typename F>
struct ExceptionStep : InlineStep {
  bool Applies(ValueState<T>& input) {
    if (!input.failure() || !input.failure()->thrown) return false;
    try {
      std::rethrow_exception(input.failure()->thrown);
    } catch (const E&) {
      return true;
    } catch (...) {
      return false;
    }
  }

  auto operator()(ValueState<T>& input, const auto&... stop)
    requires std::is_invocable_v<F&, const E&, decltype(stop)...>
  {
    try {
      std::rethrow_exception(input.failure()->thrown);
    } catch (const E& error) {
      return CallStep(callable, error, stop...);
    }
  }

  F callable;
};

template <typename T, typename F>
struct OutcomeStep : InlineStep {
  bool Applies(ValueState<T>& /*input*/) { return true; }

  auto operator()(ValueState<T>& input, const auto&... stop)
    requires std::is_invocable_v<F&, Future<T>, decltype(stop)...>
  {
    return CallStep(callable, Future<T>(Ref(input)), stop...);
  }

  F callable;
};

// Runs another step as a task, and gives the stage that task's future to wait for.
template <typename T, typename Step>
struct ExecutorStep {
  static constexpr bool kRunsInline = false;

  bool Applies(ValueState<T>& input) { return step.Applies(input); }

  auto operator()(ValueState<T>& input) {
    return SubmitTo(sink, Bound{std::move(step), Ref(input)});
  }

  struct Bound {
    auto operator()(const std::stop_token& stop)
      requires(!std::is_invocable_v<Step&, ValueState<T>&>)
    {
      return step(*input, stop);
    }
    auto operator()()
      requires std::is_invocable_v<Step&, ValueState<T>&>
    {
      return step(*input);
    }

    Step step;
    Ref<ValueState<T>> input;
  };

  std::shared_ptr<TaskSink> sink;
  Step step;
};

}  // namespace threadmill::internal
