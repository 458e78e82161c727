// What futures, chains and loops need of an executor, beyond `Execute`.
#pragma once

#include <cstdint>
#include <memory>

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

 protected:
  ~TaskHolder() = default;
};

struct TaskLocation {
  std::weak_ptr<TaskHolder> holder = {};
  Ticket ticket = {};
};

// Takes tasks for an executor. The library's own executors share theirs, and it refuses tasks once
// its executor is gone.
class TaskSink : public TaskHolder {
 public:
  // `Execute`, with the ticket for `Remove`. It leaves `task` empty.
  virtual absl::StatusOr<Ticket> Place(Task& task) = 0;

  // Takes `task` only if there is room for it, and applies no rejection policy. UNAVAILABLE if
  // the executor is shut down, and UNIMPLEMENTED if it cannot promise that.
  virtual absl::StatusOr<Ticket> PlaceIfRoom(Task& /*task*/) {
    return absl::UnimplementedError("");
  }

  // How many of its threads a parallel loop should use.
  virtual int Concurrency() const = 0;

 protected:
  ~TaskSink() = default;
};

// A number for `Ticket::line` that nothing else in the process has.
std::uint64_t NewTicketLine();

}  // namespace threadmill::internal
