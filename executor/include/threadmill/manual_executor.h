// An executor and a clock that move only when a test moves them.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/status.h"
#include "threadmill/duration.h"
#include "threadmill/task.h"
#include "threadmill/timed_executor.h"

namespace threadmill {

// Has no thread. Tasks wait in it, in order of their times and FIFO among equals, until one of the
// `Run` methods or `Advance` runs them on the calling thread.
//
//   ManualExecutor executor;
//   Future<Reply> reply = CallWithRetries(executor);  // Takes a `TimedExecutor&`.
//   executor.Advance(1min);
//   EXPECT_TRUE(reply.IsDone());
//
// Every method may be called from any thread, and from a task. An exception that escapes a task
// propagates to whoever ran it. The caller is responsible for how many tasks it leaves waiting.
class ManualExecutor final : public TimedExecutor {
 public:
  explicit ManualExecutor(Deadline start = {});
  // Drops the tasks that have not run, as CANCELLED.
  ~ManualExecutor() override;

  absl::Status Execute(Task task) override;
  using Executor::Execute;
  Deadline Now() const override;

  // Runs the next task that is due, and says whether there was one.
  bool RunOne();
  // Runs tasks until none is due, including those that they add, and says how many ran.
  std::int64_t RunUntilIdle() { return Advance({}); }
  // Likewise, while it moves the clock forward by `span`. Each task sees the time when it fell due.
  std::int64_t Advance(Duration span);

  // Tasks that are waiting, due or not.
  std::int64_t size() const;

 private:
  class Core;

  absl::StatusOr<internal::TaskLocation> Add(Task& task, const internal::Timing& timing) override;
  std::shared_ptr<internal::TaskSink> GetTaskSink() override;

  const std::shared_ptr<Core> core_;
};

}  // namespace threadmill
