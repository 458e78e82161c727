// A pool's queue, in whichever order it was given.
#pragma once

#include <cstdint>
#include <list>

#include "fifo_queue.h"
#include "ordered_queue.h"
#include "threadmill/pool_options.h"
#include "threadmill/task.h"
#include "threadmill/work_queue.h"

namespace threadmill::internal {

// The methods are `FifoQueue`'s and `WorkQueue`'s, and all but `TakeFromLane` need the pool's lock.
// The lane opens only in FIFO order. Capacity is the pool's concern.
class TaskQueue {
 public:
  // `custom` may be null.
  TaskQueue(QueueOrder order, WorkQueue* custom)
      : is_fifo_(order == QueueOrder::kFifo && custom == nullptr),
        ordered_(order == QueueOrder::kLifo),
        other_(custom != nullptr ? *custom : ordered_) {}

  [[gnu::always_inline]] std::uint64_t Push(Task& task, int priority) {
    if (is_fifo_) [[likely]] {
      return fifo_.Push(task);
    }
    return other_.Push(task, priority);
  }

  Task Pop() { return is_fifo_ ? fifo_.Pop() : other_.Pop({}); }
  Task PopIf(const std::function<bool(Task&)>& wanted) {
    return is_fifo_ ? fifo_.PopIf(wanted) : other_.Pop(wanted);
  }

  Task RemoveNext() { return is_fifo_ ? fifo_.Pop() : other_.RemoveNext(); }
  Task RemoveOldest() { return is_fifo_ ? fifo_.Pop() : other_.RemoveOldest(); }
  Task Remove(std::uint64_t place) { return is_fifo_ ? fifo_.Remove(place) : other_.Remove(place); }

  bool VisitTasks(const std::function<void(std::uint64_t, Task&)>& visit) {
    if (is_fifo_) fifo_.VisitTasks(visit);
    return is_fifo_ || other_.VisitTasks(visit);
  }

  FifoQueue::Counts counts() const {
    return is_fifo_ ? fifo_.counts() : FifoQueue::Counts{other_.size(), 0};
  }
  bool Below(std::int64_t limit) { return is_fifo_ ? fifo_.Below(limit) : other_.size() < limit; }
  bool empty() { return Below(1); }

  // Null unless the queue may hold tasks back or refuse them.
  WorkQueue* limits() const { return !is_fifo_ && other_.has_limits() ? &other_ : nullptr; }

  bool SetLaneOpen(bool open) { return fifo_.SetLaneOpen(open && is_fifo_); }
  bool TakeFromLane(Task& task) { return fifo_.TakeFromLane(task); }
  Deadline Trim(Deadline now, std::list<Chunk>& unwanted) { return fifo_.Trim(now, unwanted); }

 private:
  const bool is_fifo_;
  OrderedQueue ordered_;
  WorkQueue& other_;
  FifoQueue fifo_;
};

}  // namespace threadmill::internal
