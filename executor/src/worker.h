// One pool thread's own state.
#pragma once

#include <cstdint>
#include <optional>

#include "threadmill/adaptive_limit.h"
#include "threadmill/internal/event.h"
#include "threadmill/task.h"
#include "threadmill/thread.h"

namespace threadmill::internal {

// The pool's lock guards `activity` and `outcome`.
struct Worker {
  enum class Activity : std::uint8_t {
    kBusy,        // Has a task. In every other activity the thread counts as idle.
    kSearching,   // Will look at the queue shortly, so nobody else need be woken.
    kParked,      // In the idle stack.
    kInSlowCode,  // In user code that may take long: a start hook or destructor.
    kInCallback,  // In a future's callback, which is likely to. The pool would rather grow.
  };

  Activity activity = Activity::kInSlowCode;
  // What an adaptive pool is to record of the current task. Nothing, if that has reported its own.
  std::optional<TaskOutcome> outcome = TaskOutcome::kSuccess;
  // Set first when the thread may begin, and then each time it is taken off the idle stack.
  Event wake;
  // Written before the thread may begin.
  Task first_task;
  Thread thread;
};

}  // namespace threadmill::internal
