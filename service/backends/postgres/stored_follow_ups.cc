// The commit that ends a stored task leaves it owing its follow-up. A later one makes the follow-up
// and clears that together, so there is exactly one, and a full pool only delays it.
#include <vector>

#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/producer.h"

namespace threadmill::service::postgres {
namespace {

constexpr const char* kReadEnded = R"(
SELECT {TASK_COLUMNS}, CASE WHEN length(output) <= @largest THEN output END, log, length(output)
FROM threadmill_tasks WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT number, sum(least(size, @largest)) OVER (ORDER BY number + 0) AS so_far FROM threadmill_tasks
    WHERE owes_follow_up AND state >= {FIRST_FINAL} AND handler = @handler
    ORDER BY number + 0 LIMIT 512) AS batch
  WHERE so_far <= 8388608))
ORDER BY number)";

constexpr const char* kClearFollowUps =
    "UPDATE threadmill_tasks SET owes_follow_up = NULL WHERE number = ANY (@numbers)";

Request ReadFollowUp(Row row, const Route& route, const Context& context) {
  const auto ended = std::make_shared<TaskRow>(TaskRow::Read(row));
  ended->output = row.Bytes();
  ended->log = row.Bytes();
  ended->snapshot.output.size = row.Integer();
  StoredTask task({});
  task.Update(ended);
  return FollowUpOf(task, route, context);
}

}  // namespace

absl::StatusOr<bool> Producer::MakeFollowUps(const std::string& handler, const Route& route) {
  const std::shared_ptr<Pool> target = route.follow_up_pool.lock();
  if (!target || !target->is_running()) return false;
  connection_.BeginLocked(LockKind::kFollowUps, handler);
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kReadEnded, {{"handler", Text(handler)},
                                                {"largest", Bigint(kLargestFollowedOutput)}}));
  std::vector<std::int64_t> settled;
  std::vector<std::int64_t> wanted;
  std::vector<Request> requests;
  for (const Row row : rows) {
    Row first = row;
    const TaskRow task = TaskRow::Read(first);
    const bool is_wanted = route.config.on_end.states.contains(task.snapshot.state);
    (is_wanted ? wanted : settled).push_back(task.key.number);
    if (is_wanted) requests.push_back(ReadFollowUp(row, route, context_));
  }
  ASSIGN_OR_RETURN(const auto made, InsertOwn(std::move(requests), *target, route.follow_up,
                                              connection_, context_.budget));
  std::int64_t submitted = 0;
  for (std::size_t i = 0; i < made.size(); ++i) {
    if (made[i].ok()) settled.push_back(wanted[i]);
    submitted += made[i].ok() ? 1 : 0;
  }
  if (!settled.empty()) connection_.RunAfterNext(kClearFollowUps, {{"numbers", Bigints(settled)}});
  RETURN_IF_ERROR(connection_.Commit());
  route.counters->follow_ups().submitted += submitted;
  route.counters->follow_ups().deferred += std::ssize(made) - submitted;
  if (submitted > 0) context_.announce({.queued = {target->name()}});
  return !settled.empty();
}

}  // namespace threadmill::service::postgres
