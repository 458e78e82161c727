// What the parts of the PostgreSQL backend share.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "service/backends/backend.h"
#include "service/backends/postgres/store/task_row.h"

namespace threadmill::service::postgres {

// This replica, as of the latest load of its configuration.
struct Replica {
  // Null if this replica lacks the handler.
  std::shared_ptr<HandlerCounters> CountersOf(const std::string& pool_name,
                                              const std::string& handler) const {
    for (const std::shared_ptr<Pool>& pool : pools) {
      const std::shared_ptr<const Pool::Routes> routes = pool->routes();
      if (pool->name() == pool_name && routes->contains(handler))
        return routes->at(handler)->counters;
    }
    return nullptr;
  }
  // For the replica that committed those tasks' final state.
  void CountEnded(const std::string& pool_name, const std::string& handler, TaskState state,
                  std::int64_t count = 1) const {
    if (const auto counters = CountersOf(pool_name, handler)) counters->ended(state) += count;
  }

  Limits limits = {};
  Retention retention = {};
  Pools pools = {};  // Local pools too. It is empty only before the first load.
};

// Tells the other parts, on every replica, of a change that has been committed. Any hint may be
// lost, since polling finds the same.
struct Hint {
  std::set<std::string> queued = {};  // Pools.
  std::vector<std::int64_t> ended = {};
  bool cancel_requested = false;
  bool submitted = false;  // Through `threadmill_submit`.
  bool settings_changed = false;
  std::map<std::string, Duration> holds = {};  // By handler: its backend asked for such a pause.
  // These two stay on this replica.
  Deadline alarm = kNever;
  std::vector<std::shared_ptr<const TaskRow>> results = {};  // Also ended; they spare a query.
};

// Thread-safe.
struct Context : BackendContext {
  const PostgresConfig config;
  const std::function<void(Hint)> announce;  // It does not block.
  AtomicSnapshot<Replica> replica = {};
};

}  // namespace threadmill::service::postgres
