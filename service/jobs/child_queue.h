// One client's children that wait to be released into one pool.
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

// It keeps only enough children in the pool's queue to keep the pool busy, so other callers find
// room there and wait behind few children. Trees take turns. Within a tree the newest fork goes
// first, so few of its parents wait at once. It does no I/O.
class ChildQueue {
 public:
  struct Place {
    bool operator<(const Place& other) const {
      return std::tie(other.parent, position) < std::tie(parent, other.position);
    }

    std::int64_t parent;
    int position;
  };

  struct Room {
    std::int64_t count = 0;
    std::int64_t tree_limit = 0;  // On a tree's active children, of which some may be SCHEDULED.
  };

  void Add(const std::string& root_id, Place place);
  bool has_waiting() const { return !turns_.empty(); }

  // How many children may be released now. `width` is the most tasks that one thread takes at once.
  Room Measure(const PoolConfig& pool, const std::string& client, ForkStore::Load load, int width,
               Deadline now);
  std::optional<Place> Take(std::int64_t tree_limit);

  // A child is active from its release until it ends or forks. One that is delayed takes no room in
  // the pool's queue.
  void CountActive(const std::string& root_id, bool is_delayed);
  void CountInactive(const std::string& root_id, bool was_delayed);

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
  std::int64_t undelayed_ = 0;  // Of the active children.
  // Children that stopped being active while others waited: since the last `Measure`, and before
  // that as a count that decays.
  int newly_inactive_ = 0;
  double lately_inactive_ = 0;
  Deadline measured_at_;
};

}  // namespace threadmill::service
