#include "service/backends/postgres/upkeep/eviction.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "service/backends/postgres/store/result_queries.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kMostEvicted = 4096;
// A round that reads from the start is followed by this many times as long without one.
constexpr int kRewindPause = 50;

Budget::Amount HeldUnder(const Quota& quota, const Counts& counts) {
  if (quota.highest == EvictionOrder::kEvicted) return {counts.evicted, 0};
  if (quota.highest == EvictionOrder::kUnsuccessful)
    return {counts.unsuccessful, counts.unsuccessful_size};
  return {counts.succeeded, counts.succeeded_size};
}

// Takes what it evicts off `held`.
absl::Status Evict(Transaction& transaction, Numbers numbers, bool keeps_ids,
                   Budget::Amount& held) {
  if (numbers.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<ResultGroup> groups,
                   EvictResults(transaction.connection(), numbers, keeps_ids).Get());
  for (const auto& [pool, client, state, was_evicted, count, size] : groups) {
    Counts& change = transaction.counts(pool)[client];
    if (!was_evicted) change.Add(state, -count, -size);
    change.evicted += (keeps_ids ? count : 0) - (was_evicted ? count : 0);
    held = {held.count - count, held.bytes - size};
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Evictor::Evicted> Evictor::EvictSome(Connection& connection,
                                                    const Context& context) {
  const Deadline began = Clock::now();
  const bool rewinds = began >= next_rewind_;
  if (rewinds) oldest_.clear();
  const std::shared_ptr<const Replica> replica = context.replica.Get();
  Transaction transaction(connection, context);
  Pending<bool> lock = connection.TryLock(LockKind::kRetention, "");
  ASSIGN_OR_RETURN(const std::vector<CountShard> shards, ReadCounts(connection, "").Get());
  Round round = {transaction, replica->retention, *transaction.Now()};
  const std::int64_t long_forks = Sum(shards).long_forks;
  if (std::exchange(long_forks_, long_forks) != long_forks) oldest_.clear();

  absl::Status status;
  for (const auto& owner : *lock.GetOne() ? SumByClient(shards) : CountsByClient()) {
    ApplyRetention(ShareOf(replica->retention, replica->shares, owner.first),
                   [&](const Quota& quota) {
                     Budget::Amount held = HeldUnder(quota, owner.second);
                     if (status.ok() && held.count > 0)
                       status = Apply(owner.first, quota, held, round);
                     return held;
                   });
  }
  if (rewinds) next_rewind_ = After(kRewindPause * (Clock::now() - began));
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(transaction.Commit());
  return round.evicted;
}

absl::Status Evictor::Apply(const std::string& client, const Quota& quota, Budget::Amount& held,
                            Round& round) {
  const auto before = [&round](Duration age) { return round.now - absl::FromChrono(age); };
  const absl::Time youngest = before(kShortestRetention);
  Budget::Amount excess = {held.count - quota.most.count, held.bytes - quota.most.bytes};
  for (auto order = static_cast<int>(quota.lowest); order <= static_cast<int>(quota.highest);
       ++order) {
    const auto eviction_class = static_cast<EvictionOrder>(order);
    const auto last_to_go = [&] {
      const bool is_over =
          excess.count > 0 || excess.bytes > 0 || eviction_class == EvictionOrder::kTooLarge;
      return is_over ? absl::InfiniteFuture() : before(quota.age);
    };
    absl::Time& oldest =
        oldest_.try_emplace({client, eviction_class}, absl::InfinitePast()).first->second;
    ASSIGN_OR_RETURN(const std::vector<RetainedResult> results,
                     ReadOldestResults(round.transaction.connection(), client, eviction_class,
                                       oldest, last_to_go(), kMostEvicted)
                         .Get());
    oldest = std::min(results.empty() ? std::max(oldest, last_to_go()) : results.front().end_time,
                      youngest);

    // One that may not go yet still counts as gone, so that no later one goes in its place.
    std::vector<std::int64_t> deleted;
    std::vector<std::int64_t> stripped;
    for (const RetainedResult& result : results) {
      if (result.end_time > last_to_go()) break;
      excess = {excess.count - 1, excess.bytes - result.size};
      const bool keeps_id = result.has_request_id && eviction_class != EvictionOrder::kEvicted &&
                            result.end_time > before(round.retention.request_id_age);
      if (result.end_time < youngest && !result.is_unread)
        (keeps_id ? stripped : deleted).push_back(result.number);
    }
    const std::int64_t count_before = held.count;
    RETURN_IF_ERROR(Evict(round.transaction, deleted, /*keeps_ids=*/false, held));
    RETURN_IF_ERROR(Evict(round.transaction, stripped, /*keeps_ids=*/true, held));
    const std::int64_t count = count_before - held.count;
    if (eviction_class != EvictionOrder::kEvicted) round.evicted.results += count;
    round.evicted.has_more |= count == kMostEvicted;
    if (std::ssize(results) == kMostEvicted) excess = {};  // The class has more that go first.
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
