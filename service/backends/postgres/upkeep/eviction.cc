#include "service/backends/postgres/upkeep/eviction.h"

#include "service/base/status.h"
#include "service/jobs/retention.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kMostEvicted = 2000;
// So that a task whose `on_end` no replica has any more does not stay for ever.
constexpr std::chrono::days kLongestFollowUpWait(7);

// Carries out a `Quota`. Replicas that run it at the same time choose the same rows, so together
// they evict no more. It gives how many it evicted, and what is left.
constexpr const char* kEvict = R"(
WITH held AS (
  SELECT coalesce(sum(tasks), 0)::bigint AS tasks, coalesce(sum(bytes), 0)::bigint AS bytes
  FROM threadmill_tallies
  WHERE CASE @highest WHEN {EVICTED} THEN state = 0 WHEN {UNSUCCESSFUL} THEN state > {SUCCEEDED}
                      ELSE state = {SUCCEEDED} END
), excess AS (
  SELECT tasks - @count AS tasks, bytes - @size AS bytes FROM held
), least_worth AS (
  SELECT number, end_time, count(*) OVER so_far AS n, sum(size) OVER so_far - size AS before
  FROM (SELECT number, worth, end_time, size FROM threadmill_tasks
        WHERE state >= {FIRST_FINAL} AND worth BETWEEN @lowest AND @highest
          AND (owes_follow_up AND end_time > now() - @follow_up_wait) IS NOT TRUE
        ORDER BY worth, end_time
        LIMIT (SELECT CASE WHEN bytes > 0 THEN @most ELSE least(greatest(tasks, 0), @most) END
               FROM excess)) AS results
  WINDOW so_far AS (ORDER BY worth, end_time ROWS UNBOUNDED PRECEDING)
), chosen AS MATERIALIZED (
  SELECT number, size,
    request_id IS NOT NULL AND worth <> {EVICTED} AND end_time > now() - @id_age AS keeps_id
  FROM threadmill_tasks WHERE number = ANY (ARRAY(
    SELECT number FROM least_worth, excess
    WHERE (n <= excess.tasks OR before < excess.bytes) AND end_time < now() - @shortest
    UNION ALL
    SELECT number FROM threadmill_tasks
    WHERE @lowest = {TOO_LARGE} AND state >= {FIRST_FINAL} AND worth = {TOO_LARGE}
      AND end_time < now() - @shortest
    UNION ALL
    SELECT number FROM generate_series(@lowest, @highest) AS level, LATERAL (
      SELECT number FROM threadmill_tasks
      WHERE state >= {FIRST_FINAL} AND worth = level AND end_time < now() - greatest(@age, @shortest)
        AND (owes_follow_up AND end_time > now() - @follow_up_wait) IS NOT TRUE
      ORDER BY end_time LIMIT @most) AS old))
    AND (keep_until > now() OR owes_follow_up AND end_time > now() - @follow_up_wait) IS NOT TRUE
  FOR UPDATE SKIP LOCKED
), stripped AS (
  UPDATE threadmill_tasks SET worth = {EVICTED}, size = 0, params = NULL, payload = NULL,
    output = NULL, log = NULL, log_end = NULL, history = NULL, failure_message = NULL,
    owes_follow_up = NULL
  WHERE number = ANY (ARRAY(SELECT number FROM chosen WHERE keeps_id))
), deleted AS (
  DELETE FROM threadmill_tasks WHERE number = ANY (ARRAY(SELECT number FROM chosen WHERE NOT keeps_id))
)
SELECT gone, tasks - gone, bytes - freed
FROM held, (SELECT count(*) AS gone, coalesce(sum(size), 0)::bigint AS freed FROM chosen) AS evicted)";

}  // namespace

absl::StatusOr<Evicted> EvictSome(Connection& connection, const Retention& retention) {
  Evicted evicted;
  absl::Status status;
  ApplyRetention(retention, [&](const Quota& quota) -> Budget::Amount {
    if (!status.ok()) return {};
    const absl::StatusOr<Rows> rows =
        connection.Run(kEvict, {{"lowest", Bigint(static_cast<int>(quota.lowest))},
                                {"highest", Bigint(static_cast<int>(quota.highest))},
                                {"age", Interval(quota.age)},
                                {"count", Bigint(quota.most.count)},
                                {"size", Bigint(quota.most.bytes)},
                                {"most", Bigint(kMostEvicted)},
                                {"id_age", Interval(retention.request_id_age)},
                                {"shortest", Interval(kShortestRetention)},
                                {"follow_up_wait", Interval(kLongestFollowUpWait)}});
    status = rows.status();
    if (!status.ok()) return {};
    Row row = (*rows)[0];
    const std::int64_t count = row.Integer();
    if (quota.highest != EvictionOrder::kEvicted) evicted.results += count;
    evicted.has_more |= count >= kMostEvicted;
    return {.count = row.Integer(), .bytes = row.Integer()};
  });
  RETURN_IF_ERROR(status);
  return evicted;
}

}  // namespace threadmill::service::postgres
