#include "service/backends/postgres/bulk_actions.h"

#include <limits>
#include <vector>

#include "service/backends/postgres/connection.h"
#include "service/backends/postgres/stored_task.h"

namespace threadmill::service::postgres {
namespace {

// Task numbers for one statement, which keeps its transaction short.
constexpr std::int64_t kStretch = 10'000;

constexpr const char* kLastNumber = R"(
SELECT number FROM threadmill_tasks WHERE number <= @end ORDER BY number DESC LIMIT 1)";

// `IS TRUE` keeps the planner to the stretch of numbers.
constexpr const char* kSelected = R"(number > @start AND number <= @end AND (
  state < {FIRST_FINAL} AND NOT cancelled AND state = ANY (@states)
  AND (@pool = '' OR convert_to(pool, 'UTF8') = @pool)
  AND (@handler = '' OR convert_to(handler, 'UTF8') = @handler)
  AND (@key = '' OR key = @key)
  AND (@request_id = '' OR request_id = @request_id)
  AND (@reason = '' OR failure_reason = @reason)
  AND create_time > @after AND create_time < @before
  AND (@any_id = 1 OR (number, create_time) IN (SELECT * FROM unnest(@numbers, @create_times)))
) IS TRUE)";

// Each gives how many tasks it was for, by pool, handler and whether they still run.
struct Statements {
  const std::string count =
      absl::StrCat("SELECT count(*), pool, handler, false FROM threadmill_tasks WHERE ", kSelected,
                   " GROUP BY pool, handler");
  const std::string cancel = absl::StrCat(
      "WITH changed AS (UPDATE threadmill_tasks SET {AS_CANCELLED} WHERE ", kSelected,
      " RETURNING pool, handler, state) "
      "SELECT count(*), pool, handler, state = {RUNNING} FROM changed GROUP BY 2, 3, 4");
  const std::string wake = absl::StrCat(
      "WITH changed AS (UPDATE threadmill_tasks SET state = {QUEUED}, due_time = now(), "
      "alarm = now() + nullif(queue_timeout_us, 0) * interval '1 microsecond' WHERE ",
      kSelected,
      " RETURNING pool, handler) SELECT count(*), pool, handler, false FROM changed GROUP BY 2, 3");
  // Not those that a caller waits for, or could ask for again.
  const std::string evict = absl::StrCat(
      "WITH gone AS (DELETE FROM threadmill_tasks WHERE ", kSelected,
      " AND state <> {RUNNING} AND worth = {EVICTED_LAST} AND request_id IS NULL "
      "RETURNING pool, handler) SELECT count(*), pool, handler, false FROM gone GROUP BY 2, 3");
};

class BulkChange {
 public:
  BulkChange(BulkAction action, const TaskSelection& selection, const Context& context)
      : wakes_(action == BulkAction::kWake), selection_(selection), context_(context) {
    for (const std::string& id : selection.ids) {
      if (const std::optional<TaskKey> key = TaskKey::Parse(id)) keys_.push_back(*key);
    }
    for (const auto& [state, name] : kTaskStates) {
      const bool wanted = selection.states.empty() || selection.states.contains(state);
      if (wanted && (!wakes_ || state == TaskState::kScheduled))
        states_.push_back(static_cast<int>(state));
    }
  }

  // Once as many are cancelled as retention keeps, the rest would be evicted at once. Deleting them
  // takes a fraction of the time.
  absl::Status Run(bool count_only) {
    if (keys_.empty() && !selection_.ids.empty()) return absl::OkStatus();
    const std::int64_t retained = context_.replica.Get()->retention.count;
    for (std::int64_t end = std::numeric_limits<std::int64_t>::max();; end -= kStretch) {
      ASSIGN_OR_RETURN(const Rows last, connection_.Run(kLastNumber, {{"end", Bigint(end)}}));
      if (last.size() == 0) return absl::OkStatus();
      end = last[0].Integer();
      if (!count_only && !wakes_ && count_ >= std::max(retained, kStretch)) {
        RETURN_IF_ERROR(RunOnStretch(statements_.evict, end, false));
      }
      const std::string& change = wakes_ ? statements_.wake : statements_.cancel;
      RETURN_IF_ERROR(RunOnStretch(count_only ? statements_.count : change, end, count_only));
    }
  }

  std::int64_t count() const { return count_; }

 private:
  absl::Status RunOnStretch(const std::string& sql, std::int64_t end, bool count_only) {
    const absl::StatusOr<Rows> rows = connection_.Run(
        sql.c_str(), {{"start", Bigint(end - kStretch)},
                      {"end", Bigint(end)},
                      {"states", Bigints(states_)},
                      {"pool", Bytea(selection_.pool)},
                      {"handler", Bytea(selection_.handler)},
                      {"key", Bytea(selection_.key)},
                      {"request_id", Bytea(selection_.request_id)},
                      {"reason", Bytea(selection_.failure_reason)},
                      {"after", Timestamp(selection_.created_after)},
                      {"before", Timestamp(selection_.created_before)},
                      {"any_id", Bigint(keys_.empty() ? 1 : 0)},
                      {"numbers", Bigints(keys_, std::mem_fn(&TaskKey::number))},
                      {"create_times", Timestamps(keys_, std::mem_fn(&TaskKey::create_time))}});
    RETURN_IF_ERROR(rows.status());
    for (Row row : *rows) {
      const std::int64_t count = row.Integer();
      const std::string pool = row.Bytes();
      const std::string handler = row.Bytes();
      count_ += count;
      if (row.Integer() != 0) {
        context_.announce({.cancel_requested = true});
      } else if (!count_only && wakes_) {
        context_.announce({.queued = {pool}});
      } else if (!count_only) {
        context_.replica.Get()->CountEnded(pool, handler, TaskState::kCancelled, count);
      }
    }
    return absl::OkStatus();
  }

  const bool wakes_;
  const TaskSelection& selection_;
  const Context& context_;
  const Statements statements_ = {};
  Connection connection_{context_.config.url, "bulk"};
  std::vector<TaskKey> keys_;
  std::vector<int> states_;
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
