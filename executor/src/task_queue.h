// A pool's queue, in whichever order it was given.
#pragma once

#include <cstdint>
#include <list>

#include "fifo_queue.h"
#include "ordered_queue.h"
#include "threadmill/pool_options.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// The methods are `FifoQueue`'s, and all but `TakeFromLane` need the pool's lock. In LIFO and
// priority order the lane never opens. Capacity is the pool's concern.
class TaskQueue {
 public:
  explicit TaskQueue(QueueOrder order) : order_(order) {}

  std::uint64_t Push(Task& task, int priority) {
    if (is_fifo()) [[likely]] {
      return fifo_.Push(task);
    }
    return ordered_.Push(task, order_ == QueueOrder::kLifo ? ordered_.newest_rank() : priority);
  }

  Task Pop() { return is_fifo() ? fifo_.Pop() : ordered_.Pop(); }
  Task PopIf(const std::function<bool(Task&)>& wanted) {
    return is_fifo() ? fifo_.PopIf(wanted) : ordered_.PopIf(wanted);
  }
  Task PopOldest() { return is_fifo() ? fifo_.Pop() : ordered_.PopOldest(); }
  Task Remove(std::uint64_t place) {
    return is_fifo() ? fifo_.Remove(place) : ordered_.Remove(place);
  }

  FifoQueue::Counts counts() const {
    return is_fifo() ? fifo_.counts() : FifoQueue::Counts{ordered_.size(), 0};
  }
  bool Below(std::int64_t limit) {
    return is_fifo() ? fifo_.Below(limit) : ordered_.size() < limit;
  }
  bool empty() { return Below(1); }

  bool SetLaneOpen(bool open) { return fifo_.SetLaneOpen(open && is_fifo()); }
  bool TakeFromLane(Task& task) { return fifo_.TakeFromLane(task); }

  Deadline Trim(Deadline now, std::list<Chunk>& unwanted) { return fifo_.Trim(now, unwanted); }

 private:
  bool is_fifo() const { return order_ == QueueOrder::kFifo; }

  const QueueOrder order_;
  OrderedQueue ordered_;
  FifoQueue fifo_;
};

}  // namespace threadmill::internal
