// The admission rule and its common case, in a header so that `Execute` can inline them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "pool_core.h"

namespace threadmill::internal {

[[gnu::always_inline]] inline PoolCore::Step PoolCore::Decide(Task& task, bool reserved) {
  if (!Accepts(reserved)) return Step::kRefuse;
  if (has_free_slots_ && HasSlotFor(task)) [[unlikely]] {
    return Step::kFillSlot;
  }
  if (has_limits_) [[unlikely]] {
    return DecideUnderLimits(task, reserved);
  }
  if (MayGrowTo(std::max(settings_.core_size, 1))) return Step::kStartThread;
  if (settings_.growth == Growth::kThreadsFirst && MayGrowTo(settings_.max_size) &&
      !queue_.Below(AvailableThreads())) {
    return Step::kStartThread;
  }
  if (HasRoom()) return Step::kQueue;
  if (MayGrowTo(settings_.max_size)) return Step::kStartThread;
  return Step::kReject;
}

inline bool PoolCore::Accepts(bool reserved) const {
  return state_ == RunState::kRunning || (reserved && state_ == RunState::kShutdown);
}

// A task that an idle thread is about to take uses none of the capacity. So a hand-off is simply a
// capacity of 0, and how fast threads wake up never decides whether a task is admitted.
[[gnu::always_inline]] inline bool PoolCore::HasRoom() {
  const std::int64_t capacity = settings_.queue_capacity;
  return capacity == kUnbounded || queue_.Below(capacity) || queue_.Below(capacity + SpokenFor());
}

inline bool PoolCore::IsReserved(const TaskOptions& options) const {
  return options.reservation != nullptr && options.reservation->pool_.get() == this;
}

inline Ticket PoolCore::Enqueue(Task& task, int priority) {
  return {.line = queue_line_, .place = queue_.Push(task, priority)};
}

// The common case defers no work and needs no rebalancing. It costs so little that even one call
// would add a tenth.
[[gnu::always_inline, gnu::flatten]] inline Ticket PoolCore::TryQueue(Task& task,
                                                                      const TaskOptions& options) {
  Ticket ticket;
  Worker* sleeper = nullptr;
  if (task) [[likely]] {
    const Locked lock(lock_);
    if (!has_limits_ && !has_free_slots_ && Decide(task, IsReserved(options)) == Step::kQueue)
        [[likely]] {
      ticket = Enqueue(task, options.priority);
      if (idle_.NeedsSearcher() && !settings_.paused) [[unlikely]] {
        sleeper = &idle_.Claim();
      }
    }
  }
  if (sleeper != nullptr) sleeper->wake.Set();
  return ticket;
}

}  // namespace threadmill::internal
