// The queue behind LIFO and priority order.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "threadmill/task.h"

namespace threadmill::internal {

// Highest rank first, FIFO among equals. Not thread-safe.
// What returns a task returns an empty one if there is none.
class OrderedQueue {
 public:
  // Moves `task` in and returns its place, which is larger than any before. Inlined, this would
  // crowd the FIFO path.
  [[gnu::noinline]] std::uint64_t Push(Task& task, std::int64_t rank) {
    const std::uint64_t place = next_place_++;
    by_age_.emplace_hint(by_age_.end(), place, Entry{std::move(task), rank});
    by_rank_.emplace(-rank, place);
    return place;
  }

  Task Pop() { return by_rank_.empty() ? Task() : Remove(by_rank_.begin()->second); }
  Task PopIf(const std::function<bool(Task&)>& wanted) {
    return !by_rank_.empty() && wanted(by_age_.at(by_rank_.begin()->second).task) ? Pop() : Task();
  }
  Task PopOldest() { return by_age_.empty() ? Task() : Remove(by_age_.begin()->first); }

  Task Remove(std::uint64_t place) {
    auto node = by_age_.extract(place);
    if (node.empty()) return {};
    by_rank_.erase({-node.mapped().rank, place});
    return std::move(node.mapped().task);
  }

  std::int64_t size() const { return std::ssize(by_age_); }
  // Higher than it was at any earlier push.
  std::int64_t newest_rank() const { return static_cast<std::int64_t>(next_place_); }

 private:
  struct Entry {
    Task task;
    std::int64_t rank;
  };

  std::map<std::uint64_t, Entry> by_age_;
  std::set<std::pair<std::int64_t, std::uint64_t>> by_rank_;
  std::uint64_t next_place_ = 0;
};

}  // namespace threadmill::internal
