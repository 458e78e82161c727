// The part of a future's state that depends on the type of its value.
#pragma once

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/internal/failure.h"
#include "threadmill/internal/future_state.h"

namespace threadmill {
template <typename T>
class Future;
}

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

// A vector claims to be copyable whatever it holds, so this looks inside.
template <typename T>
inline constexpr bool kCopyable = std::is_copy_constructible_v<Stored<T>>;
template <typename T>
inline constexpr bool kCopyable<std::vector<T>> = kCopyable<T>;
template <typename... T>
inline constexpr bool kCopyable<std::tuple<T...>> = (kCopyable<T> && ...);

template <typename T>
class ValueState : public FutureState {
 public:
  using FutureState::FutureState;

  // If nobody kept the future, the value dies on the pool's thread.
  ~ValueState() override {
    if (!std::is_trivially_destructible_v<Stored<T>>) NoteSlowCode();
  }

  // For the producer, before `Publish`. `result` is a value, a `StatusOr` or, for void, a `Status`.
  template <typename R>
  FailurePtr Store(R&& result) {
    using Type = std::decay_t<R>;
    if constexpr (std::is_same_v<Type, Stored<T>> ||
                  std::is_same_v<typename Unwrap<Type>::Type, Type>) {
      static_assert(std::is_convertible_v<R, Stored<T>>, "the result must fit the future's type");
      value_.emplace(std::forward<R>(result));
      return nullptr;
    } else if constexpr (std::is_same_v<Type, absl::Status>) {
      static_assert(std::is_void_v<T>, "a future with a value needs a StatusOr, not a Status");
      return result.ok() ? Store(std::monostate()) : Returned(result);
    } else {
      return result.ok() ? Store(*std::forward<R>(result)) : Returned(result.status());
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
  static Ref<ValueState<T>> Release(Future<T> future) {
    return future.state_ ? std::move(future.state_) : Ref(future.state());
  }
};

}  // namespace threadmill::internal
