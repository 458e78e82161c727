// Room for tasks that need no thread of their own.
#pragma once

#include <cstdint>

#include "threadmill/task.h"

namespace threadmill {

// A *slot* runs one task without one of the pool's threads, as in a batch or on another machine.
// The pool's admission rule fills the free slots: a new task takes one if no task is ahead of it,
// and queued tasks take them in the queue's order. A paused pool fills none.
//
// The pool calls every method under its lock, so none may block, throw, call the pool or destroy a
// task. Whatever else frees or withdraws slots must go through `ThreadPoolExecutor::UpdateQueue`.
class Slots {
 public:
  virtual ~Slots() = default;

  virtual std::int64_t free_count() const = 0;
  // Whether a free slot would take `task`. With `has_spare_thread`, a thread could start it
  // instead.
  virtual bool Accepts(Task& task, bool has_spare_thread) = 0;
  // Moves in a task that it has just accepted. The pool counts that task as running, and does not
  // terminate, until `ThreadPoolExecutor::FinishInSlot` is called for it.
  virtual void Fill(Task& task) = 0;
};

}  // namespace threadmill
