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
      if (future_.IsDone() && !driver.is_unwanted()) return false;
      driver.Await(FutureAccess::Release(future_));
    } else {
      if (future_.IsDone()) return false;
      // As a dependent, so that another stage's `Cancel` spares the future.
      future_.Handle([frame](const Future<T>&) { frame.resume(); });
    }
    return true;
  }

  typename Future<T>::Result await_resume() const {
    return FutureAccess::State(future_).has_one_reference() ? future_.Take() : future_.Get();
  }

 private:
  Future<T> future_;
};

// It submits as a listener, so that hops onto an executor that runs its tasks on the caller do not
// deepen the stack without end.
class HopAwaiter final : public std::suspend_always, Listener {
 public:
  explicit HopAwaiter(Executor& executor) : executor_(&executor) {}
  HopAwaiter(TimedExecutor& timers, Duration delay) : timers_(&timers), delay_(delay) {}
  HopAwaiter(const HopAwaiter& other)
      : Listener(), executor_(other.executor_), timers_(other.timers_), delay_(other.delay_) {}

  template <ReturnsFuture P>
  void await_suspend(std::coroutine_handle<P> frame) {
    driver_ = &frame.promise().driver();
    NotifyOne(*this);
  }

 private:
  void Notify(ListenerList& /*ready*/) noexcept override {
    driver_->Hop([executor = executor_, timers = timers_, delay = delay_](Task task) {
      return timers != nullptr ? timers->Schedule(std::move(task), delay)
                               : executor->Submit(std::move(task));
    });
  }

  Executor* executor_ = nullptr;
  TimedExecutor* timers_ = nullptr;
  Duration delay_;
  CoroutineDriver* driver_ = nullptr;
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
