// Which of a pool's workers to start, to stop, and to recycle because they have served many tasks,
// have grown or ask for that.
#pragma once

#include <cstdint>
#include <span>

#include "service/handlers/process/process_tree.h"
#include "service/handlers/worker/exchange.h"
#include "service/handlers/worker/versions.h"

namespace threadmill::service {

// One worker, across the restarts of its process.
struct WorkerState {
  // Of its process, from the least useful to the most. A retiring one gets no more attempts.
  enum class Phase : std::uint8_t { kAbsent, kRetiring, kLoading, kReady };

  // Whether it runs the `wanted` version, and nothing calls for its replacement.
  bool IsUpToDate(const WorkerVersion* wanted, const Rollout* rollout) const;

  const VersionRef version;
  std::int64_t serial;  // Of its latest process.
  Phase phase = Phase::kAbsent;
  bool was_ready = false;  // And has not failed since.
  bool wants_recycling = false;
  bool is_stopping = false;
  const WorkerVersion* borrower = nullptr;  // That of the attempts that it is lent to.
  Deadline kept_until = {};                 // For the tasks of an old version.
};

struct RolloutStep {
  enum class Action : std::uint8_t { kWait, kStart, kStop, kFinishRollout };

  Action action = Action::kWait;
  VersionRef version = {};              // To start a worker of.
  const WorkerState* worker = nullptr;  // To stop.
  Deadline until = kNever;              // When to plan again, if nothing changes before.
};

// The next step towards one up-to-date worker for each thread. `workers` has the most recently used
// first.
//
// There are never more than `surge` workers beyond the threads. An outdated worker is stopped once
// the others suffice without it, so its successor loads first. With `surge: 0` they may be one
// short instead. A worker of an old version is kept while that version's tasks use it.
RolloutStep PlanRollout(const WorkerVersions& versions, int threads,
                        std::span<const WorkerState* const> workers, Deadline now);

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
