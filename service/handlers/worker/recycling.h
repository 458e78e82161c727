// When to replace a worker that has served many tasks, has grown, or asks for that.
#pragma once

#include <cstdint>

#include "service/handlers/process/process_tree.h"
#include "service/handlers/worker/exchange.h"

namespace threadmill::service {

// The `WorkerRecord::task_limit` for a worker that has served that many.
std::int64_t ExactTaskLimit(const WorkerVersion& version, std::int64_t served);

struct Recycling {
  enum class When : std::uint8_t { kNever, kOnceSuccessorIsReady, kAtOnce };

  When when;
  const char* cause;  // For the log. Null for `max_tasks`, which is routine.
};

// `baseline_data` is its `MemoryUse::largest_data` after its first success, or else when it was
// ready. `memory` is all zeros if it was not measured.
Recycling PlanRecycling(const WorkerConfig& config, const WorkerRecord& record, MemoryUse memory,
                        std::int64_t baseline_data);

}  // namespace threadmill::service
