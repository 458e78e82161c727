// How a future that is already handed out gets a task of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "threadmill/internal/dependency.h"
#include "threadmill/internal/task_sink.h"

namespace threadmill::internal {

// A producer that places at most one task. `Notify` follows a `Place` exactly once, when that call
// has its answer and the task has run or been dropped.
class TaskProducer : public Dependency {
 public:
  using Placer = absl::FunctionRef<absl::StatusOr<TaskLocation>(Task&)>;

 protected:
  // The task will be one of `executor`. If that is null, only a `Placer` can place it.
  TaskProducer(FutureState& owner, std::shared_ptr<TaskSink> executor)
      : owner_(owner), executor_(executor.get()), holder_(std::move(executor)) {}
  ~TaskProducer() = default;

  // `this` may be gone when these return.
  void Place(WhenFull when_full, ListenerList& ready);
  void Place(Placer place, ListenerList& ready);

  // For a producer that will place no task.
  void ReleaseExecutor() { holder_.reset(); }

  // For the owner's `OnCancel` and `location`.
  void Withdraw();
  TaskLocation Locate() const;

  // For a task that has ended without a call of `RunTask`: why.
  FailurePtr TakeRefusal() { return std::move(refusal_); }

  virtual void RunTask(const std::stop_token& stop) noexcept = 0;

 private:
  struct Call;
  enum class Phase : std::uint8_t { kUnplaced, kPlaced, kEnded };

  template <typename F>
  void PlaceWith(F place, ListenerList& ready);
  void EndTask(FailurePtr refusal);

  FutureState& owner_;
  TaskSink* const executor_;
  // The owner's lock guards these. In `kUnplaced`, only the thread that places touches `holder_`.
  Phase phase_ = Phase::kUnplaced;
  std::shared_ptr<TaskHolder> holder_;
  Ticket ticket_;
  FailurePtr refusal_;
};

}  // namespace threadmill::internal
