// A pool whose tasks may have to wait although a thread is free. Every task then goes through the
// queue, and threads are started and woken only for those that can start.

#include <algorithm>

#include "pool_core.h"
#include "threadmill/slots.h"

namespace threadmill::internal {

int PoolCore::CountAllowed(int threads) const {
  if (settings_.paused) return 0;
  return std::max(adaptive_ ? std::min(threads, Limit() - BusyThreads()) : threads, 0);
}

int PoolCore::CountStartable(int threads) const {
  const std::int64_t most = CountAllowed(threads);
  WorkQueue* const limits = queue_.limits();
  return static_cast<int>(limits != nullptr ? limits->CountStartable(most)
                                            : std::min(most, queue_.counts().size));
}

int PoolCore::EagerSize() const {
  return adaptive_ || settings_.growth == Growth::kThreadsFirst ? settings_.max_size
                                                                : std::max(settings_.core_size, 1);
}

int PoolCore::CountSpare(int size) const {
  if (options_.slots_only) return 0;
  return CountAllowed(std::min(std::max(size, threads_), settings_.max_size) - BusyThreads());
}

bool PoolCore::WouldStartOn(Task& task, int spare) {
  const int startable = CountStartable(spare);
  WorkQueue* const limits = queue_.limits();
  return startable < spare && (limits == nullptr || limits->WouldStart(task, startable));
}

bool PoolCore::WouldStartUnderLimits(Task& task) {
  const int spare = CountSpare(EagerSize());
  if (WouldStartOn(task, spare)) return true;
  // A task that overfills the queue adds one thread, which takes whichever task is next.
  const std::int64_t capacity = settings_.queue_capacity;
  WorkQueue* const limits = queue_.limits();
  return limits != nullptr && capacity != kUnbounded &&
         !queue_.Below(capacity + CountStartable(spare)) &&
         CountSpare(settings_.max_size) > spare &&
         (WouldStartOn(task, spare + 1) || (limits->WouldGoFirst(task) && !IsHeld(task)));
}

bool PoolCore::IsHeld(Task& task) {
  return queue_.limits() != nullptr && !queue_.limits()->WouldStart(task, 0);
}

PoolCore::Step PoolCore::DecideUnderLimits(Task& task, bool reserved) {
  WorkQueue* const limits = queue_.limits();
  if (limits != nullptr && !reserved) {
    declined_ = limits->Check(task, CountSpare(EagerSize()));
    if (!declined_.ok()) return Step::kDecline;
  }
  const std::int64_t capacity = settings_.queue_capacity;
  if (capacity == kUnbounded || queue_.Below(capacity)) return Step::kQueue;
  if (limits != nullptr && queue_.Below(capacity + limits->CountExempt())) return Step::kQueue;
  // At the head of those that wait for room, it would keep back the ones that could start.
  if (reserved && IsHeld(task)) return Step::kQueue;

  const int spare = CountSpare(settings_.max_size);
  const bool fits = WouldStartOn(task, spare) || queue_.Below(capacity + CountStartable(spare));
  return fits ? Step::kQueue : Step::kReject;
}

void PoolCore::RebalanceUnderLimits(DeferredWork& deferred) {
  while (!deferred.start_failed && MayGrowTo(settings_.max_size)) {
    const int free = idle_threads_ - idle_.in_callbacks() + starting_threads_;
    const bool is_overfull = settings_.queue_capacity != kUnbounded &&
                             !queue_.Below(settings_.queue_capacity + free + 1);
    if ((threads_ >= EagerSize() && !is_overfull) || CountStartable(free + 1) <= free) break;
    AddThread({}, deferred);
  }
  // Asked in any case, since that is when a queue sets the timer for its held tasks.
  if (CountStartable(1) > 0 && idle_.NeedsSearcher()) deferred.wake.push_back(&idle_.Claim());
}

void PoolCore::AdoptSettings() {
  is_adaptive_ = settings_.adaptive;
  if (!settings_.adaptive) {
    adaptive_.reset();
  } else if (adaptive_) {
    adaptive_->SetMost(settings_.max_size);
  } else {
    adaptive_.emplace(std::max(settings_.core_size, BusyThreads()), settings_.max_size);
  }
  has_limits_ = adaptive_ || queue_.limits() != nullptr;
  has_free_slots_ = options_.slots && options_.slots->free_count() > 0;
}

void PoolCore::UpdateQueue(const std::function<void()>& update) {
  Change change(*this);
  update();
  const bool had_limits = has_limits_;
  AdoptSettings();
  if (had_limits && !has_limits_) StartThreadsForBacklog(change);
}

void PoolCore::Record(TaskOutcome outcome, bool backlog) {
  // Tasks that a queue holds are no backlog: more threads would not start them.
  WorkQueue* const limits = queue_.limits();
  const bool has_startable = limits != nullptr ? limits->CountStartable(1) > 0 : !queue_.empty();
  const bool has_blocked = limits == nullptr && !waiting_.empty();
  adaptive_->Record(Clock::now(), outcome,
                    !settings_.paused && (backlog || has_startable || has_blocked));
}

void PoolCore::ReportOutcome(TaskOutcome outcome, bool backlog) {
  Worker* const worker = is_adaptive_ ? CurrentWorker() : nullptr;
  if (worker == nullptr) return;
  const Change change(*this);
  if (!adaptive_ || worker->activity != Worker::Activity::kBusy) return;
  worker->outcome.reset();
  Record(outcome, backlog);
}

}  // namespace threadmill::internal
