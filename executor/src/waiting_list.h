// Tasks that wait for room in a full pool.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "threadmill/admission.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// A task on its way into a pool.
struct PendingTask {
  Task task = {};
  int priority = 0;
  bool reserved = false;
  AdmissionCallback on_admitted = {};
  // Whether its ticket from the waiting list is to stay good in the queue.
  bool is_tracked = false;
};

// First come, first served, with removal in constant time. Not thread-safe.
class WaitingList {
 public:
  // Returns the task's place.
  std::uint64_t Add(PendingTask pending) {
    if (pending.reserved) ++reserved_;
    places_.emplace(next_place_, line_.emplace(line_.end(), next_place_, std::move(pending)));
    return next_place_++;
  }

  std::optional<PendingTask> Remove(std::uint64_t place) {
    const auto found = places_.find(place);
    if (found == places_.end()) return std::nullopt;
    return Extract(found->second);
  }

  // These need a list that is not empty.
  PendingTask& front() { return line_.front().second; }
  std::uint64_t front_place() const { return line_.front().first; }
  PendingTask PopFront() { return Extract(line_.begin()); }

  // Passes each pending without a reservation to `refuse`. The rest keep their places.
  template <typename F>
  void RemoveUnreserved(F refuse) {
    for (auto next = line_.begin(); next != line_.end();) {
      const auto entry = next++;
      if (!entry->second.reserved) refuse(Extract(entry));
    }
  }

  // Calls `visit(place, task)` for each task that has a reservation, in order.
  template <typename F>
  void VisitReserved(F visit) {
    for (auto& [place, pending] : line_) {
      if (pending.reserved) visit(place, pending.task);
    }
  }

  std::uint64_t next_place() const { return next_place_; }
  bool empty() const { return line_.empty(); }
  std::int64_t reserved() const { return reserved_; }
  std::int64_t unreserved() const { return std::ssize(line_) - reserved_; }

 private:
  using Line = std::list<std::pair<std::uint64_t, PendingTask>>;

  PendingTask Extract(Line::iterator entry) {
    PendingTask pending = std::move(entry->second);
    if (pending.reserved) --reserved_;
    places_.erase(entry->first);
    line_.erase(entry);
    return pending;
  }

  Line line_;
  absl::flat_hash_map<std::uint64_t, Line::iterator> places_;
  std::uint64_t next_place_ = 0;
  std::int64_t reserved_ = 0;
};

}  // namespace threadmill::internal
