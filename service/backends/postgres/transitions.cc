#include "service/backends/postgres/transitions.h"

#include <algorithm>
#include <random>

#include "service/execution/attempt_runner.h"

namespace threadmill::service::postgres {

bool AdvanceTask(TaskRow& task, absl::Time now) {
  if (task.state() == TaskState::kQueued && task.expire_time && *task.expire_time <= now) {
    task.snapshot.state = TaskState::kExpired;
    task.snapshot.failure = WaitedTooLong(task.request.queue_timeout);
    return true;
  }
  if (task.state() != TaskState::kScheduled) return false;
  // The transaction that submitted it may have been open for long.
  if (task.is_submitted) task.due_time = std::max(task.due_time, now);
  if (task.due_time <= now) task.snapshot.state = TaskState::kQueued;
  return task.is_submitted || task.due_time <= now;
}

Duration LoseLease(TaskRow& task, const std::string& instance, absl::Time time, Duration lease,
                   const HandlerConfig* handler) {
  TaskHandle::Snapshot& snapshot = task.snapshot;
  if (task.is_unsent) {
    snapshot.state = TaskState::kQueued;
    --snapshot.attempt_count;
    if (!snapshot.output.history) snapshot.start_time.reset();
    return {};
  }
  Failure loss = {FailureReason::kLeaseLost, "its replica died or lost the database"};
  std::optional<AttemptOutcome> interrupted;
  if (handler != nullptr && !handler->redeliver && !task.is_cancelling) {
    interrupted = AfterInterruption(/*redeliver=*/false, handler->retry, snapshot.attempt_count,
                                    loss.message);
    loss = *interrupted->failure;
  }
  TaskOutput record;
  record.Restore({}, snapshot.output.history);
  record.AddToHistory({task.attempt_number(), *snapshot.start_time, time, instance, loss});
  snapshot.output.history = record.extent().history;
  task.has_just_lost_lease = true;
  if (interrupted) {
    snapshot.state = interrupted->state;
    snapshot.failure = loss;
    return interrupted->retry_delay;
  }
  --snapshot.attempt_count;
  ++task.lost_lease_count;
  if (task.lost_lease_count == 1 || task.is_cancelling) {
    snapshot.state = TaskState::kQueued;
  } else if (task.lost_lease_count == 2) {
    snapshot.state = TaskState::kScheduled;
    std::random_device random;
    return lease * std::uniform_real_distribution()(random);
  } else {
    snapshot.state = TaskState::kFailed;
    snapshot.failure = {FailureReason::kLeaseLost,
                        "three times, the replica that ran it died or lost the database"};
  }
  return {};
}

}  // namespace threadmill::service::postgres
