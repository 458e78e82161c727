#include "service/backends/postgres/bulk_cancel.h"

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
  // Not those that a caller waits for, or could ask for again.
  const std::string evict = absl::StrCat(
      "WITH gone AS (DELETE FROM threadmill_tasks WHERE ", kSelected,
      " AND state <> {RUNNING} AND worth = {EVICTED_LAST} AND request_id IS NULL "
      "RETURNING pool, handler) SELECT count(*), pool, handler, false FROM gone GROUP BY 2, 3");
};

class BulkCancel {
 public:
  BulkCancel(const TaskSelection& selection, const Context& context)
      : selection_(selection), context_(context) {
    for (const std::string& id : selection.ids) {
      if (const std::optional<TaskKey> key = TaskKey::Parse(id)) keys_.push_back(*key);
    }
    for (const auto& [state, name] : kTaskStates) {
      const bool wanted = selection.states.empty() || selection.states.contains(state);
      if (wanted) states_.push_back(static_cast<int>(state));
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
      if (!count_only && count_ >= std::max(retained, kStretch)) {
        RETURN_IF_ERROR(RunOnStretch(statements_.evict, end, false));
      }
      RETURN_IF_ERROR(
          RunOnStretch(count_only ? statements_.count : statements_.cancel, end, count_only));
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
      } else if (!count_only) {
        context_.replica.Get()->CountEnded(pool, handler, TaskState::kCancelled, count);
      }
    }
    return absl::OkStatus();
  }

  const TaskSelection& selection_;
  const Context& context_;
  const Statements statements_ = {};
  Connection connection_{context_.config.url, "bulk"};
  std::vector<TaskKey> keys_;
  std::vector<int> states_;
  std::int64_t count_ = 0;
};

}  // namespace

absl::StatusOr<std::int64_t> CancelInBulk(const TaskSelection& selection, bool count_only,
                                          const Context& context) {
  BulkCancel cancel(selection, context);
  if (cancel.Run(count_only).ok()) return cancel.count();
  return StoreUnavailable("some tasks may have been cancelled, and a repeat is safe");
}

}  // namespace threadmill::service::postgres
