// What `co_await` is given. Once a frame is handed on, its awaiter may be destroyed at any moment.
#pragma once

#include <coroutine>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/duration.h"
#include "threadmill/executor.h"
#include "threadmill/future.h"
#include "threadmill/internal/coroutine_state.h"
#include "threadmill/timed_executor.h"

namespace threadmill::internal {

template <typename T>
class FutureAwaiter : public std::suspend_always {
 public:
  explicit FutureAwaiter(Future<T> future) : future_(std::move(future)) {}

  template <typename P>
  bool await_suspend(std::coroutine_handle<P> frame) const {
    if constexpr (ReturnsFuture<P>) {
      CoroutineDriver& driver = frame.promise().driver();
      // What a cancelled future ran may not have stopped yet.
      if (future_.IsDone() && !future_.IsCancelled() && !driver.is_unwanted()) return false;
      driver.Await(FutureAccess::State(future_));
    } else {
      if (future_.IsDone()) return false;
      // As a dependent, so that another stage's `Cancel` spares the future.
      future_.Handle([frame](const Future<T>&) { frame.resume(); }).Detach();
    }
    return true;
  }

  typename Future<T>::Result await_resume() const {
    return FutureAccess::State(future_).has_one_reference() ? future_.Take() : future_.Get();
  }

 private:
  Future<T> future_;
};

class HopAwaiter : public std::suspend_always {
 public:
  explicit HopAwaiter(Executor& executor) : executor_(&executor) {}
  HopAwaiter(TimedExecutor& timers, Duration delay) : timers_(&timers), delay_(delay) {}

  template <ReturnsFuture P>
  void await_suspend(std::coroutine_handle<P> frame) const {
    CoroutineDriver& driver = frame.promise().driver();
    timers_ != nullptr ? driver.MoveTo(*timers_, delay_) : driver.MoveTo(*executor_);
  }

 private:
  Executor* executor_ = nullptr;
  TimedExecutor* timers_ = nullptr;
  Duration delay_;
};

class FailAwaiter {
 public:
  explicit FailAwaiter(absl::Status error) : error_(std::move(error)) {}

  bool await_ready() const { return error_.ok(); }
  template <ReturnsFuture P>
  void await_suspend(std::coroutine_handle<P> frame) const {
    frame.promise().driver().End(Returned(error_));
  }
  void await_resume() const {}

 private:
  absl::Status error_;
};

}  // namespace threadmill::internal
