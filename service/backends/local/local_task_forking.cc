// A task that has forked: it stays RUNNING with no slot, until the `ForkRunner` ends it.
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/backends/local/local_task.h"

namespace threadmill::service {

void LocalTask::SetWaitingParent(bool is_waiting) {
  is_waiting_parent_ = is_waiting;
  if (held_.pool) held_.pool->CountWaitingParents(is_waiting ? +1 : -1);
}

// A task that forks is stored from then on, also if its caller waits for it.
void LocalTask::BeginFork(const ForkPlan& plan, Change& change) {
  EndPhase();
  has_children_ = true;
  SetWaitingParent(true);
  SetFailure(std::nullopt);
  output_.SetPlan(std::make_shared<std::string>(plan.Encode()));
  if (backend_.journal() == nullptr) return AnnounceFork(change);
  if (!is_durable_) storage_ = Storage::kUnwritten;
  is_durable_ = is_plan_unwritten_ = true;
  Save();
  if (OutlivesPool()) Leave(change);
}

void LocalTask::AnnounceFork(Change& change) {
  backend_.tasks().PinChildren(number());
  change.has_forked = true;
  change.tells_parent = request_.lineage().has_parent();
}

void LocalTask::FailUnstoredFork(const absl::Status& refusal, Change& change) {
  is_durable_ = false;
  storage_ = Storage::kNone;
  output_.SetPlan(nullptr);
  SetWaitingParent(false);
  End(TaskState::kFailed,
      Failure{FailureReason::kInternal, "its fork cannot be stored: " + MessageOf(refusal)},
      change);
}

bool LocalTask::StopFork(StopCause cause, Change& change) {
  if (cause == StopCause::kShutdown && (OutlivesPool() || !held_.pool)) {
    if (held_.pool) Leave(change);
    return false;
  }
  if (cause_ != StopCause::kNone) return false;
  cause_ = cause;
  Save();
  change.stops_fork = true;
  return true;
}

bool LocalTask::is_stopping() const {
  const Lock lock(mutex_);
  return cause_ != StopCause::kNone;
}

void LocalTask::EndFork(ForkStore::End end) {
  ForkStore::Outcome& outcome = end.outcome;
  Change change(*this);
  SetWaitingParent(false);
  output_.SetChildren(end.children);
  output_.SetPlan(outcome.rerun_plan.empty()
                      ? nullptr
                      : std::make_shared<std::string>(std::move(outcome.rerun_plan)));
  is_plan_unwritten_ = true;
  if (outcome.state == TaskState::kCancelled) outcome.failure = FailureOfStop();
  output_.AppendLast(std::move(outcome.output), /*spool=*/nullptr).IgnoreError();
  End(outcome.state, std::move(outcome.failure), change);
}

ForkStore::Parent LocalTask::AsParent() const {
  return {static_cast<std::int64_t>(number()), id(), request_.lineage(), output_.plan(),
          request_.client()};
}

ForkStore::Child LocalTask::AsChild() const {
  const Lineage& lineage = request_.lineage();
  const TaskState now = state();  // First, since a task's output is whole before its end shows.
  const OutputExtent output = output_.extent();
  std::shared_ptr<ForkStore::SmallResult> result;
  if (now == TaskState::kSucceeded && output.size <= ForkStore::SmallResult::kLargestOutput &&
      !output.is_on_disk) {
    result = std::make_shared<ForkStore::SmallResult>(
        ForkStore::SmallResult{id(), *ReadOutput(output.attempt, 0, output.size)});
  }
  return {.parent = lineage.parent_number(),
          .position = lineage.position,
          .number = static_cast<std::int64_t>(number()),
          .state = now,
          .has_forked = output.children.has_value(),
          .output_size = output.size,
          .result = std::move(result)};
}

}  // namespace threadmill::service
