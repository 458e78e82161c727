// The pool as a whole: its invariants, settings, run states and counters.
#include <algorithm>

#include "pool_core.h"
#include "settings.h"
#include "threadmill/slots.h"
#include "uncaught.h"

namespace threadmill::internal {

PoolCore::PoolCore(ThreadPoolExecutor& handle, PoolOptions options, const PoolSettings& settings)
    : handle_(handle),
      options_(std::move(options)),
      queue_line_(NewTicketLine()),
      waiting_line_(NewTicketLine()),
      settings_(settings),
      queue_(settings.queue_order, options_.queue.get()) {
  const Locked lock(lock_);
  AdoptSettings();
}

// Restores, after any change, everything that must hold whenever the lock is free.
void PoolCore::Rebalance(DeferredWork& deferred) {
  // No task waits for room that there is. The lane may make some until the moment it closes.
  do {
    if (!waiting_.empty()) AdmitWaiting(deferred);
  } while ((has_free_slots_ && FillSlotsFromQueue()) ||
           queue_.SetLaneOpen(waiting_.empty() && !settings_.paused && !has_limits_ &&
                              !has_free_slots_ && threads_ <= settings_.max_size));

  // Some thread will look at a queued task.
  if (has_limits_) [[unlikely]] {
    RebalanceUnderLimits(deferred);
  } else if (!settings_.paused && (threads_ == 0 || idle_.NeedsSearcher()) && !queue_.empty()) {
    if (threads_ > 0) {
      deferred.wake.push_back(&idle_.Claim());
    } else if (MayGrowTo(1)) {
      AddThread({}, deferred);
    }
  }

  // A pool with nothing left to do ends.
  if (!OutOfWork()) return;
  WakeAll(deferred);
  if (threads_ == 0 && in_slots_ == 0 && pending_hooks_ == 0 && state_ < RunState::kTidying) {
    state_ = RunState::kTidying;
    deferred.terminate = true;
  }
}

void PoolCore::Run(DeferredWork& deferred) {
  while (true) {
    for (Worker* worker : deferred.wake) worker->wake.Set();
    deferred.wake.clear();
    if (deferred.start.empty()) break;
    // Starting a thread can defer more work of every kind.
    for (PendingTask& first : std::exchange(deferred.start, {})) {
      absl::StatusOr<Ticket> admitted = StartThread(first, deferred);
      deferred.answer.emplace_back(std::move(first), std::move(admitted));
    }
  }
  for (auto& [pending, admitted] : deferred.answer) {
    if (pending.task) pending.task.Drop(admitted.status());
    if (pending.on_admitted) pending.on_admitted(std::move(admitted));
  }
  if (deferred.terminate) Terminate();
}

void PoolCore::WakeAll(DeferredWork& deferred) {
  while (idle_.has_parked()) deferred.wake.push_back(&idle_.Claim());
}

bool PoolCore::OutOfWork() {
  if (state_ != RunState::kShutdown) return state_ != RunState::kRunning;
  return reservations_ == 0 && waiting_.empty() && queue_.empty();
}

void PoolCore::Terminate() {
  CallHook(options_.hooks.on_terminated);
  terminated_.Complete(nullptr);
}

void PoolCore::CallHook(const std::function<void()>& hook) const {
  if (!hook) return;
  if (const std::exception_ptr thrown = Catch(hook)) {
    ReportUncaught(thrown, options_.hooks.on_uncaught_exception);
  }
}

// No hook is called after `on_terminated`, when what the hooks refer to may be gone.
void PoolCore::ReportUnread(const std::exception_ptr& thrown) {
  bool has_hooks = false;
  {
    const Locked lock(lock_);
    has_hooks = state_ < RunState::kTidying;
    if (has_hooks) ++pending_hooks_;
  }
  if (!has_hooks) return ReportUncaught(thrown);
  ReportUncaught(thrown, options_.hooks.on_uncaught_exception);
  const Change change(*this);
  --pending_hooks_;
}

std::vector<Task> PoolCore::Shutdown(RunState target) {
  std::vector<Task> unstarted;
  bool was_running = false;
  {
    Change change(*this);
    if (state_ >= target) return unstarted;
    was_running = std::exchange(state_, target) == RunState::kRunning;
    ++pending_hooks_;
    waiting_.RemoveUnreserved([&](PendingTask pending) {
      change.answer.emplace_back(std::move(pending), ShutDownError());
    });
    if (target == RunState::kStop) {
      queue_.SetLaneOpen(false);
      while (Task task = queue_.RemoveNext()) unstarted.push_back(std::move(task));
      while (!waiting_.empty()) {
        PendingTask pending = waiting_.PopFront();
        unstarted.push_back(std::move(pending.task));
        change.answer.emplace_back(std::move(pending), ShutDownError());
      }
    }
    if (std::exchange(settings_.paused, false)) StartThreadsForBacklog(change);
  }
  if (target == RunState::kStop) stop_source_.request_stop();
  if (was_running) CallHook(options_.hooks.on_shutdown);
  const Change change(*this);
  --pending_hooks_;
  return unstarted;
}

absl::Status PoolCore::Reconfigure(const PoolUpdate& update) {
  Change change(*this);
  const absl::StatusOr<PoolSettings> settings =
      Updated(settings_, update, options_.rejection_handler != nullptr);
  if (!settings.ok()) return settings.status();
  settings_ = *settings;
  if (state_ != RunState::kRunning) settings_.paused = false;
  AdoptSettings();
  StartThreadsForBacklog(change);
  return absl::OkStatus();
}

// After the settings changed: idle threads check again whether to retire, and queued tasks get the
// threads that they would get if they arrived now.
void PoolCore::StartThreadsForBacklog(DeferredWork& deferred) {
  WakeAll(deferred);
  if (has_limits_) return;  // `Rebalance` starts them.
  const int wanted =
      settings_.growth == Growth::kThreadsFirst ? settings_.max_size : settings_.core_size;
  for (std::int64_t backlog = queue_.counts().size - AvailableThreads();
       backlog > 0 && MayGrowTo(wanted); --backlog) {
    AddThread({}, deferred);
  }
}

absl::StatusOr<Reservation> PoolCore::Reserve() {
  const Locked lock(lock_);
  if (state_ != RunState::kRunning) {
    ++rejected_;
    return ShutDownError();
  }
  ++reservations_;
  return Reservation(Share());
}

void PoolCore::AddReservation() {
  const Locked lock(lock_);
  ++reservations_;
}

void PoolCore::ReleaseReservation() {
  const Change change(*this);
  --reservations_;
}

int PoolCore::Concurrency() const {
  const int cpus = CachedCpus();
  const Locked lock(lock_);
  return std::clamp(cpus, settings_.core_size, settings_.max_size);
}

PoolStats PoolCore::Stats() const {
  const Locked lock(lock_);
  const FifoQueue::Counts queued = queue_.counts();
  const int spoken_for = static_cast<int>(std::min<std::int64_t>(queued.size, SpokenFor()));
  PoolStats stats = {
      .run_state = terminated_.done() ? RunState::kTerminated : state_,
      .pool_size = threads_ - starting_threads_,
      .largest_pool_size = largest_size_,
      .active_count = BusyThreads() + spoken_for,
      .queue_depth = queued.size - spoken_for + waiting_.reserved(),
      .completed_task_count = completed_outside_lane_ + queued.taken_from_lane,
      .rejected_task_count = rejected_,
      .blocked_task_count = waiting_.unreserved(),
      .settings = settings_,
      .limit = Limit(),
      .in_slot_count = in_slots_,
      .free_slot_count = has_free_slots_ ? options_.slots->free_count() : 0,
  };
  stats.task_count = stats.completed_task_count + stats.active_count + nested_tasks_ + in_slots_ +
                     stats.queue_depth;
  return stats;
}

}  // namespace threadmill::internal
