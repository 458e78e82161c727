// What the parts of the PostgreSQL backend share.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "service/backends/backend.h"
#include "service/backends/postgres/store/task_row.h"

namespace threadmill::service::postgres {

// This replica, as of the latest load of its configuration.
struct Replica {
  std::vector<std::shared_ptr<const Route>> DurableRoutes() const;
  // Null if this replica lacks the task's handler.
  std::shared_ptr<HandlerCounters> CountersOf(const TaskRow& task) const;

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

// The one place where a stored task ends. The replica that has committed its final state counts it,
// logs it, and adds it to `hint`. `counters` may be null.
void RecordEnd(TaskRow task, HandlerCounters* counters, Hint& hint);

// Thread-safe.
struct Context : BackendContext {
  // For the rows that a committed statement returned, without their results. It records the end of
  // those that have ended. One that is still RUNNING must have been asked to cancel.
  void AnnounceChanged(std::vector<TaskRow> tasks) const;

  const PostgresConfig config;
  const std::function<void(Hint)> announce;  // It does not block.
  AtomicSnapshot<Replica> replica = {};
};

}  // namespace threadmill::service::postgres
