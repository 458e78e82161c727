#include "service/jobs/child_queue.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace threadmill::service {
namespace {

// So many children are queued however slow they are, unless the queue is small. A turn has as many.
constexpr std::int64_t kLeastWindow = 16;
constexpr std::int64_t kMostWindow = 4096;
// Quick children are queued for about this long ahead, which covers the commits that refill a pool.
constexpr std::chrono::duration<double> kWindowSpan(0.2);

std::int64_t HalfOfQueue(const PoolConfig& pool, const std::string& client) {
  std::int64_t half = kMostWindow;
  if (pool.queue_capacity != kUnbounded) half = std::min(half, pool.queue_capacity / 2);
  if (!client.empty()) half = std::min(half, pool.QueueShareOf(client) / 2);
  if (const std::int64_t most = pool.LimitsOf(client).max_queued; most > 0)
    half = std::min(half, most / 2);
  return std::max<std::int64_t>(half, 1);
}

}  // namespace

void ChildQueue::Add(const std::string& root_id, Place place) {
  const auto tree = trees_.try_emplace(root_id).first;
  tree->second.waiting.insert(place);
  Review(tree);
}

ChildQueue::Room ChildQueue::Measure(const PoolConfig& pool, const std::string& client,
                                     ForkStore::Load load, int width, Deadline now) {
  const double spans = (now - std::exchange(measured_at_, now)) / kWindowSpan;
  lately_inactive_ = (lately_inactive_ * std::exp(-spans)) + std::exchange(newly_inactive_, 0);
  const auto lately = static_cast<std::int64_t>(lately_inactive_);
  const std::int64_t half = HalfOfQueue(pool, client);
  const std::int64_t window =
      std::min(half, std::max({kLeastWindow, load.running, std::int64_t{2} * width, lately}));
  const std::int64_t wanted = window - std::min(load.queued, undelayed_);
  // If other tasks keep the queue past half, a few children still take their turn among them.
  const std::int64_t allowed =
      std::max(half - load.queued, std::min(half, kLeastWindow) - undelayed_);
  // Topping up after every child would cost a commit for each.
  const bool is_worth_it = 4 * wanted >= window;
  return {.count = is_worth_it ? std::min(wanted, allowed) : 0,
          .tree_limit = std::max(half, kLeastWindow) + load.running};
}

std::optional<ChildQueue::Place> ChildQueue::Take(std::int64_t tree_limit) {
  while (!turns_.empty()) {
    const Trees::iterator first = turns_.front();
    Tree& tree = first->second;
    const bool is_at_limit = tree.active >= tree_limit;
    if (!tree.waiting.empty() && !is_at_limit && taken_in_turn_++ < kLeastWindow)
      return tree.waiting.extract(tree.waiting.begin()).value();
    turns_.pop_front();
    taken_in_turn_ = 0;
    tree.has_turn = false;
    if (!is_at_limit) Review(first);  // Otherwise, when one of its children is no longer active.
  }
  return std::nullopt;
}

void ChildQueue::CountActive(const std::string& root_id, bool is_delayed) {
  ++trees_[root_id].active;
  undelayed_ += is_delayed ? 0 : 1;
}

void ChildQueue::CountInactive(const std::string& root_id, bool was_delayed) {
  const auto tree = trees_.find(root_id);
  --tree->second.active;
  undelayed_ -= was_delayed ? 0 : 1;
  if (has_waiting() || !tree->second.waiting.empty()) ++newly_inactive_;
  Review(tree);
}

void ChildQueue::Review(Trees::iterator tree) {
  if (tree->second.has_turn) return;
  if (!tree->second.waiting.empty()) {
    tree->second.has_turn = true;
    turns_.push_back(tree);
  } else if (tree->second.active == 0) {
    trees_.erase(tree);
  }
}

}  // namespace threadmill::service
