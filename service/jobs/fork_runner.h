// The thread that carries out one backend's forks.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>

#include "service/backends/backend.h"
#include "service/base/background_loop.h"
#include "service/jobs/child_releaser.h"

namespace threadmill::service {

// It releases each fork's tasks into their pools, and ends the parent after the last of them. It
// alone writes for a fork, so a child's end touches neither its parent nor its siblings. Its state
// can be rebuilt from the store's plans and children. Wake it when the store has news.
class ForkRunner final : public BackgroundLoop {
 public:
  // `pools` gives those of every backend.
  ForkRunner(ForkStore& store, const BackendContext& context, std::function<Pools()> pools);

 private:
  struct Entry {
    Entry(const ForkStore::Parent& parent, Budget& budget);

    Fork fork;
    Budget::Charge charge;
  };

  Deadline Step() override;
  absl::Status Advance(const Pools& pools);
  void Apply(const ForkStore::News& news, const Pools& pools);
  // Null if the parent has ended. Otherwise it counts the fork as changed.
  Fork* Change(std::int64_t parent);
  // For the forks that have changed: queues their tasks that are ready, cancels those that are no
  // longer wanted, and shows their counts. Only the forks that are over stay in `changed_`.
  absl::Status ReviewChanged();
  // Ends a batch of their parents.
  absl::Status EndChanged();

  ForkStore& store_;
  const BackendContext& context_;
  const std::function<Pools()> pools_;
  std::map<std::int64_t, Entry> forks_;  // By the parent's number.
  std::set<std::int64_t> changed_;
  ChildReleaser releaser_{store_, context_.clock};
  Deadline next_step_;
  int idle_steps_ = 0;  // Since a child was last released.
  const EventBus::Subscription subscription_;
};

}  // namespace threadmill::service
