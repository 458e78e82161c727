// Telling whoever waits that run states or readiness may have changed.
#pragma once

#include <functional>
#include <list>
#include <utility>

#include "service/base/mutex.h"

namespace threadmill::service {

// Thread-safe.
class News {
 public:
  // Has `wake` called on any thread for as long as it exists. `wake` runs under a lock, so it
  // should do no more than wake its owner.
  class Subscription {
   public:
    Subscription(News& news, std::function<void()> wake) : news_(news) {
      const Lock lock(news_.mutex_);
      place_ = news_.subscribers_.insert(news_.subscribers_.end(), std::move(wake));
    }
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription() {
      const Lock lock(news_.mutex_);
      news_.subscribers_.erase(place_);
    }

   private:
    News& news_;
    std::list<std::function<void()>>::iterator place_;
  };

  void Publish() {
    const Lock lock(mutex_);
    for (const auto& wake : subscribers_) wake();
  }

 private:
  Mutex mutex_;
  std::list<std::function<void()>> subscribers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
