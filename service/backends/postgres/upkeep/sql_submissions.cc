#include "service/backends/postgres/upkeep/sql_submissions.h"

#include <chrono>
#include <vector>

#include "service/backends/postgres/calls/stored_task.h"

namespace threadmill::service::postgres {
namespace {

// For another replica to take a task whose handler this one lacks.
constexpr std::chrono::seconds kStrayGrace(2);

constexpr const char* kReadSubmissions = R"(
SELECT {TASK_COLUMNS}, {REQUEST_COLUMNS}, sql_request_id, due_time,
  (SELECT number AS original FROM threadmill_tasks other WHERE other.request_id = t.sql_request_id)
FROM threadmill_tasks t WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT number, sum(size) OVER (ORDER BY number + 0) - size AS before FROM threadmill_tasks
    WHERE state = {SCHEDULED} AND alarm IS NULL AND (pool || ' ' || handler = ANY (@routes))
    ORDER BY number + 0 LIMIT 512) AS batch
  WHERE before < 8388608))
ORDER BY number)";

// A row that another replica has just checked no longer matches. It gets a new place, since its
// transaction may have been open for long.
constexpr const char* kApplyVerdicts = R"(
UPDATE threadmill_tasks SET (state, alarm, due_time, end_time, worth, rank, place, request_id,
    fingerprint, failure_reason, failure_message, owes_follow_up, keep_until) = (
  SELECT CASE WHEN fails THEN {FAILED} WHEN due_time > now() THEN {SCHEDULED} ELSE {QUEUED} END,
    CASE WHEN NOT fails AND due_time > now() THEN due_time END, greatest(due_time, now()),
    CASE WHEN fails THEN now() END, CASE WHEN fails THEN {UNSUCCESSFUL} ELSE worth END,
    CASE @orders[i] WHEN 'fair' THEN threadmill_key_rank(pool, key) WHEN 'priority' THEN rank ELSE 0 END,
    nextval('threadmill_numbers') * CASE @orders[i] WHEN 'lifo' THEN -1 ELSE 1 END,
    CASE WHEN @fingerprints[i] <> '' THEN sql_request_id END, nullif(@fingerprints[i], ''),
    CASE WHEN fails THEN 'START_FAILED'::bytea END, nullif(@errors[i], ''),
    nullif(@follow_ups[i] = 1, false), NULL::timestamptz
  FROM array_position(@numbers, number) AS i, LATERAL (SELECT @errors[i] <> '' AS fails) AS verdict)
WHERE number = ANY (ARRAY(
  SELECT number FROM threadmill_tasks
  WHERE number = ANY (@numbers) AND (state = {SCHEDULED} AND alarm IS NULL) IS TRUE
  ORDER BY number FOR UPDATE SKIP LOCKED))
RETURNING {TASK_COLUMNS})";

// The first replica to see one notes when its time is up.
constexpr const char* kFailStrays = R"(
UPDATE threadmill_tasks SET (keep_until, state, end_time, worth, failure_reason, failure_message) = (
  SELECT coalesce(keep_until, now() + @grace), CASE WHEN fails THEN {FAILED} ELSE state END,
    CASE WHEN fails THEN now() END, CASE WHEN fails THEN {UNSUCCESSFUL} ELSE worth END,
    CASE WHEN fails THEN 'START_FAILED'::bytea END,
    CASE WHEN fails THEN convert_to(format('no replica has handler "%s" in a durable pool "%s"',
                                           handler, pool), 'UTF8') END
  FROM (SELECT keep_until IS NOT NULL AS fails) AS verdict)
WHERE number = ANY (ARRAY(
  SELECT number FROM threadmill_tasks
  WHERE state = {SCHEDULED} AND alarm IS NULL AND pool || ' ' || handler <> ALL (@routes)
    AND (keep_until > now()) IS NOT TRUE
  ORDER BY number + 0 LIMIT 2000 FOR UPDATE SKIP LOCKED))
RETURNING {TASK_COLUMNS})";

struct Verdict {
  std::int64_t number;
  std::string order = "fifo";
  std::string error = {};
  std::string fingerprint = {};
  bool owes_follow_up = false;
};

Value RouteNames(const Replica& replica) {
  std::vector<std::string> names;
  for (const std::shared_ptr<const Route>& route : replica.DurableRoutes())
    names.push_back(route->config.pool + " " + route->name);
  return Texts(names);
}

Verdict Judge(Row row, const Replica& replica) {
  TaskRow task = TaskRow::Read(row);
  task.ReadRequest(row);
  Request& request = task.request;
  request.request_id = row.Bytes();
  request.delay = absl::ToChronoNanoseconds(*row.Time() - task.key.create_time);
  const bool is_taken = row.Integer() != 0;
  const auto destination = FindRoute(replica.pools, request.handler);
  if (!destination.ok())
    return {.number = task.key.number, .error = MessageOf(destination.status())};

  const auto& [pool, route] = *destination;
  const PoolSetting& order =
      *std::ranges::find(AllPoolSettings(), std::string("queue_order"), &PoolSetting::name);
  Verdict verdict = {.number = task.key.number,
                     .order = FormatSetting(order, order.field.get(*pool->config())),
                     .error = MessageOf(route->CheckStored(request)),
                     .owes_follow_up = route->follow_up != nullptr};
  if (is_taken) verdict.error = "another task took its request_id before its transaction committed";
  if (!is_taken && !request.request_id.empty()) verdict.fingerprint = Fingerprint(request, Sha256);
  return verdict;
}

void AnnounceChecked(const Rows& rows, const Context& context) {
  std::vector<TaskRow> tasks;
  for (Row row : rows) tasks.push_back(TaskRow::Read(row));
  context.AnnounceChanged(std::move(tasks));
}

}  // namespace

absl::StatusOr<bool> CheckSubmissions(Connection& connection, const Context& context) {
  const std::shared_ptr<const Replica> replica = context.replica.Get();
  ASSIGN_OR_RETURN(const Rows rows,
                   connection.Run(kReadSubmissions, {{"routes", RouteNames(*replica)}}));
  std::vector<Verdict> verdicts;
  for (const Row row : rows) verdicts.push_back(Judge(row, *replica));
  if (verdicts.empty()) return false;
  std::vector<std::string> orders;
  std::ranges::transform(verdicts, std::back_inserter(orders), &Verdict::order);
  ASSIGN_OR_RETURN(
      const Rows changed,
      connection.Run(kApplyVerdicts,
                     {{"numbers", Bigints(verdicts, std::mem_fn(&Verdict::number))},
                      {"orders", Texts(orders)},
                      {"errors", Byteas(verdicts, std::mem_fn(&Verdict::error))},
                      {"fingerprints", Byteas(verdicts, std::mem_fn(&Verdict::fingerprint))},
                      {"follow_ups", Bigints(verdicts, std::mem_fn(&Verdict::owes_follow_up))}}));
  AnnounceChecked(changed, context);
  return changed.size() > 0;
}

absl::Status FailStrays(Connection& connection, const Context& context) {
  ASSIGN_OR_RETURN(const Rows changed,
                   connection.Run(kFailStrays, {{"routes", RouteNames(*context.replica.Get())},
                                                {"grace", Interval(kStrayGrace)}}));
  AnnounceChecked(changed, context);
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
