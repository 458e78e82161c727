// What a full pool does with one more task.
#include "absl/strings/str_cat.h"
#include "admission_rule.h"
#include "pool_core.h"
#include "threadmill/internal/event.h"

namespace threadmill::internal {

Admission PoolCore::Reject(Task& task, int priority, DeferredWork& deferred) {
  if (settings_.rejection == RejectionPolicy::kDiscardOldest) {
    queue_.SetLaneOpen(false);  // Or a thread could make room while a task is dropped for it.
    if (HasRoom()) return {.ticket = Enqueue(task, priority)};
  }
  Admission rejection = PlanRejection(task);
  if (!rejection.status.ok()) return rejection;
  deferred.answer.emplace_back(PendingTask{.task = queue_.RemoveOldest()}, DiscardedError());
  return {.ticket = Enqueue(task, priority)};
}

Admission PoolCore::PlanRejection(Task& task) {
  RejectionPolicy policy = settings_.rejection;
  if (policy == RejectionPolicy::kDiscardOldest) {
    if (!queue_.Below(SpokenFor() + 1)) return {};
    policy = RejectionPolicy::kDiscard;
  }
  if ((policy == RejectionPolicy::kBlock && OwnsCurrentThread()) ||
      (policy == RejectionPolicy::kCallerRuns && (settings_.paused || IsHeld(task)))) {
    policy = RejectionPolicy::kAbort;
  }
  return {
      .status = absl::ResourceExhaustedError(absl::StrCat(
          "pool \"", options_.name, "\" is full", settings_.paused ? " and paused" : "",
          " (max_size ", settings_.max_size, ", queue_capacity ", settings_.queue_capacity, ")")),
      .policy = policy};
}

absl::StatusOr<Ticket> PoolCore::ApplyPolicy(Task& task, const TaskOptions& options,
                                             const Admission& admission) {
  if (admission.status.ok()) return admission.ticket;
  NoteSlowCode(/*for_callback=*/true);
  absl::Status verdict;
  switch (admission.policy) {
    case RejectionPolicy::kAbort:
      verdict = admission.status;
      break;
    case RejectionPolicy::kCallerRuns: {
      const ExecutorScope scope(this);
      task(stop_token_);
      break;
    }
    case RejectionPolicy::kDiscard:
    case RejectionPolicy::kDiscardOldest:
      break;
    case RejectionPolicy::kBlock:
      return BlockForRoom(task, options);
    case RejectionPolicy::kCustom:
      verdict = options_.rejection_handler(task, handle_);
  }
  if (task) task.Drop(verdict.ok() ? DiscardedError() : verdict);
  if (!verdict.ok()) return verdict;
  return Ticket();
}

absl::StatusOr<Ticket> PoolCore::BlockForRoom(Task& task, const TaskOptions& options) {
  absl::StatusOr<Ticket> result = Ticket();
  Event answered;
  ExecuteWhenRoom(std::move(task), options, [&](absl::StatusOr<Ticket> admitted) {
    result = std::move(admitted);
    answered.Set();
  });
  answered.Spin();
  answered.Wait();
  return result;
}

absl::Status PoolCore::DiscardedError() const {
  return absl::AbortedError(absl::StrCat("discarded, as pool \"", options_.name, "\" was full"));
}

}  // namespace threadmill::internal
