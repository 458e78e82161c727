// The narrowest view of a pool, for code that only hands out work.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/future.h"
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

  // Like `Execute`, but the result, exception or refusal goes to the future.
  template <internal::Runnable F>
  FutureOf<F> Submit(F callable) {
    return internal::SubmitTo(GetTaskSink(), std::move(callable));
  }

 private:
  friend std::shared_ptr<internal::TaskSink> internal::SinkOf(Executor& executor);

  // By default, one that calls `Execute`.
  virtual std::shared_ptr<internal::TaskSink> GetTaskSink();
};

}  // namespace threadmill
