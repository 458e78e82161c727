// Coroutines that return a future.
//
//   Future<Page> Load(ThreadPoolExecutor& pool, Url url) {
//     absl::StatusOr<Bytes> bytes = co_await Download(url);  // Any future.
//     if (!bytes.ok()) co_return bytes.status();
//     co_await ResumeOn(pool);
//     co_return Parse(*bytes);
//   }
//
// A coroutine starts at once, on its caller's thread. Its *executor* is the one that it last named
// to `ResumeOn` or `ResumeAfter` or, before that, the one whose task called it. After each wait for
// a future, it goes on as a task of that executor, and waits for room if the executor is full. If
// the executor has shut down, the coroutine ends there as UNAVAILABLE. A coroutine with no executor
// goes on where `OnComplete` would run. An executor that you wrote must outlive its coroutines.
//
// The frame is destroyed exactly once: before the future completes or, if that is cancelled, where
// the coroutine is suspended or next suspends. Cancelling also cancels what it awaits. If that is
// another coroutine or a `TaskGroup`, the frame outlives it. A plain task is not waited for, so a
// task that refers to the coroutine's variables belongs in a `TaskGroup`.
//
// Take parameters by value. A lambda that is a coroutine must outlive its frame. The library sees
// to that, and keeps the lambda's arguments too, wherever it calls the lambda for you.
#pragma once

#include <coroutine>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/awaiters.h"
#include "threadmill/internal/coroutine_state.h"
#include "threadmill/timed_executor.h"

namespace threadmill {

// Gives what `Get` would. It may also be used in a coroutine of another type, which then goes on
// where `OnComplete` would run.
template <typename T>
internal::FutureAwaiter<T> operator co_await(Future<T> future) {
  return internal::FutureAwaiter<T>(std::move(future));
}

// The coroutine goes on as a task of `executor`, now and after later waits. If this first task is
// refused or dropped, as a stage can be, the coroutine ends here, and its future fails with the
// reason.
[[nodiscard]] inline internal::HopAwaiter ResumeOn(Executor& executor) {
  return internal::HopAwaiter(executor);
}

// The same, no sooner than `delay` from now. It holds no thread meanwhile.
[[nodiscard]] inline internal::HopAwaiter ResumeAfter(TimedExecutor& executor, Duration delay) {
  return {executor, delay};
}

// Ends the coroutine with `error`, unless that is OK. It is how a `Future<void>` coroutine, whose
// `co_return` takes nothing, fails with a status: `co_await FailIfError(co_await Save())`.
[[nodiscard]] inline internal::FailAwaiter FailIfError(absl::Status error) {
  return internal::FailAwaiter(std::move(error));
}

}  // namespace threadmill

template <typename T, typename... Parameters>
struct std::coroutine_traits<threadmill::Future<T>, Parameters...> {
  using promise_type = std::conditional_t<std::is_void_v<T>, threadmill::internal::VoidCoroutine,
                                          threadmill::internal::ValueCoroutine<T>>;
};
