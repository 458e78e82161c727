// A queue of the user's own, which may hold tasks back.

#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "threadmill/task.h"

namespace threadmill {

// Replaces a pool's queue, for an order or a limit that the pool does not have. A task is
// *startable* if the queue would let it start now. The rest are *held*: they count toward
// `queue_capacity`, but take no thread.
//
// The pool calls every method under its lock, so none may block, throw, call the pool or destroy a
// task. Whatever else changes the queue or its limits, as when a timer fires, must go through
// `ThreadPoolExecutor::UpdateQueue`. What returns a task returns an empty one if there is none.
class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  // Moves `task` in. Returns a place, for `Remove`, that no other task has had.
  virtual std::uint64_t Push(Task& task, int priority) = 0;
  // The next startable task, which now starts. `wanted`, if it is set, may turn that one down.
  virtual Task Pop(const std::function<bool(Task&)>& wanted) = 0;
  virtual std::int64_t size() const = 0;

  // These take a task that will not start, held or not: the next in order, the one that came first,
  // or the one at `place`.
  virtual Task RemoveNext() = 0;
  virtual Task RemoveOldest() = 0;
  virtual Task Remove(std::uint64_t place) = 0;

  // Calls `visit(place, task)` for each task, in the order in which they would start, and returns
  // true. Without it, `QueueSnapshot` is UNIMPLEMENTED.
  virtual bool VisitTasks(const std::function<void(std::uint64_t, Task&)>& /*visit*/) {
    return false;
  }

  // While this is false, every task must be startable and none refused; the pool then calls nothing
  // below, and a task may go straight to a new thread. While it is true, all pass through the
  // queue.
  virtual bool has_limits() const = 0;
  // How many tasks could start now, up to `most`. If it is above 0, `Pop` gives one.
  virtual std::int64_t CountStartable(std::int64_t most) = 0;
  // Whether `task`, if it were pushed, could start together with `others` startable ones.
  virtual bool WouldStart(Task& task, std::int64_t others) = 0;
  // Whether `task`, if it were pushed with priority 0, would be ahead of all the others. Only
  // `ThreadPoolExecutor::Predict` asks.
  virtual bool WouldGoFirst(Task& /*task*/) { return false; }
  // How many of its tasks do not count toward `queue_capacity`.
  virtual std::int64_t CountExempt() const { return 0; }
  // An error refuses a new task, whatever the rejection policy. `threads` are free for tasks.
  virtual absl::Status Check(Task& task, std::int64_t threads) = 0;
};

}  // namespace threadmill
