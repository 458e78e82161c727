// Gives the attempts that a pool's executor starts to their handlers.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <utility>

#include "service/execution/attempt_entry.h"
#include "service/execution/slot_table.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

// An attempt runs in a *slot*. Each of the executor's threads is one slot, and a worker that holds
// several attempts offers more, through a `SlotGroup`. A remote worker's slots have no thread, and
// hold a `SlotAttempt` each. Thread-safe.
class Dispatcher {
 public:
  // It is called as each attempt ends, on the thread that reports the end.
  using OnSignal = std::function<void(const Route&, AttemptSignal)>;

  Dispatcher(OnSignal on_signal, MayStartMore may_start_more)
      : on_signal_(std::move(on_signal)), may_start_more_(std::move(may_start_more)) {}

  // The executor must have been made with `slots`.
  const std::shared_ptr<SlotTable>& slots() const { return slots_; }
  void SetExecutor(ThreadPoolExecutor& executor) { executor_ = &executor; }

  // On one of the executor's threads.
  void Run(AttemptEntry& entry, const std::stop_token& shutdown);

 private:
  class Group;
  friend class SlotAttempt;

  const OnSignal on_signal_;
  const MayStartMore may_start_more_;
  const std::shared_ptr<SlotTable> slots_ = std::make_shared<SlotTable>();
  ThreadPoolExecutor* executor_ = nullptr;
};

}  // namespace threadmill::service
