// What the parts of the PostgreSQL backend share.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "service/backends/backend.h"
#include "service/backends/postgres/hints.h"
#include "service/backends/postgres/task_row.h"

namespace threadmill::service::postgres {

// This replica, as of the latest load of its configuration.
struct Replica {
  // Counts a task's final state, for the replica that committed it, if that has its handler.
  void CountEnd(const TaskRow& task) const {
    for (const std::shared_ptr<Pool>& pool : pools) {
      const std::shared_ptr<const Pool::Routes> routes = pool->routes();
      if (pool->name() != task.pool || !routes->contains(task.request.handler)) continue;
      ++routes->at(task.request.handler)->counters->ended(task.progress.state);
    }
  }

  Limits limits = {};
  Retention retention = {};
  Pools pools = {};  // Memory pools too. It is empty only before the first load.
};

struct QueueCounts {
  std::int64_t queued = 0;
  std::int64_t scheduled = 0;
};

// Thread-safe.
struct Context : BackendContext {
  const PostgresConfig config;
  Hints& hints;
  AtomicSnapshot<Replica> replica = {};
  AtomicSnapshot<std::map<std::string, QueueCounts>> queues = {};  // By pool, over all replicas.
};

}  // namespace threadmill::service::postgres
