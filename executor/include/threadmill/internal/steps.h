// The kinds of step that a stage can run. Each says whether it `Applies` to an input that is done,
// and is then called with that input and, on an executor, perhaps a stop token. `Explain` is the
// compile-time error for a callable that cannot be called so.
#pragma once

#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/internal/catch.h"
#include "threadmill/internal/closure.h"
#include "threadmill/internal/task_shape.h"
#include "threadmill/internal/value_state.h"

namespace threadmill::internal {

template <typename T, typename F>
struct ValueStep {
  static void Explain() {
    static_assert(kAlwaysFalse<F>,
                  "Then expects a callable that takes the future's value, by value or by const "
                  "reference, or nothing for a Future<void>. On an executor it may also take a "
                  "std::stop_token, last.");
  }

  bool Applies(ValueState<T>& input) { return !input.Claim(); }

  auto operator()(ValueState<T>* /*input*/, const auto&... stop)
    requires std::is_void_v<T> && std::is_invocable_v<F&, decltype(stop)...>
  {
    return CallOnce(callable, stop...);
  }

  auto operator()(ValueState<T>* input, const auto&... stop)
    requires(!std::is_void_v<T>) && std::is_invocable_v<F&, Stored<T>, decltype(stop)...>
  {
    return CallOnce(callable, input->Extract(), stop...);
  }

  F callable;
};

template <typename T, typename F>
struct StatusStep {
  static void Explain() {
    static_assert(kAlwaysFalse<F>,
                  "Recover expects a callable that takes a const absl::Status&. On an executor it "
                  "may also take a std::stop_token, last.");
  }

  bool Applies(ValueState<T>& input) {
    failure = input.failure();
    return failure && !failure->thrown;
  }

  auto operator()(ValueState<T>* /*input*/, const auto&... stop)
    requires std::is_invocable_v<F&, const absl::Status&, decltype(stop)...>
  {
    return CallOnce(callable, failure->status, stop...);
  }

  F callable;
  FailurePtr failure = {};
};

template <typename T, typename E, typename F>
struct ExceptionStep {
  static void Explain() {
    static_assert(kAlwaysFalse<F>,
                  "Catch<E> expects a callable that takes a const E&, where E is std::exception by "
                  "default. On an executor it may also take a std::stop_token, last.");
  }

  bool Applies(ValueState<T>& input) {
    const FailurePtr& failure = input.failure();
    return failure && failure->thrown && CatchAs<E>(failure->thrown, [](const E&) {});
  }

  auto operator()(ValueState<T>* input, const auto&... stop)
    requires std::is_invocable_v<F&, const E&, decltype(stop)...>
  {
    using Result = std::decay_t<std::invoke_result_t<F&, const E&, decltype(stop)...>>;
    const FailurePtr& failure = input->failure();
    failure->MarkRead();
    std::optional<Stored<Result>> result;
    CatchAs<E>(failure->thrown, [&](const E& error) {
      // `failure` keeps `error` alive.
      auto call = [failure, &error, kept = std::move(callable)](const auto&... token) mutable {
        return std::invoke(kept, error, token...);
      };
      result.emplace(CallForValue([&] { return CallOnce(call, stop...); }));
    });
    if constexpr (!std::is_void_v<Result>) return *std::move(result);
  }

  F callable;
};

template <typename T, typename F>
struct OutcomeStep {
  static void Explain() {
    static_assert(kAlwaysFalse<F>,
                  "Handle expects a callable that takes the Future, by value or by const "
                  "reference. On an executor it may also take a std::stop_token, last.");
  }

  bool Applies(ValueState<T>& /*input*/) { return true; }

  auto operator()(ValueState<T>* input, const auto&... stop)
    requires std::is_invocable_v<F&, Future<T>, decltype(stop)...>
  {
    return CallOnce(callable, Future<T>(Ref(*input)), stop...);
  }

  F callable;
};

// A submitted task, which has no input. It gets a stop token if it can take one.
template <typename F>
struct SubmittedStep {
  bool Applies(ValueState<void>& /*input*/) { return true; }

  auto operator()(ValueState<void>* /*input*/, const auto&... stop)
    requires(sizeof...(stop) == (TakesStopToken<F> ? 1 : 0))
  {
    return CallOnce(callable, stop...);
  }

  F callable;
};

// What a step returns, or `NotCallable`.
struct NotCallable {};

template <typename T, typename Step, bool kOnExecutor>
auto* StepResultPointer() {
  if constexpr (std::is_invocable_v<Step&, ValueState<T>*>) {
    return static_cast<std::invoke_result_t<Step&, ValueState<T>*>*>(nullptr);
  } else if constexpr (kOnExecutor && std::is_invocable_v<Step&, ValueState<T>*, std::stop_token>) {
    return static_cast<std::invoke_result_t<Step&, ValueState<T>*, std::stop_token>*>(nullptr);
  } else {
    return static_cast<NotCallable*>(nullptr);
  }
}

template <typename T, typename Step, bool kOnExecutor>
using StepResult = std::remove_pointer_t<decltype(StepResultPointer<T, Step, kOnExecutor>())>;

// Whether a step that returns an `R` can give the outcome of a `Future<T>`.
template <typename R, typename T, typename Value = typename Flatten<R>::Type>
inline constexpr bool kCanReplace =
    std::is_convertible_v<Stored<Value>, Stored<T>> ||
    std::is_same_v<typename Unwrap<R>::Type, T> || (std::is_void_v<Value> && !std::is_void_v<R>);

}  // namespace threadmill::internal
