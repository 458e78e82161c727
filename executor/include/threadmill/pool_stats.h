// A snapshot of a pool.
#pragma once

#include <cstdint>
#include <string_view>

#include "threadmill/pool_options.h"

namespace threadmill {

// Only ever moves forward.
enum class RunState : std::uint8_t {
  kRunning,     // Accepts tasks.
  kShutdown,    // Refuses tasks, and finishes those it has.
  kStop,        // Has handed back its queue and asked running tasks to stop.
  kTidying,     // Has no threads and no tasks; `on_terminated` is running.
  kTerminated,  // Is finished.
};

// "running", "shutdown", "stop", "tidying" or "terminated".
std::string_view RunStateName(RunState state);

// All fields describe the same instant.
struct PoolStats {
  RunState run_state = RunState::kRunning;
  // Threads alive.
  int pool_size = 0;
  int largest_pool_size = 0;
  // Threads running a task, or about to take one that is already there for them.
  int active_count = 0;
  // Accepted tasks with no thread free for them. Those that fell due in a full pool, or otherwise
  // wait for room with a reservation, can take it past the capacity.
  std::int64_t queue_depth = 0;
  // Tasks that pool threads and slots have finished, whatever their outcome.
  std::int64_t completed_task_count = 0;
  // Completed, active and queued together.
  std::int64_t task_count = 0;
  // Submissions that met a full or stopped pool, whatever the policy then did.
  std::int64_t rejected_task_count = 0;
  // Tasks waiting for their time, in a `ScheduledExecutor`.
  std::int64_t scheduled_task_count = 0;
  // Submissions waiting for room, under `kBlock` or through `ExecuteWhenRoom`.
  std::int64_t blocked_task_count = 0;
  PoolSettings settings = {};
  // How many threads may run tasks now: `max_size`, or fewer in an adaptive pool.
  int limit = 0;
  // Tasks running in `PoolOptions::slots`, which `task_count` includes; and the slots that are
  // free.
  std::int64_t in_slot_count = 0;
  std::int64_t free_slot_count = 0;
};

}  // namespace threadmill
