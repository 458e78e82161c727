#include "service/backends/postgres/upkeep/transitions.h"

#include <algorithm>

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

void LoseLease(TaskRow& task, const LostLease& lease, absl::Time now, Duration pause) {
  TaskHandle::Snapshot& snapshot = task.snapshot;
  TaskOutput record;
  record.Restore({}, snapshot.output.history);
  record.AddToHistory(
      {task.attempt_number(), *snapshot.start_time, lease.expire_time, lease.instance,
       Failure{FailureReason::kLeaseLost, "its replica died or lost the database"}});
  snapshot.output.history = record.extent().history;
  --snapshot.attempt_count;
  ++task.lost_lease_count;
  if (task.lost_lease_count == 1 || task.is_cancelling) {
    snapshot.state = TaskState::kQueued;
    task.due_time = lease.expire_time;
  } else if (task.lost_lease_count == 2) {
    snapshot.state = TaskState::kScheduled;
    task.due_time = now + absl::FromChrono(pause);
  } else {
    snapshot.state = TaskState::kFailed;
    snapshot.failure = {FailureReason::kLeaseLost,
                        "three times, the replica that ran it died or lost the database"};
  }
}

}  // namespace threadmill::service::postgres
