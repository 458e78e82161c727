#include "service/backends/postgres/store/pool_queries.h"

#include <array>
#include <ranges>

namespace threadmill::service::postgres {
namespace {

constexpr std::array<std::pair<const char*, std::int64_t Counts::*>, 12> kCountColumns = {{
    {"scheduled", &Counts::scheduled},
    {"queued", &Counts::queued},
    {"running", &Counts::running},
    {"unfinished_size", &Counts::unfinished_size},
    {"departures", &Counts::departures},
    {"succeeded", &Counts::succeeded},
    {"succeeded_size", &Counts::succeeded_size},
    {"unsuccessful", &Counts::unsuccessful},
    {"unsuccessful_size", &Counts::unsuccessful_size},
    {"evicted", &Counts::evicted},
    {"forked", &Counts::forked},
    {"long_forks", &Counts::long_forks},
}};

StoredSetting ReadSetting(const Row& row) {
  return {row.Bytes("setting"), row.Bigint("value"), row.Boolean("overrides"),
          row.Bigint("version")};
}

}  // namespace

void Counts::Add(TaskState state, std::int64_t tasks, std::int64_t size) {
  if (state == TaskState::kSucceeded) {
    succeeded += tasks;
    succeeded_size += size;
  } else if (IsFinal(state)) {
    unsuccessful += tasks;
    unsuccessful_size += size;
  } else {
    (state == TaskState::kScheduled ? scheduled
     : state == TaskState::kQueued  ? queued
                                    : running) += tasks;
    unfinished_size += size;
  }
  if (state == TaskState::kQueued && tasks < 0) departures -= tasks;
}

Counts& Counts::operator+=(const Counts& other) {
  for (const auto& [name, field] : kCountColumns) this->*field += other.*field;
  return *this;
}

Counts Sum(std::span<const CountShard> shards) {
  Counts sum;
  for (const auto& [client, shard] : shards) sum += shard;
  return sum;
}

CountsByClient SumByClient(std::span<const CountShard> shards) {
  CountsByClient sums;
  for (const auto& [client, shard] : shards) sums[client] += shard;
  return sums;
}

Pending<CountShard> ReadCounts(Connection& connection, const std::string& pool) {
  return connection.Query("read_counts", {{"counted_pool", Text{pool}}}, [](const Row& row) {
    Counts shard;
    for (const auto& [name, field] : kCountColumns) shard.*field = row.Bigint(name);
    return CountShard(row.Bytes("client"), shard);
  });
}

void AddCounts(Connection& connection, const std::string& pool, const std::string& client,
               const Counts& change) {
  Arguments arguments = {{"pool", Text{pool}}, {"client", Text{client}}};
  for (const auto& [name, field] : kCountColumns) arguments.push_back({name, change.*field});
  connection.Add("add_counts", std::move(arguments));
}

Pending<std::pair<std::string, std::int64_t>> CountQueuedByKey(Connection& connection,
                                                               const std::string& pool,
                                                               std::span<const std::string> keys,
                                                               std::int64_t most) {
  return connection.Query(
      "count_queued_by_key", {{"pool", Text{pool}}, {"keys", Array(keys)}, {"most", most}},
      [](const Row& row) { return std::pair(row.Bytes("key"), row.Bigint("count")); });
}

Pending<std::pair<std::string, TokenBucket>> ReadRates(Connection& connection,
                                                       const std::string& pool, bool is_per_key,
                                                       std::span<const std::string> keys) {
  return connection.Query(
      "read_rates", {{"pool", Text{pool}}, {"is_per_key", is_per_key}, {"keys", Array(keys)}},
      [](const Row& row) {
        return std::pair(row.Bytes("key"), TokenBucket(AsDeadline(*row.Time("empty_time"))));
      });
}

void StoreRates(Connection& connection, const std::string& pool, bool is_per_key,
                const std::map<std::string, TokenBucket>& buckets, const PoolConfig& config) {
  if (buckets.empty()) return;
  // A pool has one row, so that one can stay.
  const auto expire_time = [&](const auto& entry) {
    if (!is_per_key) return absl::InfiniteFuture();
    return AsTime(entry.second.NextToken(config.LimitsOf(entry.first).rate)) + absl::Seconds(1);
  };
  const auto empty_time = [](const TokenBucket& bucket) { return AsTime(bucket.empty_at()); };
  connection.Add("store_rates", {{"pool", Text{pool}},
                                 {"is_per_key", is_per_key},
                                 {"keys", Array(std::views::keys(buckets))},
                                 {"empty_times", Array(std::views::values(buckets), empty_time)},
                                 {"expire_times", Array(buckets, expire_time)}});
}

void StoreHold(Connection& connection, const std::string& pool, const std::string& handler,
               Duration span) {
  connection.Add("store_hold", {{"pool", Text{pool}}, {"handler", Text{handler}}, {"span", span}});
}

Pending<Hold> ReadHolds(Connection& connection, const std::string& pool) {
  return connection.Query("read_holds", {{"pool", Text{pool}}}, [](const Row& row) {
    const absl::Time end = *row.Time("end_time");
    return Hold{row.Bytes("handler"), end,
                absl::ToChronoNanoseconds(end - *row.Time("clock_time"))};
  });
}

Pending<StoredSetting> StoreSettings(Connection& connection, const std::string& pool,
                                     std::span<const StoredSetting> settings) {
  return connection.Query(
      "store_settings",
      {{"pool", Text{pool}},
       {"settings", Array(settings, [](auto& setting) { return Text{setting.name}; })},
       {"values", Array(settings, &StoredSetting::value)},
       {"overrides", Array(settings, &StoredSetting::overrides)}},
      ReadSetting);
}

Pending<StoredSetting> ReadSettings(Connection& connection, const std::string& pool) {
  return connection.Query("read_settings", {{"pool", Text{pool}}}, ReadSetting);
}

void StorePayloadLimit(Connection& connection, std::int64_t size) {
  connection.Add("store_payload_size", {{"size", size}});
}

}  // namespace threadmill::service::postgres
