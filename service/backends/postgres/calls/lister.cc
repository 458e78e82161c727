#include "service/backends/postgres/calls/lister.h"

#include <utility>

#include "absl/strings/substitute.h"
#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/selection_scan.h"
#include "service/backends/postgres/store/task_row.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kNumbersAtOnce = 100'000;
// The tallies say which pools have tasks in which states, and each such pair has its own stretch
// of the index `threadmill_listing`.
constexpr const char* kList = R"(
SELECT {TASK_COLUMNS}, log FROM threadmill_tasks WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT state::text || ' ' || pool AS stretch FROM threadmill_tallies
    WHERE (@pool = '' OR convert_to(pool, 'UTF8') = @pool) AND state = ANY (@states)
    GROUP BY pool, state HAVING sum(tasks) > 0) AS stretches, LATERAL (
      SELECT number FROM threadmill_tasks
      WHERE state::text || ' ' || pool = stretch AND number + 0 BETWEEN @first AND @last AND $0
      ORDER BY number + 0 $1 LIMIT 128) AS head
  ORDER BY number $1 LIMIT 128))
ORDER BY number $1)";

Tasks AsTasks(const Rows& rows) {
  Tasks tasks;
  for (Row row : rows) {
    const auto found = std::make_shared<TaskRow>(TaskRow::Read(row));
    found->log = row.Bytes();
    const auto task = std::make_shared<StoredTask>(StoredTask::Options());
    task->Update(found);
    tasks.push_back(task);
  }
  return tasks;
}

}  // namespace

absl::Status Lister::Open() {
  const Lock lock(mutex_);
  return connection_.Open();
}

absl::StatusOr<Tasks> Lister::List(const TaskListing& listing, const std::string& after) {
  const std::optional<TaskKey> last = after.empty() ? TaskKey() : TaskKey::Parse(after);
  if (!last) return Invalid("page_token did not come from ListTasks");
  const Lock lock(mutex_);
  // The other connections are in constant use. This one could have died unnoticed.
  if (Clock::now() - std::exchange(last_listed_, Clock::now()) > Connection::kTimeout) {
    connection_.Close();
  }
  static const std::string kOldestFirst = absl::Substitute(kList, SelectionScan::kMatches, "ASC");
  static const std::string kNewestFirst = absl::Substitute(kList, SelectionScan::kMatches, "DESC");
  const std::string& sql = listing.newest_first ? kNewestFirst : kOldestFirst;
  SelectionScan scan(listing, kNumbersAtOnce, last->number);
  while (true) {
    const absl::StatusOr<bool> has_more = scan.Next(connection_);
    if (has_more.ok() && !*has_more) return Tasks();
    const absl::StatusOr<Rows> rows =
        has_more.ok() ? connection_.Run(sql.c_str(), scan.arguments()) : has_more.status();
    if (!rows.ok()) return StoreUnavailable();
    if (rows->size() > 0) return AsTasks(*rows);
  }
}

absl::StatusOr<std::optional<Request>> Lister::FindRequest(const std::string& id) {
  const Lock lock(mutex_);
  const absl::StatusOr<Rows> rows = connection_.Run(
      "SELECT {TASK_COLUMNS}, {REQUEST_COLUMNS} FROM threadmill_tasks WHERE number = @number AND "
      "payload IS NOT NULL",
      {{"number", Bigint(TaskKey::Parse(id).value_or(TaskKey()).number)}});
  if (!rows.ok()) return StoreUnavailable();
  if (rows->size() == 0) return std::nullopt;
  Row row = (*rows)[0];
  TaskRow task = TaskRow::Read(row);
  task.ReadRequest(row);
  return std::move(task.request);
}

}  // namespace threadmill::service::postgres
