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
// The pace of the first children is taken to last, but counts for at most 16 times their number.
constexpr double kLeastCovered = 1.0 / 16;

std::int64_t HalfOf(std::int64_t places) {
  return std::clamp<std::int64_t>(places / 2, 1, kMostWindow);
}

// How many tasks the kind's client and key may have queued.
std::int64_t PlacesOf(const ChildQueue::Kind& kind, const PoolConfig& pool) {
  const std::int64_t share = kind.client.empty() ? kNoLimit : pool.QueueShareOf(kind.client);
  const std::int64_t of_key = pool.LimitsOf(kind.key).max_queued;
  return of_key > 0 ? std::min(share, of_key) : share;
}

}  // namespace

void ChildQueue::Add(const std::string& root_id, Place place) {
  const auto tree = trees_.try_emplace(root_id).first;
  tree->second.waiting.insert(place);
  Review(tree);
}

ChildQueue::Room ChildQueue::Measure(const Kind& kind, const PoolState& pool, int width,
                                     Deadline now) {
  const double decay =
      std::exp((std::exchange(measured_at_, now).value_or(now) - now) / kWindowSpan);
  lately_inactive_ = (lately_inactive_ * decay) + std::exchange(newly_inactive_, 0);
  covered_ = 1 - ((1 - covered_) * decay);
  const auto pace = static_cast<std::int64_t>(lately_inactive_ / std::max(covered_, kLeastCovered));
  const auto [queued, running] = pool.load;
  const std::int64_t capacity = pool.config->queue_capacity;
  const std::int64_t half = HalfOf(capacity == kUnbounded ? kNoLimit : capacity);
  const std::int64_t most = std::min(half, HalfOf(PlacesOf(kind, *pool.config)));
  const std::int64_t window =
      std::min(most, std::max({kLeastWindow, running, std::int64_t{2} * width, pace}));
  const std::int64_t wanted = window - std::min(queued, active_);
  // In a queue that is past half, a few of each kind still take their turn among the other tasks,
  // until all kinds together have three quarters.
  const std::int64_t past_half =
      std::min(std::min(most, kLeastWindow) - active_,
               half + ((half + 1) / 2) - std::min(queued, pool.active_children));
  // Topping up after every child would cost a commit for each.
  const bool is_worth_it = 4 * wanted >= window;
  return {.count = is_worth_it ? std::min(wanted, std::max(half - queued, past_half)) : 0,
          .tree_limit = std::max(most, kLeastWindow) + running};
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

void ChildQueue::CountActive(const std::string& root_id) {
  ++trees_[root_id].active;
  ++active_;
}

void ChildQueue::CountInactive(const std::string& root_id) {
  const auto tree = trees_.find(root_id);
  --tree->second.active;
  --active_;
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
