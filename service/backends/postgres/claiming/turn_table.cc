#include "service/backends/postgres/claiming/turn_table.h"

#include <ranges>

namespace threadmill::service::postgres {

namespace {

// A key that has several rows counts once for each in `scanned`. Each key gives up to `each` tasks,
// which is somewhat more than an even share, so that most claims are filled at once. If no key is
// due, there is one row with the time alone.
constexpr const char* kReadDueKeys = R"(
WITH due AS MATERIALIZED (
  SELECT rank, min(turn) AS turn, sum(count(turn)) OVER ()::bigint AS scanned,
    least(@count, @count * 3 / 2 / count(*) OVER () + 1) AS each
  FROM ((SELECT rank, turn FROM unnest(@handlers) AS known (name), LATERAL (
           SELECT rank, turn FROM threadmill_turns
           WHERE pool = @pool AND handler = name AND turn BETWEEN @from AND statement_timestamp()
           ORDER BY turn LIMIT @most_keys) AS first
         ORDER BY turn LIMIT @most_keys)
        UNION ALL
        SELECT rank, NULL FROM threadmill_turns WHERE rank + 0 = ANY (@freed) AND since IS NULL
  ) AS candidates GROUP BY rank
), keys AS (
  SELECT *,
    CASE WHEN @counts_running = 1 THEN (
      SELECT count(*) FROM threadmill_tasks t
      WHERE t.rank = due.rank AND state = {RUNNING} AND t.rank < {FAIR_RANKS_END}
        AND claim IS DISTINCT FROM @fences[array_position(@numbers, number)]) END AS running,
    CASE WHEN @has_rate = 1 THEN (
      SELECT max(empty_at) FROM threadmill_turns t WHERE t.rank = due.rank) END AS empty_at
  FROM due OFFSET 0
)
SELECT statement_timestamp(), scanned, each, rank, turn, running, empty_at, number, place, handler
FROM (SELECT) AS one LEFT JOIN keys ON true LEFT JOIN LATERAL (
  SELECT number, place, handler
  FROM (SELECT handler, min(place) AS first FROM threadmill_turns t
        WHERE t.rank = keys.rank AND (handler = ANY (@handlers)) IS TRUE GROUP BY handler) AS lane,
    LATERAL (
      SELECT number, place FROM threadmill_tasks t
      WHERE state = {QUEUED} AND pool = @pool AND t.handler = lane.handler AND t.rank = keys.rank
        AND place >= first AND (alarm IS NULL OR alarm > statement_timestamp())
      ORDER BY place LIMIT each) AS queued
  ORDER BY place LIMIT each) AS head ON true
ORDER BY turn, rank, place)";

// It sees a row only together with the tasks that the row stands for, so it strands none.
// An index scan tests every match on its page before it gives the first, so the search for a key's
// next task ends at one that is known.
constexpr const char* kStoreTurns = R"(
WITH gone AS (
  DELETE FROM threadmill_turns WHERE rank = ANY (@ranks) RETURNING *
), lane AS (
  SELECT rank, pool, handler, min(place) AS first, min(since) AS since,
    bool_or(since IS NULL) AS was_capped, array_position(@ranks, rank) AS i
  FROM gone GROUP BY rank, pool, handler
)
INSERT INTO threadmill_turns
SELECT rank, coalesce(place, @next_places[i]), @turns[i],
  CASE WHEN @capped[i] = 0 THEN
    CASE WHEN @owing[i] = 1 OR was_capped OR place IS NULL THEN @turns[i] ELSE greatest(since, due_time) END END,
  @empty_ats[i], pool, handler
FROM lane LEFT JOIN LATERAL (
  SELECT place, due_time FROM threadmill_tasks t
  WHERE state = {QUEUED} AND t.pool = lane.pool AND t.handler = lane.handler AND t.rank = lane.rank
    AND place BETWEEN first AND @next_places[i]
  ORDER BY place LIMIT 1) AS head ON true
WHERE coalesce(place, @next_places[i]) < 9223372036854775807 OR @owing[i] = 1)";

constexpr const char* kWakeKeys = R"(
UPDATE threadmill_turns SET turn = statement_timestamp()
WHERE pool = @pool AND turn > statement_timestamp())";

constexpr const char* kAdoptTasks = R"(
WITH adopted AS (
  UPDATE threadmill_tasks SET rank = threadmill_key_rank(pool, key), place = abs(place)
  WHERE number = ANY (ARRAY(
    SELECT number FROM unnest(@handlers) AS known (name), LATERAL (
      SELECT number FROM threadmill_tasks
      WHERE state = {QUEUED} AND pool = @pool AND handler = name AND rank >= {FAIR_RANKS_END}
      ORDER BY rank, place LIMIT 1000 FOR UPDATE SKIP LOCKED) AS head))
  RETURNING 1)
SELECT count(*) FROM adopted)";

}  // namespace

absl::StatusOr<DueKeys> ReadDueKeys(Connection& connection, const TurnQuery& query) {
  const std::span<const Report> ended =
      query.config.key_max_running > 0 ? query.reports : std::span<const Report>();
  ASSIGN_OR_RETURN(
      const Rows rows,
      connection.Run(kReadDueKeys,
                     {{"pool", Text(query.wanted.pool)},
                      {"handlers", Texts(std::views::keys(query.wanted.handlers))},
                      {"count", Bigint(query.wanted.count)},
                      {"most_keys", Bigint(query.most_keys)},
                      {"from", Timestamp(AsTime(query.from))},
                      {"has_rate", Bigint(query.config.key_rate_per_second > 0 ? 1 : 0)},
                      {"counts_running", Bigint(query.config.key_max_running > 0 ? 1 : 0)},
                      {"freed", Bigints(ended, [](auto& r) { return r.claim->rank(); })},
                      {"numbers", Bigints(ended, [](auto& r) { return r.claim->number(); })},
                      {"fences", Bigints(ended, [](auto& r) { return r.claim->fence(); })}}));
  DueKeys due;
  for (Row row : rows) {
    due.now = AsDeadline(*row.Time());
    due.has_more = row.Integer() == query.most_keys;
    due.tasks_each = row.Integer();
    const std::int64_t rank = row.Integer();
    if (rank == 0) break;
    const std::optional<absl::Time> turn = row.Time();
    DueKey key = {.rank = rank,
                  .turn = turn ? AsDeadline(*turn) : due.now,
                  .was_asleep = !turn,
                  .running = row.Integer()};
    if (const std::optional<absl::Time> empty_at = row.Time())
      key.bucket = TokenBucket(AsDeadline(*empty_at));
    if (due.keys.empty() || due.keys.back().rank != rank) due.keys.push_back(std::move(key));
    const std::int64_t number = row.Integer();
    if (number != 0) due.keys.back().first_tasks.push_back({number, row.Integer(), row.Bytes()});
  }
  return due;
}

void StoreTurnsAfterNext(Connection& connection, std::span<const NextTurn> turns) {
  if (turns.empty()) return;
  connection.RunAfterNext(
      kStoreTurns,
      {{"ranks", Bigints(turns, std::mem_fn(&NextTurn::rank))},
       {"turns", Timestamps(turns, [](auto& next) { return AsTime(next.turn); })},
       {"empty_ats", Timestamps(turns, [](auto& next) { return AsTime(next.empty_at); })},
       {"next_places", Bigints(turns, std::mem_fn(&NextTurn::next_place))},
       {"capped", Bigints(turns, [](auto& next) { return next.is_capped ? 1 : 0; })},
       {"owing", Bigints(turns, [](auto& next) { return next.owes_time ? 1 : 0; })}});
}

absl::Status WakeKeys(Connection& connection, const std::string& pool) {
  return connection.Run(kWakeKeys, {{"pool", Text(pool)}}).status();
}

absl::StatusOr<bool> AdoptTasks(Connection& connection, const ClaimRequest& wanted) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      connection.Run(kAdoptTasks, {{"pool", Text(wanted.pool)},
                                   {"handlers", Texts(std::views::keys(wanted.handlers))}}));
  return rows[0].Integer() > 0;
}

}  // namespace threadmill::service::postgres
