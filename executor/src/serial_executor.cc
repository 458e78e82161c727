#include "threadmill/serial_executor.h"

#include <map>
#include <stop_token>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/strings/str_cat.h"
#include "threadmill/internal/backoff_lock.h"
#include "uncaught.h"

namespace threadmill {

using internal::Locked;

class SerialExecutor::Core final : public internal::TaskSink {
 public:
  Core(std::shared_ptr<TaskSink> below, std::int64_t capacity)
      : below_(std::move(below)), capacity_(capacity) {}

  absl::StatusOr<Ticket> Place(Task& task, internal::WhenFull when_full) override {
    if (!task) return absl::InvalidArgumentError("the task is empty");
    Ticket ticket;
    bool needs_runner = false;
    bool is_shut_down = false;
    {
      const Locked lock(lock_);
      is_shut_down = is_shut_down_;
      if (!is_shut_down && (capacity_ == kUnbounded || when_full == internal::WhenFull::kWait ||
                            std::ssize(queue_) + (is_in_task_ ? 1 : 0) <= capacity_)) {
        ticket = {line_, ++last_place_};
        queue_.emplace_hint(queue_.end(), ticket.place, std::exchange(task, {}));
        needs_runner = !std::exchange(has_runner_, true);
      }
    }
    if (task) return Refuse(task, is_shut_down);
    if (!needs_runner) return ticket;
    const std::shared_ptr<Core> self = Share();  // A task may destroy the executor.
    Task runner = Runner{self};
    const absl::StatusOr<Ticket> placed = below_->Place(runner, when_full);
    return placed.ok() ? ticket : placed;
  }

  Task Remove(Ticket ticket) override {
    const Locked lock(lock_);
    auto node = queue_.extract(ticket.place);
    return node.empty() ? Task() : std::move(node.mapped());
  }

  int Concurrency() const override { return 0; }

 private:
  // After so many tasks a runner goes to the back of a pool's queue, if there is room, so that a
  // busy serial executor does not keep a thread from others.
  static constexpr int kTasksPerTurn = 64;

  // The task that the executor below sees. At most one has a `core`.
  struct Runner {
    void operator()(const std::stop_token& stop) const { core->Run(stop); }
    void OnDropped(const absl::Status& reason) const {
      if (core) core->DropAll(reason);
    }

    std::shared_ptr<Core> core;
  };

  std::shared_ptr<Core> Share() { return std::static_pointer_cast<Core>(shared_from_this()); }

  absl::Status Refuse(Task& task, bool is_shut_down) const {
    absl::Status refusal =
        is_shut_down ? absl::UnavailableError("the serial executor's pool is shut down")
                     : absl::ResourceExhaustedError(absl::StrCat(
                           "the serial executor is full (queue_capacity ", capacity_, ")"));
    task.Drop(refusal);
    return refusal;
  }

  void Run(const std::stop_token& stop) {
    const internal::ExecutorScope scope(this);
    do {
      for (int count = 0; count < kTasksPerTurn; ++count) {
        if (stop.stop_requested()) {
          DropAll(absl::CancelledError("the serial executor was asked to stop"));
          return;
        }
        Task task = TakeNext();
        if (!task) return;
        if (const auto thrown = internal::Catch([&] { task.Run(stop); })) {
          internal::ReportUncaught(thrown);
        }
        EndTask();
        task.Finish();
      }
    } while (!Yield());
  }

  Task TakeNext() {
    const Locked lock(lock_);
    has_runner_ = is_in_task_ = !queue_.empty();
    return queue_.empty() ? Task() : std::move(queue_.extract(queue_.begin()).mapped());
  }

  // Before the task's future completes, so that whoever waited for it finds room.
  void EndTask() {
    const Locked lock(lock_);
    is_in_task_ = false;
  }

  bool Yield() {
    Task next = Runner{Share()};
    const absl::Status placed = below_->PlaceIfRoom(next).status();
    if (placed.ok()) return true;
    next.target<Runner>()->core = nullptr;
    const Locked lock(lock_);
    is_shut_down_ = absl::IsUnavailable(placed);
    return false;
  }

  void DropAll(const absl::Status& reason) {
    std::map<std::uint64_t, Task> dropped;
    {
      const Locked lock(lock_);
      has_runner_ = false;
      dropped.swap(queue_);
    }
    for (auto& [place, task] : dropped) task.Drop(reason);
  }

  const std::shared_ptr<TaskSink> below_;
  const std::int64_t capacity_;
  const std::uint64_t line_ = internal::NewTicketLine();
  internal::BackoffLock lock_;
  std::map<std::uint64_t, Task> queue_ ABSL_GUARDED_BY(lock_);
  std::uint64_t last_place_ ABSL_GUARDED_BY(lock_) = 0;
  bool has_runner_ ABSL_GUARDED_BY(lock_) = false;
  bool is_in_task_ ABSL_GUARDED_BY(lock_) = false;
  // Or tasks that submit tasks could keep a pool from terminating.
  bool is_shut_down_ ABSL_GUARDED_BY(lock_) = false;
};

SerialExecutor::SerialExecutor(Executor& executor, std::int64_t queue_capacity)
    : core_(std::make_shared<Core>(internal::SinkOf(executor), queue_capacity)) {}

absl::Status SerialExecutor::Execute(Task task) {
  return core_->Place(task, internal::WhenFull::kApplyPolicy).status();
}

std::shared_ptr<internal::TaskSink> SerialExecutor::GetTaskSink() { return core_; }

}  // namespace threadmill
