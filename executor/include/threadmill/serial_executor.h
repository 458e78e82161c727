// One task at a time, on the threads of another executor.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "threadmill/executor.h"
#include "threadmill/pool_options.h"
#include "threadmill/task.h"

namespace threadmill {

// Runs its tasks in order, and each sees all that the one before it did, so what only they touch
// needs no lock. It holds no thread while it is empty, so a program may have thousands.
//
//   SerialExecutor account(pool);
//   account.Execute([&] { balance += 10; });
//   Future<int> now = account.Submit([&] { return balance; });
//
// A coroutine that starts in one of its tasks, or moves to it, comes back to it after each
// `co_await`. Other tasks may run while the coroutine waits.
//
// To the executor below, a run of tasks is one task. If that is refused or dropped, so are all the
// tasks that wait here, with the same reason; if it is asked to stop, they are dropped as
// CANCELLED. What a task throws is reported on standard error, and the next one runs.
//
// Every method may be called from any thread, and from a task. Destruction does not wait: the
// accepted tasks still run. An `executor` that you wrote must outlive them.
class SerialExecutor final : public Executor {
 public:
  // `queue_capacity` is how many tasks may wait behind the one whose turn it is; or `kUnbounded`.
  explicit SerialExecutor(Executor& executor, std::int64_t queue_capacity = 1024);

  // RESOURCE_EXHAUSTED if the queue is full.
  absl::Status Execute(Task task) override;
  using Executor::Execute;

 private:
  class Core;

  std::shared_ptr<internal::TaskSink> GetTaskSink() override;

  const std::shared_ptr<Core> core_;
};

}  // namespace threadmill
