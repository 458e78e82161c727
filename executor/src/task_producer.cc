#include "threadmill/internal/task_producer.h"

#include "threadmill/internal/catch.h"

namespace threadmill::internal {

struct TaskProducer::Call {
  void operator()(const std::stop_token& stop) const {
    const ExecutorScope scope(producer->executor_ != nullptr ? producer->executor_
                                                             : current_executor);
    producer->RunTask(stop);
  }
  void OnDone() const { producer->EndTask(nullptr); }
  void OnDropped(const absl::Status& reason) const {
    producer->EndTask(Dropped(reason.ok() ? absl::CancelledError("the task was dropped") : reason));
  }

  TaskProducer* producer;
};

// The task may end before `place` returns. Whichever of the two comes second notifies, so that the
// executor's refusal can still replace the CANCELLED of a task that the executor merely destroyed.
template <typename F>
void TaskProducer::PlaceWith(F place, ListenerList& ready) {
  Ticket ticket;
  FailurePtr refusal;
  std::exception_ptr thrown = Catch([&] {
    Task task = Call{this};
    const absl::StatusOr<Ticket> placed = place(task);
    if (placed.ok()) {
      ticket = *placed;
    } else {
      refusal = Dropped(placed.status());
    }
  });
  if (thrown) refusal = Thrown(std::move(thrown));

  std::shared_ptr<TaskHolder> holder;
  {
    const Locked lock(owner_.lock_);
    if (refusal) refusal_.swap(refusal);
    ticket_ = ticket;
    if (phase_ == Phase::kEnded) {
      holder.swap(holder_);
      ready.PushBack(*this);
      return;
    }
    phase_ = Phase::kPlaced;
    if (owner_.decided()) holder = holder_;
  }
  if (holder) holder->Remove(ticket);  // `Withdraw` came too early.
}

void TaskProducer::Place(WhenFull when_full, ListenerList& ready) {
  PlaceWith([&](Task& task) { return executor_->Place(task, when_full); }, ready);
}

void TaskProducer::Place(Placer place, ListenerList& ready) {
  PlaceWith(
      [&](Task& task) -> absl::StatusOr<Ticket> {
        const absl::StatusOr<TaskLocation> location = place(task);
        if (!location.ok()) return location.status();
        holder_ = location->holder.lock();
        return location->ticket;
      },
      ready);
}

void TaskProducer::EndTask(FailurePtr refusal) {
  {
    std::shared_ptr<TaskHolder> holder;
    const Locked lock(owner_.lock_);
    if (!refusal_) refusal_.swap(refusal);
    if (std::exchange(phase_, Phase::kEnded) == Phase::kUnplaced) return;
    holder.swap(holder_);
  }
  NotifyOne(*this);
}

void TaskProducer::Withdraw() {
  const TaskLocation location = Locate();
  if (const auto holder = location.holder.lock()) holder->Remove(location.ticket);
}

TaskLocation TaskProducer::Locate() const {
  const Locked lock(owner_.lock_);
  if (phase_ != Phase::kPlaced) return {.ticket = ticket_};
  return {holder_, ticket_};
}

}  // namespace threadmill::internal
