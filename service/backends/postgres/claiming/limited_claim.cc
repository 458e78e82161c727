#include "service/backends/postgres/claiming/limited_claim.h"

#include <algorithm>
#include <chrono>
#include <ranges>

namespace threadmill::service::postgres {

namespace {

// A replaced turn stays in its index until a vacuum, so a claim looks from the first turn that the
// last one saw. A new turn may be stamped this long before it is committed.
constexpr std::chrono::milliseconds kCommitTime(200);
constexpr std::int64_t kMostKeys = 4096;
// Under a high rate, tokens are claimed a few at a time.
constexpr std::chrono::milliseconds kShortestPause(2);

constexpr const char* kReadUsage = R"(
SELECT statement_timestamp(), now(),
  (SELECT sum(tasks) FROM threadmill_tallies WHERE pool = @pool AND state = {RUNNING})::bigint -
  (SELECT count(*) FROM threadmill_tasks WHERE number = ANY (@numbers)
     AND (state = {RUNNING} AND claim = @fences[width_bucket(number, @numbers)]) IS TRUE),
  (SELECT empty_at FROM threadmill_rates WHERE pool = @pool),
  (SELECT min(turn) FROM unnest(@handlers) AS known (name), LATERAL (
     SELECT turn FROM threadmill_turns
     WHERE pool = @pool AND handler = name AND turn > statement_timestamp()
     ORDER BY turn LIMIT 1) AS next))";

constexpr const char* kStoreRate = R"(
INSERT INTO threadmill_rates VALUES (@pool, @empty_at)
ON CONFLICT (pool) DO UPDATE SET empty_at = excluded.empty_at)";

}  // namespace

absl::StatusOr<WrittenAndClaimed> LimitedClaim::Run(std::span<const Report> reports,
                                                    ClaimRequest wanted, const PoolConfig& config,
                                                    const Retention& retention) {
  connection_.BeginLocked(LockKind::kClaims, wanted.pool);
  const Deadline sent = clock_.Now();
  Usage usage;
  if (config.limits_starts() || config.key_rate_per_second > 0) {
    ASSIGN_OR_RETURN(usage, ReadUsage(reports, wanted, config));
  }
  const Deadline asked = After(usage.lock_wait, sent);  // No later than `usage.now`.
  const std::int64_t tokens = usage.bucket.Count(config.pool_rate(), usage.now);
  wanted.count = std::min({wanted.count, tokens, RoomUnder(config.max_running, usage.running)});

  FairPlan plan;
  if (config.order == TaskOrder::kFair && wanted.count > 0) {
    ASSIGN_OR_RETURN(plan, Plan(reports, wanted, config, usage));
    wanted.chosen = std::move(plan.numbers);
  }
  StoreTurnsAfterNext(connection_, plan.turns);
  if (config.rate == 0) connection_.CommitAfterNext();
  WrittenAndClaimed result;
  if (!reports.empty() || (wanted.chosen ? !wanted.chosen->empty() : wanted.count > 0)) {
    ASSIGN_OR_RETURN(result, WriteAndClaim(connection_, reports, wanted, lease_, retention));
  }
  if (config.rate > 0 && !result.claimed.empty()) {
    usage.bucket.Take(config.pool_rate(), usage.now, std::ssize(result.claimed));
    connection_.RunAfterNext(
        kStoreRate,
        {{"pool", Text(wanted.pool)}, {"empty_at", Timestamp(AsTime(usage.bucket.empty_at()))}});
  }
  RETURN_IF_ERROR(connection_.Commit());
  if (wanted.chosen) key_rate_ = config.key_rate_per_second;

  const Deadline next = std::ssize(result.claimed) == tokens
                            ? usage.bucket.NextToken(config.pool_rate())
                            : usage.next_turn;
  if (next != kNever) {
    result.try_again_at = next <= usage.now
                              ? asked
                              : After(std::max<Duration>(next - usage.now, kShortestPause), asked);
  }
  const double fastest = std::max(config.rate, config.key_rate_per_second);
  if (!result.claimed.empty() && fastest > 0) {
    result.start_by = After(usual_latency_ + TokenBucket::MostLateness(fastest), asked);
    usual_latency_ += (clock_.Now() - asked - usual_latency_) / 8;
  }
  return result;
}

absl::StatusOr<LimitedClaim::Usage> LimitedClaim::ReadUsage(std::span<const Report> reports,
                                                            const ClaimRequest& wanted,
                                                            const PoolConfig& config) {
  if (config.max_running == 0) reports = {};
  std::vector<std::string> handlers;
  if (config.key_rate_per_second > 0) {
    std::ranges::copy(std::views::keys(wanted.handlers), std::back_inserter(handlers));
  }
  ASSIGN_OR_RETURN(
      const Rows rows,
      connection_.Run(kReadUsage,
                      {{"pool", Text(wanted.pool)},
                       {"handlers", Texts(handlers)},
                       {"numbers", Bigints(reports, [](auto& r) { return r.claim->number(); })},
                       {"fences", Bigints(reports, [](auto& r) { return r.claim->fence(); })}}));
  Row row = rows[0];
  Usage usage;
  usage.now = AsDeadline(*row.Time());
  usage.lock_wait = usage.now - AsDeadline(*row.Time());
  usage.running = row.Integer();
  if (const std::optional<absl::Time> time = row.Time())
    usage.bucket = TokenBucket(AsDeadline(*time));
  if (const std::optional<absl::Time> time = row.Time()) usage.next_turn = AsDeadline(*time);
  return usage;
}

absl::StatusOr<FairPlan> LimitedClaim::Plan(std::span<const Report> reports,
                                            const ClaimRequest& wanted, const PoolConfig& config,
                                            Usage& usage) {
  if (key_rate_ != config.key_rate_per_second) {
    RETURN_IF_ERROR(WakeKeys(connection_, wanted.pool));
  }
  bool adopted = false;
  if (!turns_from_) {
    ASSIGN_OR_RETURN(adopted, AdoptTasks(connection_, wanted));
  }

  const std::int64_t most_keys = std::max(most_keys_, wanted.count);
  ASSIGN_OR_RETURN(DueKeys due, ReadDueKeys(connection_, {wanted, reports, config, most_keys,
                                                          turns_from_.value_or(Deadline())}));
  if (!adopted) {
    turns_from_ =
        std::min(due.now - kCommitTime, due.keys.empty() ? kNever : due.keys.front().turn);
  }
  FairPlan plan =
      PlanFairClaim(std::move(due.keys), wanted.count, wanted.handlers, config, due.now);

  const bool is_short = std::ssize(plan.numbers) < wanted.count;
  const bool left_some = (due.has_more && !plan.turns.empty()) ||
                         (plan.most_used > 0 && plan.most_used == due.tasks_each);
  most_keys_ = is_short && due.has_more ? std::min(4 * most_keys, kMostKeys) : 0;
  if (adopted || (is_short && left_some)) usage.next_turn = usage.now;
  for (const NextTurn& key : plan.turns) {
    if (key.owes_time && !key.is_capped) usage.next_turn = std::min(usage.next_turn, key.turn);
  }
  return plan;
}

}  // namespace threadmill::service::postgres
