#include "service/handlers/worker/recycling.h"

#include <algorithm>
#include <chrono>

namespace threadmill::service {

// A limit of 1 is there to keep tasks apart, so it always holds.
std::int64_t ExactTaskLimit(const WorkerVersion& version, std::int64_t served) {
  // Waiting this long for a successor is worth keeping `max_tasks` exact.
  constexpr std::chrono::milliseconds kQuickLoad(100);
  const std::int64_t limit = version.config.max_tasks;
  if (limit == 0 || (limit > 1 && version.load_time >= kQuickLoad)) return 0;
  return std::max(limit, served + 1);  // It may have passed the limit while loads were slow.
}

// A worker that fails a task after using over half of what `memory_limit` left it has probably met
// that limit. Like one that asks to retire with an error, it would fail the next task too, so it
// does not serve until its successor is ready.
Recycling PlanRecycling(const WorkerConfig& config, const WorkerRecord& record, MemoryUse memory,
                        std::int64_t baseline_data) {
  using When = Recycling::When;
  const std::int64_t limit = config.program.memory_limit;
  const bool is_at_limit =
      record.has_failed && limit > 0 && memory.largest_data > (baseline_data + limit) / 2;
  const bool is_used_up = config.max_tasks > 0 && record.served >= config.max_tasks;
  const char* cause = nullptr;
  if (config.max_memory > 0 && memory.resident > config.max_memory) cause = "max_memory";
  if (is_at_limit) cause = "memory_limit";
  if (record.asks_to_retire) cause = "it asked";
  if (is_at_limit || record.retires_with_error || (is_used_up && record.task_limit > 0)) {
    return {When::kAtOnce, cause};
  }
  return {cause != nullptr || is_used_up ? When::kOnceSuccessorIsReady : When::kNever, cause};
}

}  // namespace threadmill::service
