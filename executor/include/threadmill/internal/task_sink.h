// What futures, chains and loops need of an executor, beyond `Execute`.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/admission.h"
#include "threadmill/duration.h"
#include "threadmill/task.h"

namespace threadmill::internal {

struct Worker;
// Not null while this thread is a pool's, in a task's `OnDone`.
inline thread_local Worker* finishing_worker = nullptr;
void HandOverQueue(bool for_callback);

// For a pool thread that is about to run user code, a destructor included, from a task's `OnDone`:
// hands its duty to look at the queue to another thread. Does nothing elsewhere.
inline void NoteSlowCode(bool for_callback = false) {
  if (finishing_worker != nullptr) HandOverQueue(for_callback);
}

// Somewhere that a task waits, and from which a cancelled future takes it.
class TaskHolder {
 public:
  virtual Task Remove(Ticket ticket) = 0;
  virtual Duration TimeUntilDue(Ticket /*ticket*/) const { return {}; }
  // Runs the task now if it waits only for a thread of the caller's own pool. Says whether it did.
  virtual bool RunOnOwnThread(Ticket /*ticket*/) { return false; }

 protected:
  ~TaskHolder() = default;
};

struct TaskLocation {
  std::weak_ptr<TaskHolder> holder = {};
  Ticket ticket = {};
};

// What becomes of a task whose executor is full.
enum class WhenFull : std::uint8_t {
  kApplyPolicy,
  // The same, except that in place of blocking or refusing a pool's thread, `kBlock` is `kWait`.
  kApplyPolicyToStage,
  // The task waits for room, and the caller does not.
  kWait,
};

// Takes tasks for an executor. The library's own executors share theirs, and it refuses tasks once
// its executor is gone.
class TaskSink : public TaskHolder, public std::enable_shared_from_this<TaskSink> {
 public:
  // `Execute`, with the ticket for `Remove`. It leaves `task` empty.
  virtual absl::StatusOr<Ticket> Place(Task& task, WhenFull when_full) = 0;

  // Takes `task` only if there is room for it, and applies no rejection policy. UNAVAILABLE if
  // the executor is shut down, and UNIMPLEMENTED if it cannot promise that.
  virtual absl::StatusOr<Ticket> PlaceIfRoom(Task& /*task*/) {
    return absl::UnimplementedError("");
  }

  // How many of its threads a parallel loop should use.
  virtual int Concurrency() const = 0;

  // Hears of an exception that one of its tasks left in a future, and that nobody read.
  virtual void ReportUnread(const std::exception_ptr& thrown);

 protected:
  ~TaskSink() = default;
};

// The pool that owns this thread, if one does.
inline thread_local TaskSink* this_threads_pool = nullptr;
// The executor whose task this thread is running. It is null in a future's callback.
inline thread_local TaskSink* current_executor = nullptr;

// Sets `current_executor` for its own lifetime.
class ExecutorScope {
 public:
  explicit ExecutorScope(TaskSink* executor) : outer_(std::exchange(current_executor, executor)) {}
  ExecutorScope(const ExecutorScope&) = delete;
  ExecutorScope& operator=(const ExecutorScope&) = delete;
  ~ExecutorScope() { current_executor = outer_; }

 private:
  TaskSink* const outer_;
};

// A number for `Ticket::line` that nothing else in the process has.
std::uint64_t NewTicketLine();

}  // namespace threadmill::internal
