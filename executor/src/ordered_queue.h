// The queue behind LIFO and priority order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "threadmill/task.h"
#include "threadmill/work_queue.h"

namespace threadmill::internal {

// Highest rank first, FIFO among equals. It holds no task back. Not thread-safe.
class OrderedQueue final : public WorkQueue {
 public:
  explicit OrderedQueue(bool is_lifo) : is_lifo_(is_lifo) {}

  std::uint64_t Push(Task& task, int priority) override {
    const std::uint64_t place = next_place_++;
    const std::int64_t rank = is_lifo_ ? static_cast<std::int64_t>(place) : priority;
    by_age_.emplace_hint(by_age_.end(), place, Entry{std::move(task), rank});
    by_rank_.emplace(-rank, place);
    return place;
  }

  Task Pop(const std::function<bool(Task&)>& wanted) override {
    if (by_rank_.empty()) return {};
    const std::uint64_t place = by_rank_.begin()->second;
    return !wanted || wanted(by_age_.at(place).task) ? Remove(place) : Task();
  }

  Task RemoveNext() override { return Pop({}); }
  Task RemoveOldest() override { return by_age_.empty() ? Task() : Remove(by_age_.begin()->first); }

  Task Remove(std::uint64_t place) override {
    auto node = by_age_.extract(place);
    if (node.empty()) return {};
    by_rank_.erase({-node.mapped().rank, place});
    return std::move(node.mapped().task);
  }

  std::int64_t size() const override { return std::ssize(by_age_); }

  bool VisitTasks(const std::function<void(std::uint64_t, Task&)>& visit) override {
    for (const auto& [rank, place] : by_rank_) visit(place, by_age_.at(place).task);
    return true;
  }

  bool has_limits() const override { return false; }
  std::int64_t CountStartable(std::int64_t most) override { return std::min(most, size()); }
  bool WouldStart(Task& /*task*/, std::int64_t /*others*/) override { return true; }
  absl::Status Check(Task& /*task*/, std::int64_t /*threads*/) override { return absl::OkStatus(); }

 private:
  struct Entry {
    Task task;
    std::int64_t rank;
  };

  const bool is_lifo_;
  std::map<std::uint64_t, Entry> by_age_;
  std::set<std::pair<std::int64_t, std::uint64_t>> by_rank_;
  std::uint64_t next_place_ = 0;
};

}  // namespace threadmill::internal
