// Lists stored tasks, on a connection of its own.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "service/backends/backend.h"
#include "service/backends/postgres/connection.h"
#include "service/backends/postgres/stored_task.h"
#include "service/backends/postgres/task_row.h"
#include "service/base/mutex.h"
#include "service/base/status.h"

namespace threadmill::service::postgres {

// Thread-safe. Everything here blocks.
class Lister {
 public:
  explicit Lister(const PostgresConfig& config) : connection_(config.url, "listing") {}

  absl::Status Open() ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return connection_.Open();
  }

  // As `Backend::List`.
  absl::StatusOr<Tasks> List(const TaskFilter& filter, const std::string& after)
      ABSL_LOCKS_EXCLUDED(mutex_) {
    std::optional<TaskKey> last = after.empty() ? TaskKey() : TaskKey::Parse(after);
    if (!last) return Invalid("page_token did not come from ListTasks");
    const Lock lock(mutex_);
    // The other connections are in constant use. This one could have died unnoticed.
    if (Clock::now() - std::exchange(last_listed_, Clock::now()) > Connection::kTimeout) {
      connection_.Close();
    }
    Tasks tasks;
    while (tasks.empty()) {
      const absl::StatusOr<Rows> rows = connection_.Run(
          kList, {{"after", Bigint(last->number)},
                  {"pool", Bytea(filter.pool)},
                  {"state", Bigint(filter.state ? static_cast<int>(*filter.state) : 0)}});
      if (!rows.ok()) return StoreUnavailable();
      if (rows->size() == 0) break;
      for (Row row : *rows) {
        const bool matches = row.Integer() != 0;
        const auto found = std::make_shared<TaskRow>(TaskRow::Read(row));
        found->log = row.Bytes();
        last = found->key;
        if (!matches) continue;
        const auto task = std::make_shared<StoredTask>(/*follow=*/false);
        task->Update(found);
        tasks.push_back(task);
      }
    }
    return tasks;
  }

 private:
  // It reads a limited stretch of the table, so that a rare match makes no long statement. The last
  // row of the stretch comes back in any case, to go on from.
  static constexpr const char* kList = R"(
SELECT matches, {TASK_COLUMNS}, log FROM (
  SELECT *, row_number() OVER (ORDER BY number) = 50000 AS is_last,
    (@pool = '' OR convert_to(pool, 'UTF8') = @pool) AND @state IN (0, state) AS matches
  FROM threadmill_tasks WHERE number > @after ORDER BY number LIMIT 50000) AS stretch
WHERE matches OR is_last ORDER BY number LIMIT 128)";

  Mutex mutex_;
  Connection connection_ ABSL_GUARDED_BY(mutex_);
  Deadline last_listed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
