#include "service/backends/postgres/upkeep/eviction.h"

#include <algorithm>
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

// Returns what it has evicted.
absl::StatusOr<Budget::Amount> Evict(Transaction& transaction, Numbers numbers, bool keeps_ids) {
  Budget::Amount freed;
  if (numbers.empty()) return freed;
  ASSIGN_OR_RETURN(const std::vector<EvictedResults> groups,
                   EvictResults(transaction.connection(), numbers, keeps_ids).Get());
  for (const auto& [pool, state, was_evicted, count, size] : groups) {
    Counts& change = transaction.counts(pool);
    if (!was_evicted) change.Add(state, -count, -size);
    change.evicted += (keeps_ids ? count : 0) - (was_evicted ? count : 0);
    freed = {freed.count + count, freed.bytes + size};
  }
  return freed;
}

}  // namespace

absl::StatusOr<Evictor::Evicted> Evictor::EvictSome(Connection& connection,
                                                    const Context& context) {
  const Deadline began = Clock::now();
  const bool rewinds = began >= next_rewind_;
  if (rewinds) oldest_.clear();
  const Retention retention = context.replica.Get()->retention;
  Transaction transaction(connection, context);
  Pending<bool> lock = connection.TryLock(LockKind::kRetention, "");
  ASSIGN_OR_RETURN(const std::vector<Counts> shards, ReadCounts(connection, "").Get());
  Round round = {transaction, retention, *transaction.Now()};

  absl::Status status;
  if (*lock.GetOne()) {
    ApplyRetention(retention, [&, counts = Counts::Sum(shards)](const Quota& quota) {
      Budget::Amount held = HeldUnder(quota, counts);
      if (status.ok()) status = Apply(quota, held, round);
      return held;
    });
  }
  if (rewinds) next_rewind_ = After(kRewindPause * (Clock::now() - began));
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(transaction.Commit());
  return round.evicted;
}

absl::Status Evictor::Apply(const Quota& quota, Budget::Amount& held, Round& round) {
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
    absl::Time& oldest = oldest_.try_emplace(eviction_class, absl::InfinitePast()).first->second;
    ASSIGN_OR_RETURN(const std::vector<RetainedResult> results,
                     ReadOldestResults(round.transaction.connection(), eviction_class, oldest,
                                       last_to_go(), kMostEvicted)
                         .Get());
    oldest = std::min(results.empty() ? std::max(oldest, last_to_go()) : results.front().end_time,
                      youngest);

    // One that may not go yet still counts as gone, so that no later one goes in its place.
    std::array<std::vector<std::int64_t>, 2> chosen;  // By whether the request id is kept.
    for (const RetainedResult& result : results) {
      if (result.end_time > last_to_go()) break;
      excess = {excess.count - 1, excess.bytes - result.size};
      const bool keeps_id = result.has_request_id && eviction_class != EvictionOrder::kEvicted &&
                            result.end_time > before(round.retention.request_id_age);
      if (result.end_time < youngest && !result.is_unread)
        chosen.at(keeps_id ? 1 : 0).push_back(result.number);
    }
    std::int64_t count = 0;
    for (const bool keeps_ids : {false, true}) {
      ASSIGN_OR_RETURN(const Budget::Amount freed,
                       Evict(round.transaction, chosen.at(keeps_ids ? 1 : 0), keeps_ids));
      held = {held.count - freed.count, held.bytes - freed.bytes};
      count += freed.count;
    }
    if (eviction_class != EvictionOrder::kEvicted) round.evicted.results += count;
    round.evicted.has_more |= count == kMostEvicted;
    if (std::ssize(results) == kMostEvicted) excess = {};  // The class has more that go first.
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
