// What the parts of the PostgreSQL backend share.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "service/backends/backend.h"
#include "service/backends/postgres/store/task_row.h"

namespace threadmill::service::postgres {

// This replica, as of the latest load of its configuration.
struct Replica {
  // Null if this replica lacks the task's handler, or has it in another pool.
  std::shared_ptr<const Route> RouteOf(const TaskRow& task) const {
    const auto found = FindRoute(pools, task.request.handler);
    return found.ok() && found->first->name() == task.pool ? found->second : nullptr;
  }

  Limits limits = {};
  Retention retention = {};
  Shares shares = {};
  Pools pools = {};  // Local pools too. It is empty only before the first load.
};

// Tells the other parts, on every replica, of a change that has been committed. Any hint may be
// lost, since polling finds the same.
struct Hint {
  std::set<std::string> queued = {};       // Pools.
  std::vector<std::int64_t> changed = {};  // Tasks that have ended, forked, or have more output.
  bool checks_claims = false;              // A running task is to be cancelled, or is now watched.
  bool submitted = false;                  // Through `threadmill_submit`.
  bool settings_changed = false;           // Or a handler is held.
  bool owes_follow_up = false;
  bool has_free_fork = false;
  // The rest stay on this replica.
  std::set<std::string> claimed = {};  // Pools whose admission has claimed tasks for them.
  Deadline due = kNever;               // Of a delay or a `queue_timeout`.
  std::vector<std::shared_ptr<const TaskRow>> results = {};  // They spare a query.
};

// Thread-safe.
struct Context : BackendContext {
  const PostgresConfig config;
  const std::function<void(Hint)> announce;  // It does not block.
  // Whether any connection that tasks depend on is failing.
  const std::function<bool()> is_failing;
  AtomicSnapshot<Replica> replica = {};
  std::atomic<bool> is_exiting = false;  // See `Backend::BeginExit`.
};

}  // namespace threadmill::service::postgres
