// The part of a future's state that depends on the type of its value.
#pragma once

#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/copyable.h"
#include "threadmill/internal/closure.h"
#include "threadmill/internal/failure.h"
#include "threadmill/internal/future_state.h"

namespace threadmill::internal {

// What stands for `T` where there must be an object.
template <typename T>
using Stored = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <typename T>
using ResultOf = std::conditional_t<std::is_void_v<T>, absl::Status, absl::StatusOr<T>>;

// The reverse of `ResultOf`. Any other type is its own value.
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

// The value that a callable's result `R` comes to in the end.
template <typename R>
struct Flatten : Unwrap<R> {};
template <typename T>
struct Flatten<Future<T>> : Flatten<T> {};

template <typename T>
inline constexpr bool kCopyable = kIsCopyable<Stored<T>>;

template <typename T>
class ValueState : public FutureState {
 public:
  using FutureState::FutureState;

  // If nobody kept the future, the value dies on the pool's thread.
  ~ValueState() override {
    if (!std::is_trivially_destructible_v<Stored<T>>) NoteSlowCode();
  }

  // For the producer, before `Publish`. `result` is a value, a `StatusOr` or a `Status`.
  template <typename R>
  FailurePtr Store(R&& result) {
    using Type = std::decay_t<R>;
    if constexpr (std::is_same_v<Type, absl::Status>) {
      return result.ok() ? Store(std::monostate()) : Returned(result);
    } else if constexpr (!std::is_same_v<Type, Stored<T>> && std::is_same_v<Type, std::monostate>) {
      return Returned(absl::InvalidArgumentError("OK was returned in place of a value"));
    } else if constexpr (!std::is_same_v<Type, T> &&
                         !std::is_same_v<typename Unwrap<Type>::Type, Type>) {
      return result.ok() ? Store(*std::forward<R>(result)) : Returned(result.status());
    } else {
      static_assert(std::is_convertible_v<R, Stored<T>>, "the result must fit the future's type");
      value_.emplace(std::forward<R>(result));
      return nullptr;
    }
  }

  // For a reader, once the state is done. If this returns null, `value` or `Extract` may follow.
  // A value that cannot be copied goes to the first reader alone.
  const FailurePtr& Claim() { return kCopyable<T> || failure() ? failure() : MarkTaken(); }

  Stored<T>& value() { return *value_; }

  // Copies the value, unless it cannot be copied or nobody else can see it.
  Stored<T> Extract() {
    if constexpr (kCopyable<T>) {
      if (!has_one_reference()) return *value_;
    }
    return std::move(*value_);
  }

 private:
  std::optional<Stored<T>> value_;
};

// Calls `callable`, and turns a void result into a value.
template <typename F>
decltype(auto) CallForValue(F&& callable) {
  if constexpr (std::is_void_v<decltype(callable())>) {
    callable();
    return std::monostate();
  } else {
    return callable();
  }
}

// The library's way into a `Future`.
struct FutureAccess {
  template <typename T>
  static ValueState<T>& State(const Future<T>& future) {
    return future.state();
  }
  template <typename T>
  static Ref<FutureState> Release(Future<T> future) {
    FutureState& state = future.state();
    return future.state_ ? std::move(future.state_) : Ref<FutureState>(state);
  }
};

template <typename T>
void KeepClosure(const Future<T>& future, const std::shared_ptr<void>& closure) {
  static_cast<FutureState&>(FutureAccess::State(future)).KeepClosure(closure);
}

}  // namespace threadmill::internal
