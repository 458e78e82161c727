// The narrowest view of a pool, for code that only hands out work.
#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/future.h"
#include "threadmill/internal/submit.h"
#include "threadmill/task.h"

namespace threadmill {

// An executor of your own needs only `Execute`. Futures, stages, coroutines, `InvokeAll`,
// `SerialExecutor` and `ParallelFor` then work with it.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // Takes charge of `task`. An error means that it was refused and will never run.
  virtual absl::Status Execute(Task task) = 0;

  // Only explains, at compile time, why a callable is no task.
  template <typename F>
    requires(!std::is_convertible_v<F, Task>)
  absl::Status Execute(F&& /*callable*/, const TaskOptions& /*options*/ = {}) {
    internal::ExplainTask<F>();
    return absl::OkStatus();
  }

  // Like `Execute`, but the result, exception or refusal goes to the future.
  // It returns a `FutureOf<F>`. If `callable` returns a future, as a coroutine does, the result has
  // the outcome of that one, and the captures last until the coroutine ends.
  template <typename F>
  auto Submit(F&& callable, internal::AwaitGuard<F> = {}) {
    if constexpr (internal::kIsTask<F>) {
      return internal::SubmitTo(GetTaskSink(), std::forward<F>(callable),
                                internal::WhenFull::kApplyPolicy);
    } else {
      internal::ExplainTask<F>();
      return Future<void>();
    }
  }

 private:
  friend std::shared_ptr<internal::TaskSink> internal::SinkOf(Executor& executor);

  // By default, one that calls `Execute`.
  virtual std::shared_ptr<internal::TaskSink> GetTaskSink();
};

}  // namespace threadmill
