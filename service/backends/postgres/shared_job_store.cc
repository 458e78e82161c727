#include "service/backends/postgres/shared_job_store.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/store/selection_scan.h"

namespace threadmill::service::postgres {
namespace {

// A schedule that is new, or whose times have changed, owes no earlier tick. The minute is for
// replicas that differ during a deploy. `now()` is also the creation time of the tick's task.
constexpr const char* kReadSchedule = R"(
WITH added AS (
  INSERT INTO threadmill_schedules SELECT @name, @times, now()
  WHERE NOT EXISTS (SELECT FROM threadmill_schedules WHERE name = @name)
), changed AS (
  UPDATE threadmill_schedules SET times = @times, last_tick = greatest(last_tick, now() - interval '1 minute')
  WHERE name = @name AND times <> @times
)
SELECT now(), CASE WHEN times = @times THEN last_tick ELSE now() END, task_number,
  coalesce(task_time, now()), (SELECT state < {FIRST_FINAL} FROM threadmill_tasks WHERE number = task_number)
FROM (SELECT) AS one LEFT JOIN threadmill_schedules ON name = @name)";

constexpr const char* kNoteTick = R"(
UPDATE threadmill_schedules SET last_tick = @tick, task_number = @number, task_time = @create_time
WHERE name = @name)";

constexpr const char* kReadOwing = R"(
SELECT {TASK_COLUMNS}, CASE WHEN length(output) <= @largest THEN output END, log, length(output), params
FROM threadmill_tasks WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT number, sum(size) OVER (ORDER BY number + 0) - size AS before FROM threadmill_tasks
    WHERE owes_follow_up AND state >= {FIRST_FINAL} AND handler = @handler
      AND (coalesce(key, '') <> ALL (@skipped_keys)) IS TRUE
    ORDER BY number + 0 LIMIT @count) AS batch
  WHERE before < @bytes))
ORDER BY number)";

// A task whose request is not kept has kept its params only for its follow-up.
constexpr const char* kSettleFollowUps = R"(
UPDATE threadmill_tasks SET owes_follow_up = NULL, params = CASE WHEN payload IS NOT NULL THEN params END
WHERE number = ANY (@numbers))";

constexpr std::int64_t kRerunStretch = 10'000;

// In these two, $0 says whether a row matches the selection.
constexpr const char* kListUnsuccessful = R"(
SELECT handler, payload IS NOT NULL, count(*), min(number), max(number) FROM threadmill_tasks
WHERE number BETWEEN @first AND @last AND $0 AND (state > {SUCCEEDED} AND was_rerun IS NULL) IS TRUE
GROUP BY 1, 2 ORDER BY 4)";
constexpr const char* kReadUnsuccessful = R"(
SELECT {TASK_COLUMNS}, {REQUEST_COLUMNS} FROM threadmill_tasks WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT number, sum(size) OVER (ORDER BY number) - size AS before FROM threadmill_tasks
    WHERE number BETWEEN @lowest AND @highest AND $0 AND (state > {SUCCEEDED} AND was_rerun IS NULL
      AND handler = @own_handler AND payload IS NOT NULL) IS TRUE
    ORDER BY number LIMIT @count) AS batch
  WHERE before < @bytes))
ORDER BY number)";

constexpr const char* kMarkRerun =
    "UPDATE threadmill_tasks SET was_rerun = true WHERE number = ANY (@numbers)";

JobStore::Ended AsEnded(TaskRow row) {
  const auto task = std::make_shared<StoredTask>(StoredTask::Options());
  JobStore::Ended ended = {row.key.number, task, std::move(row.request)};
  row.request = {.handler = ended.request.handler,
                 .request_id = ended.request.request_id,
                 .key = ended.request.key,
                 .origin = ended.request.origin};
  task->Update(std::make_shared<TaskRow>(std::move(row)));
  return ended;
}

}  // namespace

absl::StatusOr<JobStore::Made> SharedJobStore::Insert(NewTasks tasks) {
  ASSIGN_OR_RETURN(Made made, InsertOwn(std::move(tasks.requests), *tasks.pool, tasks.route,
                                        connection_, context_.budget));
  if (std::ranges::any_of(made, [](const auto& task) { return task.ok(); }))
    on_commit_.queued.insert(tasks.pool->name());
  return made;
}

absl::Status SharedJobStore::Commit() {
  RETURN_IF_ERROR(connection_.Commit());
  if (!on_commit_.queued.empty()) context_.announce(std::exchange(on_commit_, {}));
  return absl::OkStatus();
}

absl::StatusOr<JobStore::LastTick> SharedJobStore::ReadLastTick(const Schedule& schedule) {
  connection_.BeginLocked(LockKind::kSchedules, schedule.name);
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kReadSchedule, {{"name", Text(schedule.name)},
                                                   {"times", Text(schedule.config.times.text)}}));
  Row row = rows[0];
  LastTick last = {.now = *row.Time(), .time = *row.Time()};
  const TaskKey key = {.number = row.Integer(), .create_time = *row.Time()};
  if (key.number != 0) last.task = {key.ToId(), key.create_time};
  last.is_unfinished = row.Integer() != 0;
  return last;
}

absl::Status SharedJobStore::CommitTick(const Schedule& schedule,
                                        const std::optional<LastTick>& last) {
  if (!last) return Commit();
  const TaskKey key = *TaskKey::Parse(last->task->id);
  connection_.RunAfterNext(kNoteTick, {{"name", Text(schedule.name)},
                                       {"tick", Timestamp(last->time)},
                                       {"number", Bigint(key.number)},
                                       {"create_time", Timestamp(key.create_time)}});
  return Commit();
}

// Follow-ups for a pool that is shut down here are left to other replicas.
std::vector<std::shared_ptr<const Route>> SharedJobStore::ListOwing() {
  std::vector<std::shared_ptr<const Route>> routes = context_.replica.Get()->DurableRoutes();
  std::erase_if(routes, [](const std::shared_ptr<const Route>& route) {
    const std::shared_ptr<Pool> target = route->follow_up_pool.lock();
    return !target || !target->is_running();
  });
  return routes;
}

absl::StatusOr<std::vector<JobStore::Ended>> SharedJobStore::ReadOwing(
    const Route& route, std::int64_t count, const std::set<std::string>& skipped_keys,
    std::int64_t largest_output) {
  connection_.BeginLocked(LockKind::kFollowUps, route.name);
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kReadOwing, {{"handler", Text(route.name)},
                                                {"skipped_keys", Byteas(skipped_keys)},
                                                {"largest", Bigint(largest_output)},
                                                {"count", Bigint(count)},
                                                {"bytes", Bigint(kBatchBytes)}}));
  std::vector<Ended> batch;
  for (Row row : rows) {
    TaskRow task = TaskRow::Read(row);
    task.output = row.Bytes();
    task.log = row.Bytes();
    task.snapshot.output.size = row.Integer();
    task.request.params = DecodeParams(row.Bytes());
    batch.push_back(AsEnded(std::move(task)));
  }
  return batch;
}

absl::Status SharedJobStore::CommitFollowUps(const std::vector<std::int64_t>& settled) {
  if (!settled.empty()) connection_.RunAfterNext(kSettleFollowUps, {{"numbers", Bigints(settled)}});
  return Commit();
}

absl::StatusOr<std::vector<JobStore::Group>> SharedJobStore::ListUnsuccessful(
    const TaskSelection& selection) {
  static const std::string kSql = absl::Substitute(kListUnsuccessful, SelectionScan::kMatches);
  std::vector<Group> groups;
  for (SelectionScan scan({selection}, kRerunStretch);;) {
    ASSIGN_OR_RETURN(const bool has_more, scan.Next(connection_));
    if (!has_more) return groups;
    ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kSql.c_str(), scan.arguments()));
    for (Row row : rows)
      groups.push_back(
          {row.Bytes(), row.Integer() != 0, row.Integer(), row.Integer(), row.Integer()});
  }
}

absl::StatusOr<std::vector<JobStore::Ended>> SharedJobStore::ReadUnsuccessful(
    const TaskSelection& selection, const Group& group) {
  static const std::string kSql = absl::Substitute(kReadUnsuccessful, SelectionScan::kMatches);
  Arguments arguments = SelectionScan({selection}, kRerunStretch).arguments();
  arguments.insert(arguments.end(), {{"lowest", Bigint(group.first)},
                                     {"highest", Bigint(group.last)},
                                     {"own_handler", Text(group.handler)},
                                     {"count", Bigint(kBatchCount)},
                                     {"bytes", Bigint(kBatchBytes)}});
  connection_.BeginLocked(LockKind::kReruns, group.handler);
  ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kSql.c_str(), std::move(arguments)));
  std::vector<Ended> batch;
  for (Row row : rows) {
    TaskRow task = TaskRow::Read(row);
    task.ReadRequest(row);
    batch.push_back(AsEnded(std::move(task)));
  }
  return batch;
}

absl::Status SharedJobStore::CommitReruns(const std::vector<std::int64_t>& rerun) {
  connection_.RunAfterNext(kMarkRerun, {{"numbers", Bigints(rerun)}});
  return Commit();
}

}  // namespace threadmill::service::postgres
