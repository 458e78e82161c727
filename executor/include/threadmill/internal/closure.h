// How the captures of a coroutine lambda outlive the call that starts it.
#pragma once

#include <functional>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>

namespace threadmill {
template <typename T>
class Future;
}

namespace threadmill::internal {

template <typename R>
inline constexpr bool kIsFuture = false;
template <typename T>
inline constexpr bool kIsFuture<Future<T>> = true;

// If a coroutine produces `future`, keeps `closure` until that coroutine's frame is destroyed.
template <typename T>
void KeepClosure(const Future<T>& future, const std::shared_ptr<void>& closure);

// Calls `callable` once. A callable that returns a future may be a coroutine, whose frame only
// refers to the captures and to reference parameters. So that callable and its arguments are first
// moved to where they last as long as the frame.
template <typename F, typename... Arguments>
auto CallOnce(F& callable, Arguments&&... arguments) {
  if constexpr (kIsFuture<std::invoke_result_t<F&, Arguments...>> &&
                (!std::is_empty_v<F> || sizeof...(Arguments) > 0)) {
    const auto closure = std::make_shared<std::tuple<F, std::decay_t<Arguments>...>>(
        std::move(callable), std::forward<Arguments>(arguments)...);
    auto future = std::apply(
        [](F& kept, std::decay_t<Arguments>&... values) {
          return std::invoke(kept, static_cast<Arguments&&>(values)...);
        },
        *closure);
    KeepClosure(future, closure);
    return future;
  } else {
    return std::invoke(callable, std::forward<Arguments>(arguments)...);
  }
}

}  // namespace threadmill::internal
