#include "service/backends/postgres/calls/lister.h"

#include <utility>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/selection_scan.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kNumbersAtOnce = 100'000;
constexpr std::int64_t kMostListed = 128;

absl::StatusOr<std::vector<TaskRow>> ListRows(Connection& connection, const TaskListing& listing,
                                              std::int64_t after) {
  std::vector<TaskRow> rows;
  SelectionScan scan(connection, listing, kNumbersAtOnce, after);
  while (rows.empty()) {
    ASSIGN_OR_RETURN(const bool has_more, scan.Next());
    if (!has_more) break;
    ASSIGN_OR_RETURN(rows, scan.List(kMostListed).Get());
  }
  return rows;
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
  absl::StatusOr<std::vector<TaskRow>> rows = ListRows(connection_, listing, last->number);
  if (!rows.ok()) return StoreUnavailable();
  Tasks tasks;
  for (TaskRow& row : *rows) tasks.push_back(AsTask(std::make_shared<TaskRow>(std::move(row))));
  return tasks;
}

absl::StatusOr<std::optional<Request>> Lister::FindRequest(const std::string& id) {
  const Lock lock(mutex_);
  auto rows = ReadRequest(connection_, TaskKey::Parse(id).value_or(TaskKey()).number).Get();
  if (!rows.ok()) return StoreUnavailable();
  if (rows->empty()) return std::nullopt;
  return std::move(rows->front().request);
}

}  // namespace threadmill::service::postgres
