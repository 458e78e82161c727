// A pool whose tasks can also run in slots, which are not its threads.
#include <algorithm>

#include "admission_rule.h"
#include "pool_core.h"
#include "threadmill/slots.h"

namespace threadmill::internal {

// A pool that is above its size gives its threads no more work, so that they can finish.
bool PoolCore::MayFillSlots() const {
  return has_free_slots_ && !settings_.paused && threads_ <= settings_.max_size &&
         BusyThreads() <= Limit();
}

bool PoolCore::SlotAccepts(Task& task, bool would_get_new_thread) {
  const bool has_spare_thread =
      CountAllowed(1) > 0 &&
      (AvailableThreads() > 0 || (would_get_new_thread && MayGrowTo(settings_.core_size)));
  return options_.slots->Accepts(task, has_spare_thread);
}

bool PoolCore::HasSlotFor(Task& task) {
  if (!MayFillSlots()) return false;
  WorkQueue* const limits = queue_.limits();
  const bool is_next = limits == nullptr
                           ? queue_.empty()
                           : limits->CountStartable(1) == 0 && limits->WouldStart(task, 0);
  return is_next && SlotAccepts(task, /*would_get_new_thread=*/true);
}

// The task passes through the queue, which counts it against its limits.
void PoolCore::FillSlot(Task& task, int priority) {
  Enqueue(task, priority);
  FillSlotsFromQueue();
}

bool PoolCore::FillSlotsFromQueue() {
  // Only a pool with limits starts threads for tasks that are queued already.
  const auto is_accepted = [this](Task& next) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return SlotAccepts(next, /*would_get_new_thread=*/has_limits_);
  };
  const std::int64_t before = in_slots_;
  while (MayFillSlots()) {
    Task task = queue_.PopIf(is_accepted);
    if (!task) break;
    options_.slots->Fill(task);
    ++in_slots_;
    has_free_slots_ = options_.slots->free_count() > 0;
  }
  return in_slots_ > before;
}

void PoolCore::FinishInSlot() {
  const Change change(*this);
  --in_slots_;
  ++completed_outside_lane_;
}

}  // namespace threadmill::internal
