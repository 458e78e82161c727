#include "service/backends/postgres/claiming/start_limits.h"

#include <algorithm>
#include <set>

#include "service/backends/postgres/store/claim_queries.h"
#include "service/backends/postgres/store/pool_queries.h"

namespace threadmill::service::postgres {
namespace {

template <typename T>
T ValueOrDefault(const absl::flat_hash_map<std::string, T>& by_key, const std::string& key) {
  const auto found = by_key.find(key);
  return found == by_key.end() ? T() : found->second;
}

}  // namespace

absl::Status StartLimits::Read(Connection& connection, const PoolConfig& config) {
  config_ = &config;
  running_ = 0;
  running_by_key_.clear();
  bucket_ = {};
  key_buckets_.clear();
  used_buckets_.clear();
  has_started_any_ = false;

  Pending<DatabaseTime> clock = ReadClock(connection);
  if (config.max_running > 0 || config.HighestKeyLimits().max_running > 0) {
    ASSIGN_OR_RETURN(const auto counts,
                     CountRunning(connection, pool_, leases_, last_lease_).Get());
    std::set<std::int64_t> leases;
    for (const auto& [lease, key, count] : counts) {
      leases.insert(lease);
      last_lease_ = std::max(last_lease_, lease);
      running_ += count;
      running_by_key_[key] += count;
    }
    leases_.assign(leases.begin(), leases.end());
  }
  if (config.rate > 0) {
    const std::vector<std::string> no_key = {""};
    ASSIGN_OR_RETURN(const auto buckets, ReadRates(connection, pool_, false, no_key).Get());
    if (!buckets.empty()) bucket_ = buckets.front().second;
  }
  ASSIGN_OR_RETURN(const DatabaseTime time, clock.GetOne());
  now_ = AsDeadline(time.clock);
  lock_wait_ = absl::ToChronoNanoseconds(time.clock - time.transaction);
  return absl::OkStatus();
}

absl::Status StartLimits::ReadKeyRates(Connection& connection,
                                       const std::vector<std::string>& keys) {
  ASSIGN_OR_RETURN(const auto buckets, ReadRates(connection, pool_, true, keys).Get());
  key_buckets_.insert(buckets.begin(), buckets.end());
  return absl::OkStatus();
}

void StartLimits::Store(Connection& connection) const {
  if (has_started_any_ && config_->rate > 0)
    StoreRates(connection, pool_, false, {{"", bucket_}}, *config_);
  StoreRates(connection, pool_, true, used_buckets_, *config_);
}

void StartLimits::CountEnd(const std::string& key) {
  if (running_ == 0) return;  // No cap is set, so none was counted.
  --running_;
  --running_by_key_[key];
}

bool StartLimits::TryStart(const std::string& key) {
  if (const KeyLimits limits = config_->LimitsOf(key);
      limits.rate.per_second > 0 || limits.max_running > 0) {
    TokenBucket& bucket = key_buckets_[key];
    if (KeyRoom(key) == 0 || bucket.Count(limits.rate, now_) == 0) return false;
    bucket.Take(limits.rate, now_);
    if (limits.rate.per_second > 0) used_buckets_[key] = bucket;
    ++running_by_key_[key];
  }
  ++running_;
  bucket_.Take(config_->pool_rate(), now_);
  return has_started_any_ = true;
}

std::int64_t StartLimits::room() const {
  return std::min(RoomUnder(config_->max_running, running_),
                  bucket_.Count(config_->pool_rate(), now_));
}

std::int64_t StartLimits::KeyRoom(const std::string& key) const {
  const KeyLimits limits = config_->LimitsOf(key);
  const double rate = limits.rate.per_second;
  const std::chrono::duration<double> catch_up = TokenBucket::kCatchUp;
  return std::min(RoomUnder(limits.max_running, ValueOrDefault(running_by_key_, key)),
                  rate == 0 ? kNoLimit : 1 + static_cast<std::int64_t>(rate * catch_up.count()));
}

Deadline StartLimits::NextToken(const std::string& key) const {
  return ValueOrDefault(key_buckets_, key).NextToken(config_->LimitsOf(key).rate);
}

LimitUsage StartLimits::UsageOf(const std::string& key) const {
  return {now_,
          running_,
          bucket_,
          ValueOrDefault(running_by_key_, key),
          ValueOrDefault(key_buckets_, key),
          key};
}

}  // namespace threadmill::service::postgres
