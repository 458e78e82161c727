// Watches how long a durable pool's tasks wait.

#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "service/backends/load_shedder.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"

namespace threadmill::service::postgres {

// For one thread.
class QueueSampler {
 public:
  // Tells `pool` what it finds, if a sample is due. Returns when the next is.
  Deadline Step(Connection& connection, DurablePool& pool) {
    const std::shared_ptr<const PoolConfig> config = pool.config();
    const Duration limit = config->max_queue_delay;
    const Duration period = limit == Duration()
                                ? kPollInterval
                                : std::clamp<Duration>(limit / 16, kShortestPeriod, kPollInterval);
    const Deadline now = Clock::now();
    if (now < After(period, sampled_at_)) return After(period, sampled_at_);
    sampled_at_ = now;

    const std::shared_ptr<const Pool::Routes> routes = pool.routes();
    const std::vector<std::string> held = pool.HeldHandlers();
    std::vector<std::string> handlers;
    std::vector<Duration> released;
    for (const auto& [name, route] : *routes) {
      if (limit == Duration() || config->paused || std::ranges::count(held, name) > 0) continue;
      handlers.push_back(name);
      released.push_back(pool.TimeSinceRelease(*route));
    }
    const absl::StatusOr<Rows> rows =
        connection.Run(kSample, {{"pool", Text(pool.name())},
                                 {"handlers", Texts(handlers)},
                                 {"released", Bigints(released, Microseconds)}});
    if (!rows.ok()) return After(period, now);

    Row row = (*rows)[0];
    const absl::Time then = *row.Time();
    const auto age = [&] {
      return absl::ToChronoNanoseconds(then - std::min(row.Time().value_or(then), then));
    };
    QueueSample sample = {
        .departures = row.Integer(),
        .has_held_tasks = config->paused || config->limits_starts_of_keys() || !held.empty()};
    const Duration oldest = age();
    const Duration first_in_order = age();
    const Duration first_in_turn = age();
    sample.wait = config->order == TaskOrder::kFair ? first_in_turn : first_in_order;
    if (!sample.has_held_tasks && !handlers.empty()) {
      sample.wait = std::max(sample.wait, std::min(oldest, std::ranges::min(released)));
    }
    pool.OnSampled(oldest, limit == Duration() ? kNoLimit : shedder_.Update(now, sample, limit));
    return After(period, now);
  }

 private:
  static constexpr std::chrono::milliseconds kShortestPeriod{20};

  // No index has tasks by their due time, so it looks among those that were submitted first, at the
  // next task of each handler, and at the keys that are next in turn and not at their cap. A wait
  // begins no earlier than its handler's release, which was `released` microseconds ago.
  static constexpr const char* kSample = R"(
WITH known AS (
  SELECT name, now() - ago * interval '1 microsecond' AS release_time
  FROM unnest(@handlers, @released) AS given (name, ago))
SELECT now(),
  (SELECT sum(departures) FROM threadmill_tallies WHERE pool = @pool AND state = {QUEUED})::bigint,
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
          WHERE t.rank = due.rank AND (t.since IS NULL OR t.turn > now()) LIMIT 1) IS NULL))";

  Deadline sampled_at_;
  LoadShedder shedder_;
};

}  // namespace threadmill::service::postgres
