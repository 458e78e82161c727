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

bool PoolCore::SlotAccepts(Task& task, int ahead, bool would_get_new_thread) {
  const bool has_spare_thread =
      CountAllowed(ahead + 1) > ahead &&
      (AvailableThreads() > ahead || (would_get_new_thread && MayGrowTo(settings_.core_size)));
  return options_.slots->Accepts(task, has_spare_thread);
}

// It overtakes no task that waits. A task that an idle thread is about to take does not wait.
bool PoolCore::HasSlotFor(Task& task) {
  if (!MayFillSlots() || (!waiting_.empty() && &task != &waiting_.front().task)) return false;
  if (WorkQueue* const limits = queue_.limits()) {
    return limits->WouldStart(task, 0) && limits->CountStartable(1) == 0 &&
           SlotAccepts(task, /*ahead=*/0, /*would_get_new_thread=*/true);
  }
  const auto queued = queue_.counts().size;
  return queued <= SpokenFor() &&
         SlotAccepts(task, static_cast<int>(queued), /*would_get_new_thread=*/true);
}

Ticket PoolCore::FillSlot(Task& task, int priority) {
  if (queue_.limits() == nullptr) {
    MoveIntoSlot(task);
    return {};
  }
  const Ticket ticket = Enqueue(task, priority);  // So that it counts against the queue's limits.
  FillSlotsFromQueue();
  return ticket;
}

void PoolCore::MoveIntoSlot(Task& task) {
  options_.slots->Fill(task);
  ++in_slots_;
  has_free_slots_ = options_.slots->free_count() > 0;
}

bool PoolCore::FillSlotsFromQueue() {
  // Only a pool with limits starts threads for tasks that are queued already.
  const auto is_accepted = [this](Task& next) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return SlotAccepts(next, /*ahead=*/0, /*would_get_new_thread=*/has_limits_);
  };
  const std::int64_t before = in_slots_;
  while (MayFillSlots()) {
    Task task = queue_.PopIf(is_accepted);
    if (!task) break;
    MoveIntoSlot(task);
  }
  return in_slots_ > before;
}

std::vector<Task> PoolCore::TakeIntoSlots(std::int64_t most,
                                          const std::function<bool(Task&)>& wanted) {
  std::vector<Task> taken;
  const Change change(*this);
  if (settings_.paused || has_limits_ || threads_ > settings_.max_size) return taken;
  const std::int64_t waiting = queue_.counts().size - AvailableThreads();
  const int threads = std::max(threads_, 1);
  const std::int64_t count = std::min(most, (waiting + threads - 1) / threads);
  taken.reserve(std::max<std::int64_t>(count, 0));
  while (std::ssize(taken) < count) {
    Task task = queue_.PopIf(wanted);
    if (!task) break;
    taken.push_back(std::move(task));
  }
  in_slots_ += std::ssize(taken);
  return taken;
}

Ticket PoolCore::ReturnFromSlot(Task& task) {
  Change change(*this);
  --in_slots_;
  if (state_ >= RunState::kStop) return {};
  const Ticket ticket = Enqueue(task, /*priority=*/0);
  StartThreadsForBacklog(change);  // The others may have retired while the queue was empty.
  return ticket;
}

void PoolCore::FinishInSlot() {
  const Change change(*this);
  --in_slots_;
  ++completed_outside_lane_;
}

}  // namespace threadmill::internal
