#include "service/backends/postgres/claiming/queue_sampler.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "service/base/background_loop.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::chrono::milliseconds kShortestSamplePeriod(20);

// No index has tasks by their due time, so it looks among those that were submitted first, at the
// next task of each handler, and at the keys that are next in turn and not at their cap. A wait
// begins no earlier than its handler's release, which was `released` microseconds ago.
constexpr const char* kSample = R"(
WITH known AS (
  SELECT name, now() - ago * interval '1 microsecond' AS release_time
  FROM unnest(@handlers, @released) AS given (name, ago))
SELECT now(), totals.*,
  (SELECT empty_at FROM threadmill_rates WHERE pool = @pool),
  CASE WHEN @key_capacity > 0 THEN threadmill_count_key(key_rank, @key_capacity) END,
  (SELECT count(*) FROM threadmill_tasks
   WHERE rank = key_rank AND state = {RUNNING} AND rank < {FAIR_RANKS_END}),
  (SELECT max(empty_at) FROM threadmill_turns WHERE rank = key_rank),
  (SELECT min(due_time) FROM (
     SELECT due_time FROM threadmill_tasks WHERE state::text || ' ' || pool = '{QUEUED} ' || @pool
     ORDER BY number + 0 LIMIT 64) AS first),
  (SELECT min(greatest(due_time, release_time)) FROM known, LATERAL (
     SELECT due_time FROM threadmill_tasks WHERE state = {QUEUED} AND pool = @pool AND handler = name
     ORDER BY rank, place LIMIT 1) AS head),
  (SELECT min(greatest(since, release_time)) FROM known, LATERAL (
     SELECT rank, since FROM threadmill_turns WHERE pool = @pool AND handler = name AND turn <= now()
     ORDER BY turn LIMIT 64) AS due
   WHERE (SELECT true FROM threadmill_turns t
          WHERE t.rank = due.rank AND (t.since IS NULL OR t.turn > now()) LIMIT 1) IS NULL)
FROM threadmill_key_rank(@pool, NULL) AS key_rank, (
  SELECT sum(departures) FILTER (WHERE state = {QUEUED})::bigint AS departures,
    sum(tasks) FILTER (WHERE state = {QUEUED})::bigint AS queued,
    sum(tasks) FILTER (WHERE state = {SCHEDULED})::bigint AS scheduled,
    sum(tasks) FILTER (WHERE state = {RUNNING})::bigint AS running,
    sum(tasks)::bigint AS unfinished, sum(bytes)::bigint AS bytes
  FROM threadmill_tallies WHERE pool = @pool AND state < {FIRST_FINAL}) AS totals)";

TokenBucket ReadBucket(Row& row) {
  const std::optional<absl::Time> empty_at = row.Time();
  return empty_at ? TokenBucket(AsDeadline(*empty_at)) : TokenBucket();
}

}  // namespace

Deadline QueueSampler::Step(Connection& connection, DurablePool& pool, Deadline now) {
  const std::shared_ptr<const PoolConfig> config = pool.config();
  const Duration limit = config->max_queue_delay;
  const Duration period =
      limit == Duration() ? kPollInterval
                          : std::clamp<Duration>(limit / 16, kShortestSamplePeriod, kPollInterval);
  if (now >= After(period, sampled_at_)) {
    sampled_at_ = now;
    Sample(connection, pool, *config).IgnoreError();
  }
  return After(period, sampled_at_);
}

absl::Status QueueSampler::Sample(Connection& connection, DurablePool& pool,
                                  const PoolConfig& config) {
  const Duration limit = config.max_queue_delay;
  const std::shared_ptr<const Pool::Routes> routes = pool.routes();
  const std::vector<std::string> held = pool.HeldHandlers();
  std::vector<std::string> handlers;
  std::vector<Duration> released;
  for (const auto& [name, route] : *routes) {
    if (limit == Duration() || config.paused || std::ranges::count(held, name) > 0) continue;
    handlers.push_back(name);
    released.push_back(pool.TimeSinceRelease(*route));
  }
  ASSIGN_OR_RETURN(const Rows rows,
                   connection.Run(kSample, {{"pool", Text(pool.name())},
                                            {"handlers", Texts(handlers)},
                                            {"released", Bigints(released, Microseconds)},
                                            {"key_capacity", Bigint(config.key_max_queued)}}));
  Row row = rows[0];
  const absl::Time then = *row.Time();
  const auto age = [&] {
    return absl::ToChronoNanoseconds(then - std::min(row.Time().value_or(then), then));
  };
  QueueSample sample = {
      .departures = row.Integer(),
      .has_held_tasks = config.paused || config.limits_starts_of_keys() || !held.empty()};
  SharedQueue queue = {.queued = row.Integer(), .scheduled = row.Integer()};
  queue.usage = {.now = AsDeadline(then), .running = row.Integer()};
  queue.unfinished = {.count = row.Integer(), .bytes = row.Integer()};
  queue.usage.bucket = ReadBucket(row);
  queue.key_queued = row.Integer();
  queue.usage.key_running = row.Integer();
  queue.usage.key_bucket = ReadBucket(row);
  queue.oldest_age = age();
  const Duration first_in_order = age();
  const Duration first_in_turn = age();
  sample.wait = config.order == TaskOrder::kFair ? first_in_turn : first_in_order;
  if (!sample.has_held_tasks && !handlers.empty()) {
    sample.wait = std::max(sample.wait, std::min(queue.oldest_age, std::ranges::min(released)));
  }
  if (limit > Duration()) queue.shedding_depth = shedder_.Update(sampled_at_, sample, limit);
  pool.shared_queue().Set(queue);
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
