// What the replicas of a pool have used of its caps and rates.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/store/connection.h"
#include "service/execution/verdict.h"
#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

// Under the pool's `kClaims` lock it sees every start that another replica has made. Times are the
// database's. For one thread.
class StartLimits {
 public:
  static bool AreSet(const PoolConfig& config) {
    return config.limits_starts() || config.limits_starts_of_keys();
  }

  explicit StartLimits(std::string pool) : pool_(std::move(pool)) {}

  // The rest goes by `config`, which must last until the next call of this.
  absl::Status Read(Connection& connection, const PoolConfig& config);
  absl::Status ReadKeyRates(Connection& connection, const std::vector<std::string>& keys);
  // The buckets of the tasks that have started since then.
  void Store(Connection& connection) const;

  void CountEnd(const std::string& key);
  // Returns false if the key is at its cap, or has no token.
  bool TryStart(const std::string& key);

  // How many tasks may start, as far as the pool's limits go.
  std::int64_t room() const;
  // The same for a key, but not knowing its bucket, it takes that to be full.
  std::int64_t KeyRoom(const std::string& key) const;
  // When the pool or the key has a token, which may be in the past.
  Deadline NextToken() const { return bucket_.NextToken(config_->pool_rate()); }
  Deadline NextToken(const std::string& key) const;
  LimitUsage UsageOf(const std::string& key) const;
  Deadline now() const { return now_; }
  // How long the transaction had lasted by then.
  Duration lock_wait() const { return lock_wait_; }

 private:
  const std::string pool_;
  const PoolConfig* config_ = nullptr;
  Deadline now_;
  Duration lock_wait_ = {};
  std::int64_t running_ = 0;
  absl::flat_hash_map<std::string, std::int64_t> running_by_key_;
  TokenBucket bucket_;
  absl::flat_hash_map<std::string, TokenBucket> key_buckets_;
  std::map<std::string, TokenBucket> used_buckets_;  // By key.
  bool has_started_any_ = false;

  // Only these leases and later ones can have running tasks. Reading no others spares the dead
  // rows.
  std::vector<std::int64_t> leases_;
  std::int64_t last_lease_ = 0;
};

}  // namespace threadmill::service::postgres
