// The thread that carries out one backend's forks.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "service/backends/backend.h"
#include "service/base/background_loop.h"
#include "service/jobs/child_queue.h"
#include "service/jobs/fork.h"

namespace threadmill::service {

// It releases each fork's tasks into their pools, and ends the parent after the last of them. It
// alone writes for a fork, so a child's end touches neither its parent nor its siblings. Its state
// can be rebuilt from the store's plans and children. Wake it when the store has news.
class ForkRunner final : public BackgroundLoop {
 public:
  // `pools` gives those of every backend.
  ForkRunner(ForkStore& store, const BackendContext& context, std::function<Pools()> pools);

 private:
  // A pool and a client. Each client has its own queue, so its limits hold up no other's children.
  using QueueName = std::pair<std::string, std::string>;
  struct Entry {
    Entry(const ForkStore::Parent& parent, Budget& budget)
        : fork(parent), charge(budget.Hold(std::ssize(*parent.plan), parent.client)) {}

    Fork fork;
    Budget::Charge charge;
  };
  struct Active {
    ChildQueue* queue;
    bool is_delayed;
  };
  struct Release {
    std::vector<ForkStore::NewChild> children;
    std::vector<ChildQueue::Place> places;
    std::int64_t bytes = 0;
  };

  Deadline Step() override;
  // These three return whether they have left work that could be done at once.
  absl::StatusOr<bool> Advance(const Pools& pools);
  absl::StatusOr<bool> SettleChanged(const Pools& pools);
  absl::StatusOr<bool> ReleaseChildren(const Pools& pools);

  void Apply(const ForkStore::News& news, const Pools& pools);
  void Note(Fork& fork, const ForkStore::Child& child);
  // Adds a task that may be released to its pool's queue.
  void Enqueue(Fork& fork, int position, const Pools& pools);
  absl::StatusOr<ChildQueue::Room> MeasureRoom(const QueueName& name, const Pools& pools);
  // Adds the task to `release`, if it is still wanted and still belongs in that pool.
  absl::Status Prepare(ChildQueue::Place place, const QueueName& name, const Pools& pools,
                       Release& release);
  void OnInserted(ChildQueue::Place place, const absl::StatusOr<std::int64_t>& number);

  ForkStore& store_;
  const BackendContext& context_;
  const std::function<Pools()> pools_;
  std::map<std::int64_t, Entry> forks_;  // By the parent's number.
  std::set<std::int64_t> changed_;
  std::map<QueueName, ChildQueue> queues_;
  // By the parent's number and the child's position.
  absl::flat_hash_map<std::pair<std::int64_t, int>, Active> active_;
  Deadline next_step_;
  Deadline next_insert_;  // After a refusal.
  int idle_steps_ = 0;    // Since a child was last released.
  const EventBus::Subscription subscription_;
};

}  // namespace threadmill::service
