#include "service/backends/postgres/eviction.h"

#include "service/base/status.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kMostEvicted = 2000;
// So that a task whose `on_end` no replica has any more does not stay for ever.
constexpr std::chrono::days kLongestFollowUpWait(7);

// For the rows whose worth is from @lowest to @highest. Replicas that run it at the same time
// choose the same rows, so together they evict no more. The share of successes is that of
// `Retention`.
constexpr const char* kEvict = R"(
WITH held AS (
  SELECT sum(tasks) FILTER (WHERE state = 0) AS ids,
    sum(tasks) FILTER (WHERE state = {SUCCEEDED}) AS good,
    sum(bytes) FILTER (WHERE state = {SUCCEEDED}) AS good_bytes,
    coalesce(sum(tasks) FILTER (WHERE state > {SUCCEEDED}), 0) AS bad,
    coalesce(sum(bytes) FILTER (WHERE state > {SUCCEEDED}), 0) AS bad_bytes
  FROM threadmill_tallies
), excess AS (
  SELECT CASE @highest WHEN {EVICTED} THEN ids - @id_count WHEN {UNSUCCESSFUL} THEN bad - @count
                       ELSE good - greatest(@count - bad, @count / 10) END AS tasks,
         CASE @highest WHEN {EVICTED} THEN 0 WHEN {UNSUCCESSFUL} THEN bad_bytes - @size
                       ELSE good_bytes - greatest(@size - bad_bytes, @size / 10) END AS bytes
  FROM held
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
  SELECT number,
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
SELECT count(*) FROM chosen)";

struct Kind {
  EvictionOrder lowest;
  EvictionOrder highest;
  Duration age;
};

}  // namespace

absl::StatusOr<Evicted> EvictSome(Connection& connection, const Retention& retention) {
  using enum EvictionOrder;
  Evicted evicted;
  for (const Kind& kind : {Kind{kUnsuccessful, kUnsuccessful, retention.failed_age},
                           Kind{kTooLarge, kUndelivered, retention.age},
                           Kind{kEvicted, kEvicted, retention.request_id_age}}) {
    ASSIGN_OR_RETURN(const Rows rows,
                     connection.Run(kEvict, {{"lowest", Bigint(static_cast<int>(kind.lowest))},
                                             {"highest", Bigint(static_cast<int>(kind.highest))},
                                             {"age", Interval(kind.age)},
                                             {"most", Bigint(kMostEvicted)},
                                             {"count", Bigint(retention.count)},
                                             {"size", Bigint(retention.size)},
                                             {"id_age", Interval(retention.request_id_age)},
                                             {"id_count", Bigint(retention.request_id_count)},
                                             {"shortest", Interval(kShortestRetention)},
                                             {"follow_up_wait", Interval(kLongestFollowUpWait)}}));
    const std::int64_t count = rows[0].Integer();
    if (kind.highest != kEvicted) evicted.results += count;
    evicted.has_more |= count >= kMostEvicted;
  }
  return evicted;
}

}  // namespace threadmill::service::postgres
