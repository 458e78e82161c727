// The statements of sql/pools.sql, about what the replicas of a pool share besides its tasks.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "service/backends/postgres/store/connection.h"
#include "service/model/limits.h"
#include "service/model/outcome.h"
#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

// What a pool holds, or a change in that. These are the columns of threadmill_counts.
struct Counts {
  bool operator==(const Counts&) const = default;
  // Adds so many tasks in that state, whose sizes sum to `size`. Both may be negative.
  void Add(TaskState state, std::int64_t tasks, std::int64_t size);
  Counts& operator+=(const Counts& other);
  Budget::Amount unfinished() const {
    return {scheduled + queued + running + forked, unfinished_size};
  }

  std::int64_t scheduled = 0;
  std::int64_t queued = 0;
  std::int64_t running = 0;
  std::int64_t unfinished_size = 0;
  std::int64_t departures = 0;
  std::int64_t succeeded = 0;
  std::int64_t succeeded_size = 0;
  std::int64_t unsuccessful = 0;
  std::int64_t unsuccessful_size = 0;
  std::int64_t evicted = 0;
  std::int64_t forked = 0;
  std::int64_t long_forks = 0;
};

// The operator's own tasks are under the empty name.
using CountsByClient = std::map<std::string, Counts>;
using CountShard = std::pair<std::string, Counts>;  // With its client.
Counts Sum(std::span<const CountShard> shards);
CountsByClient SumByClient(std::span<const CountShard> shards);

// Gives the shards of that pool, or of all pools if `pool` is empty.
Pending<CountShard> ReadCounts(Connection& connection, const std::string& pool);
void AddCounts(Connection& connection, const std::string& pool, const std::string& client,
               const Counts& change);

// Gives each key with its queued tasks, which it counts up to `most`.
Pending<std::pair<std::string, std::int64_t>> CountQueuedByKey(Connection& connection,
                                                               const std::string& pool,
                                                               std::span<const std::string> keys,
                                                               std::int64_t most);

// A pool's own bucket has the empty key, and is not `is_per_key`. One that is full may be missing.
Pending<std::pair<std::string, TokenBucket>> ReadRates(Connection& connection,
                                                       const std::string& pool, bool is_per_key,
                                                       std::span<const std::string> keys);
void StoreRates(Connection& connection, const std::string& pool, bool is_per_key,
                const std::map<std::string, TokenBucket>& buckets, const PoolConfig& config);

struct Hold {
  std::string handler;
  absl::Time end_time;
  Duration time_left;
};
// It never shortens a hold.
void StoreHold(Connection& connection, const std::string& pool, const std::string& handler,
               Duration span);
Pending<Hold> ReadHolds(Connection& connection, const std::string& pool);

struct StoredSetting {
  std::string name;
  std::int64_t value;
  bool overrides;  // It differs from the file of the replica that stored it.
  std::int64_t version = 0;
};
// Gives them with their new versions.
Pending<StoredSetting> StoreSettings(Connection& connection, const std::string& pool,
                                     std::span<const StoredSetting> settings);
Pending<StoredSetting> ReadSettings(Connection& connection, const std::string& pool);

// For threadmill_submit.
void StorePayloadLimit(Connection& connection, std::int64_t size);

}  // namespace threadmill::service::postgres
