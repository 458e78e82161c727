#include "service/backends/postgres/calls/bulk_actions.h"

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/selection_scan.h"

namespace threadmill::service::postgres {
namespace {

// Task numbers for one statement, which keeps its transaction short.
constexpr std::int64_t kStretch = 10'000;

// Those that change tasks return only as much of each as `AnnounceChanged` needs.
struct Statements {
  explicit Statements(bool wakes)
      : selected(absl::StrCat(
            "number BETWEEN @first AND @last AND ", SelectionScan::kMatches, " AND (",
            wakes ? "state = {SCHEDULED} AND alarm IS NOT NULL" : "state < {FIRST_FINAL}",
            " AND NOT cancelled) IS TRUE")),
        change(absl::StrCat("UPDATE threadmill_tasks SET ", wakes ? kAsDue : "{AS_CANCELLED}",
                            " WHERE ", selected,
                            " RETURNING number, create_time, pool, handler, state")) {}

  static constexpr const char* kAsDue = R"(state = {QUEUED}, due_time = now(),
      alarm = now() + nullif(queue_timeout_us, 0) * interval '1 microsecond')";

  const std::string selected;
  const std::string change;
  const std::string count = "SELECT count(*) FROM threadmill_tasks WHERE " + selected;
  // Not those that a caller waits for, or could ask for again.
  const std::string evict = absl::StrCat(
      "DELETE FROM threadmill_tasks WHERE ", selected,
      " AND state <> {RUNNING} AND worth = {UNDELIVERED} AND request_id IS NULL AND owes_follow_up "
      "IS NULL "
      "RETURNING number, create_time, pool, handler, {CANCELLED}");
};

class BulkChange {
 public:
  BulkChange(BulkAction action, const TaskSelection& selection, const Context& context)
      : wakes_(action == BulkAction::kWake),
        context_(context),
        scan_({selection, !wakes_}, kStretch) {}

  // Once as many are cancelled as retention keeps, the rest would be evicted at once. Deleting them
  // takes a fraction of the time.
  absl::Status Run(bool count_only) {
    const std::int64_t retained = context_.replica.Get()->retention.count;
    while (true) {
      ASSIGN_OR_RETURN(const bool has_more, scan_.Next(connection_));
      if (!has_more) return absl::OkStatus();
      if (!count_only && !wakes_ && count_ >= std::max(retained, kStretch)) {
        RETURN_IF_ERROR(RunOnStretch(statements_.evict, false));
      }
      RETURN_IF_ERROR(
          RunOnStretch(count_only ? statements_.count : statements_.change, count_only));
    }
  }

  std::int64_t count() const { return count_; }

 private:
  absl::Status RunOnStretch(const std::string& sql, bool count_only) {
    ASSIGN_OR_RETURN(const Rows rows, connection_.Run(sql.c_str(), scan_.arguments()));
    count_ += count_only ? rows[0].Integer() : rows.size();
    if (count_only) return absl::OkStatus();
    std::vector<TaskRow> changed;
    for (Row row : rows) {
      TaskRow& task = changed.emplace_back(
          TaskRow{.key = {row.Integer(), *row.Time()},
                  .pool = row.Bytes(),
                  .request = {.handler = row.Bytes()},
                  .snapshot = {.state = static_cast<TaskState>(row.Integer())}});
      if (IsFinal(task.snapshot.state)) task.snapshot.failure = Cancelled();
    }
    context_.AnnounceChanged(std::move(changed));
    return absl::OkStatus();
  }

  const bool wakes_;
  const Context& context_;
  SelectionScan scan_;
  const Statements statements_{wakes_};
  Connection connection_{context_.config.url, "bulk"};
  std::int64_t count_ = 0;
};

}  // namespace

absl::StatusOr<std::int64_t> ApplyInBulk(BulkAction action, const TaskSelection& selection,
                                         bool count_only, const Context& context) {
  BulkChange change(action, selection, context);
  if (change.Run(count_only).ok()) return change.count();
  return StoreUnavailable("some tasks may have been changed, and a repeat is safe");
}

}  // namespace threadmill::service::postgres
