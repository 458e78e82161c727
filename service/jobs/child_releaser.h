// Releasing the tasks of one backend's forks into their pools.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/clock.h"
#include "service/jobs/fork.h"

namespace threadmill::service {

// For one thread.
class ChildReleaser {
 public:
  // Null if the parent has ended. It may be changed, so the caller must look at it again.
  using FindFork = absl::FunctionRef<Fork*(std::int64_t parent)>;

  ChildReleaser(ForkStore& store, const ServiceClock& clock) : store_(store), clock_(clock) {}

  // Adds the fork's tasks that have become ready.
  void AddReady(Fork& fork);
  // Tells the fork of its child, and counts that child as active or not.
  void Note(Fork& fork, const ForkStore::Child& child);
  void Clear() { queues_.clear(); }
  bool has_waiting() const;

  // Releases as many as the pools have room for, or as fit in one write. Returns how many.
  absl::StatusOr<std::int64_t> Release(const Pools& pools, FindFork find);

 private:
  struct Batch {
    std::map<const Pool*, ChildQueue::PoolState> pools;
    std::vector<ForkStore::NewChild> children;
    std::vector<ChildQueue::Place> places;
    std::int64_t bytes = 0;
  };

  absl::StatusOr<ChildQueue::PoolState*> StateOf(Pool& pool, Batch& batch);
  absl::Status TakeFrom(const ChildQueue::Kind& kind, const Pools& pools, FindFork find,
                        Batch& batch);
  absl::Status Insert(Batch batch, FindFork find);

  ForkStore& store_;
  const ServiceClock& clock_;
  std::map<ChildQueue::Kind, ChildQueue> queues_;
  ChildQueue::Kind last_served_;  // The next release begins after it.
  Deadline paused_until_;         // After a refusal.
};

}  // namespace threadmill::service
