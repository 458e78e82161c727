#include "service/backends/postgres/claiming/fair_plan.h"

#include <algorithm>
#include <chrono>
#include <deque>

#include "service/base/background_loop.h"

namespace threadmill::service::postgres {

namespace {

struct Share {
  DueKey key;
  std::size_t next = 0;  // In its `first_tasks`.
  std::int64_t taken = 0;
  std::int64_t last_pick = 0;  // Counted over all keys.
};

std::int64_t RoomOf(const DueKey& key, const PoolConfig& config, Deadline now) {
  return std::min(RoomUnder(config.key_max_running, key.running),
                  key.bucket.Count(config.key_rate(), now));
}

// Returns null if no handler with room has a task there.
const DueKey::Queued* TakeNext(Share& share, std::map<std::string, std::int64_t>& handlers) {
  while (share.next < share.key.first_tasks.size()) {
    const DueKey::Queued& task = share.key.first_tasks[share.next++];
    if (handlers[task.handler]-- > 0) return &task;
  }
  return nullptr;
}

}  // namespace

FairPlan PlanFairClaim(std::vector<DueKey> keys, std::int64_t count,
                       std::map<std::string, std::int64_t> handlers, const PoolConfig& config,
                       Deadline now) {
  FairPlan plan;
  std::vector<Share> shares;
  shares.reserve(keys.size());
  for (DueKey& key : keys) shares.push_back({std::move(key)});
  std::deque<Share*> round;
  for (Share& share : shares) round.push_back(&share);

  for (; !round.empty() && std::ssize(plan.numbers) < count; round.pop_front()) {
    Share& share = *round.front();
    if (RoomOf(share.key, config, now) == 0) continue;
    const DueKey::Queued* const task = TakeNext(share, handlers);
    if (task == nullptr) {
      plan.most_used = std::max(plan.most_used, share.taken);
      continue;
    }
    plan.numbers.push_back(task->number);
    ++share.taken;
    ++share.key.running;
    share.key.bucket.Take(config.key_rate(), now);
    share.last_pick = std::ssize(plan.numbers);
    round.push_back(&share);
  }

  for (const Share& share : shares) {
    const DueKey& key = share.key;
    const bool is_waiting =
        share.taken == 0 && !key.first_tasks.empty() && RoomOf(key, config, now) > 0;
    if (is_waiting && !key.was_asleep) continue;
    // Microseconds keep the order of those that go to the back together.
    const Deadline back =
        now - std::chrono::microseconds(std::ssize(plan.numbers) - share.last_pick);
    const Deadline token = key.bucket.NextToken(config.key_rate());
    // One that has just reached its cap may well be below it again by its next turn.
    const bool is_capped = share.taken == 0 && RoomUnder(config.key_max_running, key.running) == 0;
    // The end of one of its tasks wakes a capped key. The poll is for a lost lease or a higher cap.
    plan.turns.push_back({.rank = key.rank,
                          .turn = std::max(is_capped ? now + kPollInterval : back, token),
                          .empty_at = key.bucket.empty_at(),
                          .next_place = share.next < key.first_tasks.size()
                                            ? key.first_tasks[share.next].place
                                            : kNoLimit,
                          .is_capped = is_capped,
                          .owes_time = token > now});
  }
  return plan;
}

}  // namespace threadmill::service::postgres
