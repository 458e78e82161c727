// Telling the parts that wait for a change in the server that it has happened.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <utility>
#include <vector>

#include "service/base/mutex.h"

namespace threadmill::service {

enum class Event : std::uint8_t {
  kConfigApplied,
  kPoolChanged,     // Its run state or its settings.
  kWorkersChanged,  // One became ready or left with its thread, or a rollout ended.
  kExitRequested,
  kClosing,  // The process is about to exit, so streams should finish.
};

// Thread-safe.
class EventBus {
 public:
  using Subscriber = std::pair<std::vector<Event>, std::function<void()>>;

  // While it exists, each of `events` has `wake` called, on any thread. `wake` runs under a lock,
  // so it should do no more than wake its owner.
  class Subscription {
   public:
    Subscription(EventBus& bus, std::vector<Event> events, std::function<void()> wake) : bus_(bus) {
      const Lock lock(bus_.mutex_);
      entry_ =
          bus_.subscribers_.insert(bus_.subscribers_.end(), {std::move(events), std::move(wake)});
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() {
      const Lock lock(bus_.mutex_);
      bus_.subscribers_.erase(entry_);
    }

   private:
    EventBus& bus_;
    std::list<Subscriber>::iterator entry_;
  };

  void Publish(Event event) {
    const Lock lock(mutex_);
    for (const auto& [events, wake] : subscribers_) {
      if (std::ranges::count(events, event) > 0) wake();
    }
  }

 private:
  Mutex mutex_;
  std::list<Subscriber> subscribers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
