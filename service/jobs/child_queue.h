// Children that wait to be released.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "service/jobs/fork_store.h"

namespace threadmill::service {

// It keeps only enough of its children in their pool's queue to keep the pool busy, so other
// callers find room there and wait behind few children. Trees take turns. Within a tree the newest
// fork goes first, so few of its parents wait at once. It does no I/O.
class ChildQueue {
 public:
  // There is a queue for each of these, so that children which a breaker, a key's limit or a delay
  // holds back hold up no others.
  struct Kind {
    auto operator<=>(const Kind&) const = default;

    std::string handler;
    std::string client;
    std::string key;  // The parents'.
    bool is_delayed = false;
  };

  struct Place {
    bool operator<(const Place& other) const {
      return std::tie(other.parent, position) < std::tie(parent, other.position);
    }

    std::int64_t parent;
    int position;
  };

  struct PoolState {
    std::shared_ptr<const PoolConfig> config;
    ForkStore::Load load;
    std::int64_t active_children = 0;  // Of all kinds that are not delayed.
  };

  struct Room {
    std::int64_t count = 0;
    std::int64_t tree_limit = 0;  // On a tree's active children, of which some may be SCHEDULED.
  };

  void Add(const std::string& root_id, Place place);
  bool has_waiting() const { return !turns_.empty(); }
  bool empty() const { return trees_.empty(); }

  // How many children may be released now. `width` is the most that one thread takes at once.
  Room Measure(const Kind& kind, const PoolState& pool, int width, Deadline now);
  std::optional<Place> Take(std::int64_t tree_limit);

  // A child is active from its release until it ends or forks.
  void CountActive(const std::string& root_id);
  void CountInactive(const std::string& root_id);
  std::int64_t active_count() const { return active_; }

 private:
  struct Tree {
    std::set<Place> waiting;
    std::int64_t active = 0;
    bool has_turn = false;  // It is in `turns_`.
  };
  using Trees = std::map<std::string, Tree>;

  // Gives the tree a turn if it needs one, or forgets it if it has nothing here.
  void Review(Trees::iterator tree);

  Trees trees_;
  std::deque<Trees::iterator> turns_;
  int taken_in_turn_ = 0;
  std::int64_t active_ = 0;
  // Children that stopped being active while others waited: since the last `Measure`, and before
  // that as a count that decays.
  int newly_inactive_ = 0;
  double lately_inactive_ = 0;
  double covered_ = 0;  // How much of its span that count covers, which is little at first.
  std::optional<Deadline> measured_at_;
};

}  // namespace threadmill::service
