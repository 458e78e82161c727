// Short compile-time errors for what is passed as a task.
#pragma once

#include <type_traits>

#include "threadmill/internal/task_ops.h"

namespace threadmill::internal {

template <typename...>
inline constexpr bool kAlwaysFalse = false;

// Whether an argument of type `F&&` can become a task.
template <typename F>
inline constexpr bool kIsTask =
    Runnable<std::decay_t<F>> && std::is_constructible_v<std::decay_t<F>, F>;

// Says why it cannot.
template <typename F>
void ExplainTask() {
  if constexpr (Runnable<std::decay_t<F>>) {
    static_assert(kAlwaysFalse<F>, "This callable cannot be copied. Pass it with std::move.");
  } else {
    static_assert(kAlwaysFalse<F>,
                  "A task must be a callable that takes nothing, or a std::stop_token.");
  }
}

}  // namespace threadmill::internal
