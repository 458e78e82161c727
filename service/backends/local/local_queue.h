// A local pool's queue: its order, and the limits that hold tasks back.

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "service/backends/load_shedder.h"
#include "service/backends/local/node_list.h"
#include "service/base/clock.h"
#include "service/execution/dispatcher.h"
#include "service/execution/verdict.h"
#include "service/model/pool_settings.h"
#include "threadmill/work_queue.h"

namespace threadmill::service {

class LocalTask;

// Tasks are kept in *groups*: one for each key in fair order, one for each priority in priority
// order, or else just one. A group has a *lane* for each handler. Only groups that could start a
// task are in `ready_`, so one that is held costs the others nothing.
//
// Its executor's lock guards it, except where a method says otherwise.
class LocalQueue final : public WorkQueue {
 public:
  // When held tasks may have become startable, `on_timer` is called, and must call `OnTimer`.
  LocalQueue(std::string pool, const PoolConfig& config, Dispatcher& dispatcher,
             ServiceClock& clock, std::function<void()> on_timer);
  LocalQueue(const LocalQueue&) = delete;
  LocalQueue& operator=(const LocalQueue&) = delete;
  ~LocalQueue() override { clock_.Cancel(timer_); }

  // local_queue.cc: the order.
  std::uint64_t Push(Task& entry, int priority) override;
  Task Pop(const std::function<bool(Task&)>& wanted) override;
  Task RemoveNext() override;
  Task RemoveOldest() override { return by_age_.empty() ? Task() : Extract(by_age_.first); }
  Task Remove(std::uint64_t place) override;
  std::int64_t size() const override { return size_; }
  // Needs no lock.
  Duration OldestAge() const;

  // local_queue_limits.cc: the limits.
  bool has_limits() const override { return has_limits_; }  // Needs no lock.
  std::int64_t CountStartable(std::int64_t most) override;
  bool WouldStart(Task& entry, std::int64_t others) override;
  bool WouldGoFirst(Task& entry) override;
  absl::Status Check(Task& entry, std::int64_t threads) override;
  // Delays, retries and forks can take a named client past its share, which must not fill the
  // queue.
  std::int64_t CountExempt() const override;
  LimitUsage UsageOf(const std::string& key) const;
  // The earliest time at which its limits could let a task start, if they hold back all of its
  // tasks and no attempt is running. Otherwise the present.
  Deadline NextStart();
  void Configure(const PoolConfig& config);
  void OnGateChanged(const std::shared_ptr<HandlerGate>& gate);
  void OnTimer();
  // Counts an attempt that an earlier process started, as `Pop` would have.
  void OnResumed(const std::string& key);
  // For an attempt that either has counted, and that has ended.
  void OnEnded(const std::string& key);
  // For every attempt that ends, and each that starts without `Pop`. Needs no lock.
  void CountRunning(int change) { running_ += change; }

 private:
  struct Group;

  struct Node {
    std::shared_ptr<LocalTask> task;  // Null if the node is free.
    const Route* route = nullptr;
    Group* group = nullptr;
    std::uint64_t serial = 0;
    Deadline queued_at;
    NodeLinks in_lane;
    NodeLinks in_age;  // Or among the free ones.
  };

  struct Lane {
    const Route* route;
    NodeList<&Node::in_lane> tasks = {};
    std::int64_t size = 0;
  };

  struct Group {
    const std::string* name = nullptr;
    absl::InlinedVector<Lane, 1> lanes;
    std::int64_t size = 0;
    std::int64_t running = 0;  // Only in fair order.
    TokenBucket bucket;
    int priority = 0;
    std::optional<std::int64_t> rank;  // If it is in `ready_`.
    std::optional<Deadline> refill;    // If it is in `refilling_`.
    Deadline ready_since;
  };

  struct WatchedGate {
    std::shared_ptr<HandlerGate> gate;
    bool is_held = false;
  };

  static LocalTask& TaskOf(Task& entry);
  Group& GroupNamed(const std::string& name);
  // The group's next task whose handler is not held, if it has one.
  NodeIndex NextOf(const Group& group) const;
  NodeIndex NextOf(const Lane& lane) const {
    return config_.order == TaskOrder::kLifo ? lane.tasks.last : lane.tasks.first;
  }
  Task EntryOf(const Node& node) const;
  // Empty if there is a `wanted`, and it does not want that task.
  Task EntryIf(NodeIndex index, const std::function<bool(Task&)>& wanted) const;
  // Asks for the memory of the task that starts next, and of the group after its own.
  void PrefetchNext() const;
  void Unlink(NodeIndex index);
  Task Extract(NodeIndex index);
  // Puts a group where it now belongs. It may destroy it.
  void Place(Group& group);
  void PlaceAll();

  // Catches up with the clock.
  void Refresh();
  void SetTimer(Deadline due);
  void UpdateHasLimits();
  bool IsHeld(const Route& route) const;
  std::int64_t PoolRoom() const;
  std::int64_t KeyRoom(const Group& group) const;
  QueueSample Sample() const;
  KeyLimits LimitsOf(const Group& group) const { return config_.LimitsOf(*group.name); }
  absl::Status CheckKeyAndShare(const std::string& key, std::int64_t threads);
  // For a task that enters or leaves the queue.
  void CountForClient(const Node& node, int change);

  const std::string pool_;
  Dispatcher& dispatcher_;
  ServiceClock& clock_;
  const std::function<void()> on_timer_;
  PoolConfig config_;
  std::atomic<bool> has_limits_ = false;
  Deadline now_;

  std::deque<Node> nodes_;
  NodeList<&Node::in_age> by_age_;
  NodeList<&Node::in_age> free_;
  std::int64_t size_ = 0;
  // The serial numbers of tasks that join the back rise, and of those that are put back fall.
  std::uint64_t last_serial_ = std::uint64_t{1} << 63;
  std::uint64_t first_serial_ = last_serial_;
  std::atomic<Deadline> oldest_queued_at_ = kNever;

  absl::node_hash_map<std::string, Group> groups_;
  Group* only_group_ = nullptr;                  // In FIFO and LIFO order.
  absl::btree_map<std::int64_t, Group*> ready_;  // The lowest rank is next.
  std::int64_t turns_ = 0;
  // Groups that wait for their rate. Even an empty one, or its key could start again too soon.
  absl::btree_set<std::pair<Deadline, Group*>> refilling_;

  // The queued tasks whose key is a named client's name. Each client has an entry.
  absl::flat_hash_map<std::string, std::int64_t> queued_by_client_;

  std::atomic<std::int64_t> running_ = 0;
  TokenBucket bucket_;
  std::vector<WatchedGate> gates_;
  LoadShedder shedder_;
  Deadline released_at_;  // By a change of settings.
  ServiceClock::TimerId timer_;
  Deadline timer_due_ = kNever;
};

}  // namespace threadmill::service
