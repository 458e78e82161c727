// How a task gets into a pool, or does not.
#include <optional>

#include "absl/strings/str_cat.h"
#include "admission_rule.h"
#include "pool_core.h"

namespace threadmill::internal {

Admission PoolCore::Offer(Task& task, const TaskOptions& options) {
  const Ticket ticket = TryQueue(task, options);
  return ticket.line != 0 ? Admission{.ticket = ticket} : OfferSlowly(task, options);
}

Admission PoolCore::OfferSlowly(Task& task, const TaskOptions& options) {
  if (!task) return {.status = absl::InvalidArgumentError("the task is empty")};
  {
    Change change(*this);
    switch (Decide(task, IsReserved(options))) {
      case Step::kRefuse:
        ++rejected_;
        return {.status = ShutDownError()};
      case Step::kDecline:
        ++rejected_;
        return {.status = std::move(declined_)};
      case Step::kFillSlot:
        return {.ticket = FillSlot(task, options.priority)};
      case Step::kQueue:
        return {.ticket = Enqueue(task, options.priority)};
      case Step::kReject:
        ++rejected_;
        return Reject(task, options.priority, change);
      case Step::kStartThread:
        CountNewThread();
    }
  }
  return StartThreadWith(task, options);
}

Forecast PoolCore::Predict(Task& task) {
  const Locked lock(lock_);
  switch (Decide(task, /*reserved=*/false)) {
    case Step::kRefuse:
      return {.status = ShutDownError()};
    case Step::kDecline:
      return {.status = std::move(declined_)};
    case Step::kFillSlot:
    case Step::kStartThread:
      return {.starts = true};
    case Step::kReject: {
      Admission rejection = PlanRejection(task);
      return {.status = std::move(rejection.status), .policy = rejection.policy, .is_full = true};
    }
    case Step::kQueue:
      break;
  }
  return {.starts = has_limits_ ? WouldStartUnderLimits(task) : queue_.Below(AvailableThreads())};
}

// The thread is already counted.
Admission PoolCore::StartThreadWith(Task& task, const TaskOptions& options) {
  PendingTask first = {std::move(task), options.priority, IsReserved(options)};
  DeferredWork deferred;
  const absl::StatusOr<Ticket> admitted = StartThread(first, deferred);
  Run(deferred);
  task = std::move(first.task);
  return {.status = admitted.status(), .ticket = admitted.value_or(Ticket())};
}

// A task that waits for room, and whose first ticket stays good until the task ends.
class PoolCore::TrackedTask {
 public:
  TrackedTask(std::shared_ptr<PoolCore> pool, std::uint64_t waiting_place, Task task)
      : pool_(std::move(pool)), waiting_place_(waiting_place), task_(std::move(task)) {}

  void operator()(const std::stop_token& stop) { task_.Run(stop); }
  void OnDone() {
    Forget();
    task_.Finish();
  }
  void OnDropped(const absl::Status& reason) {
    Forget();
    task_.Drop(reason);
  }

 private:
  void Forget() {
    const Locked lock(pool_->lock_);
    pool_->queue_places_.erase(waiting_place_);
  }

  std::shared_ptr<PoolCore> pool_;
  std::uint64_t waiting_place_;
  Task task_;
};

absl::StatusOr<Ticket> PoolCore::Place(Task& task, WhenFull when_full) {
  if (const Ticket ticket = TryQueue(task, {}); ticket.line != 0) return ticket;
  if (when_full != WhenFull::kApplyPolicy) {
    Change change(*this);
    if (when_full == WhenFull::kWait ||
        (settings_.rejection == RejectionPolicy::kBlock && this_threads_pool != nullptr)) {
      return AddWaiting({.task = TrackedTask(Share(), waiting_.next_place(), std::move(task)),
                         .is_tracked = true},
                        change);
    }
  }
  return ApplyPolicy(task, {}, OfferSlowly(task, {}));
}

absl::StatusOr<Ticket> PoolCore::PlaceIfRoom(Task& task) {
  {
    const Change change(*this);
    const Step step = Decide(task, /*reserved=*/false);
    if (step == Step::kQueue) return Enqueue(task, /*priority=*/0);
    if (step == Step::kRefuse) return ShutDownError();
    if (step == Step::kFillSlot) return FillSlot(task, /*priority=*/0);
    if (step != Step::kStartThread) return absl::ResourceExhaustedError("");
    CountNewThread();
  }
  const Admission admission = StartThreadWith(task, {});
  if (!admission.status.ok()) return admission.status;
  return admission.ticket;
}

void PoolCore::OfferBatch(std::span<Offering> batch) {
  for (auto item = batch.begin(); item != batch.end(); ++item) {
    {
      const Change change(*this);
      while (item->task && Decide(item->task, IsReserved(item->options)) == Step::kQueue) {
        item->admission = {.ticket = Enqueue(item->task, item->options.priority)};
        if (++item == batch.end()) return;
      }
    }
    item->admission = OfferSlowly(item->task, item->options);
  }
}

Ticket PoolCore::ExecuteWhenRoom(Task task, const TaskOptions& options,
                                 AdmissionCallback on_admitted) {
  PendingTask pending = {std::move(task), options.priority, IsReserved(options),
                         std::move(on_admitted)};
  Change change(*this);
  return AddWaiting(std::move(pending), change);
}

Ticket PoolCore::AddWaiting(PendingTask pending, DeferredWork& deferred) {
  if (!pending.task) {
    deferred.answer.emplace_back(std::move(pending),
                                 absl::InvalidArgumentError("the task is empty"));
  } else if (!Accepts(pending.reserved)) {
    deferred.answer.emplace_back(std::move(pending), ShutDownError());
  } else {
    return {.line = waiting_line_, .place = waiting_.Add(std::move(pending))};
  }
  return {};
}

// Room goes to waiting tasks in the very change that makes it, so no newcomer overtakes them.
void PoolCore::AdmitWaiting(DeferredWork& deferred) {
  while (!waiting_.empty()) {
    const Step step = Decide(waiting_.front().task, waiting_.front().reserved);
    if (step == Step::kStartThread) {
      AddThread(waiting_.PopFront(), deferred);
    } else if (step == Step::kQueue || step == Step::kFillSlot) {
      const std::uint64_t place = waiting_.front_place();
      PendingTask pending = waiting_.PopFront();
      const Ticket ticket = step == Step::kQueue ? Enqueue(pending.task, pending.priority)
                                                 : FillSlot(pending.task, pending.priority);
      if (pending.is_tracked && step == Step::kQueue) queue_places_.emplace(place, ticket.place);
      deferred.answer.emplace_back(std::move(pending), ticket);
    } else if (step == Step::kDecline) {
      deferred.answer.emplace_back(waiting_.PopFront(), std::move(declined_));
    } else {
      return;
    }
  }
}

// After a thread failed to start. If none is left, all that counted on it ends with the failure.
absl::StatusOr<Ticket> PoolCore::QueueForExistingThread(PendingTask& pending,
                                                        const absl::Status& failure,
                                                        DeferredWork& deferred) {
  if (threads_ == 0 && !settings_.paused) {
    // Copies of one status share a count, which ThreadSanitizer cannot follow through abseil.
    const auto fail = [&](PendingTask other) {
      deferred.answer.emplace_back(std::move(other),
                                   absl::Status(failure.code(), failure.message()));
    };
    while (Task task = queue_.RemoveNext()) fail({.task = std::move(task)});
    while (!waiting_.empty()) fail(waiting_.PopFront());
    return failure;
  }
  if (!pending.task || !Accepts(pending.reserved) || !HasRoom()) return failure;
  return Enqueue(pending.task, pending.priority);
}

Task PoolCore::TakeNextIf(const std::function<bool(Task&)>& wanted) {
  Change change(*this);
  if (settings_.paused || threads_ > settings_.max_size || BusyThreads() > Limit()) return {};
  if (!queue_.empty()) return queue_.PopIf(wanted);
  if (waiting_.empty() || !wanted(waiting_.front().task) || queue_.limits() != nullptr) return {};
  PendingTask pending = waiting_.PopFront();
  Task task = std::move(pending.task);
  change.answer.emplace_back(std::move(pending), Ticket());
  return task;
}

absl::StatusOr<std::vector<Ticket>> PoolCore::QueueSnapshot(
    const std::function<bool(Task&)>& wanted) {
  std::vector<Ticket> tickets;
  const auto list = [&](std::uint64_t line) {
    return [&, line](std::uint64_t place, Task& task) {
      if (!wanted || wanted(task)) tickets.push_back({line, place});
    };
  };
  const Locked lock(lock_);
  tickets.reserve(queue_.counts().size + waiting_.reserved());  // So that nothing throws later.
  if (!queue_.VisitTasks(list(queue_line_))) {
    return absl::UnimplementedError("the pool's WorkQueue does not override VisitTasks");
  }
  waiting_.VisitReserved(list(waiting_line_));
  return tickets;
}

Task PoolCore::Remove(Ticket ticket) {
  Change change(*this);
  return Take(ticket, change);
}

Task PoolCore::Take(Ticket ticket, DeferredWork& deferred) {
  if (ticket.line == waiting_line_) {
    const auto moved = queue_places_.find(ticket.place);
    if (moved != queue_places_.end()) ticket = {queue_line_, moved->second};
  }
  if (ticket.line == queue_line_) {
    Task task = queue_.Remove(ticket.place);
    // A last thread that stayed only for the queue may now time out.
    if (task && (settings_.paused || has_limits_) && queue_.empty()) WakeAll(deferred);
    return task;
  }
  if (ticket.line != waiting_line_) return {};
  std::optional<PendingTask> pending = waiting_.Remove(ticket.place);
  if (!pending) return {};
  Task task = std::move(pending->task);
  deferred.answer.emplace_back(*std::move(pending), absl::CancelledError("the task was removed"));
  return task;
}

absl::Status PoolCore::ShutDownError() const {
  return absl::UnavailableError(absl::StrCat("pool \"", options_.name, "\" is shut down"));
}

}  // namespace threadmill::internal
