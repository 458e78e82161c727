// Keeps a pool's handlers told of how many threads it has.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "service/base/mutex.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

// A handler that a reload replaced stays in the group while tasks still hold it. Thread-safe.
class HandlerGroup {
 public:
  // Does nothing if it is in the group already.
  void Add(const std::shared_ptr<Handler>& handler) {
    const Lock lock(mutex_);
    std::erase_if(handlers_, [](const auto& known) { return known.expired(); });
    if (std::ranges::count(handlers_, handler, &std::weak_ptr<Handler>::lock) > 0) return;
    handlers_.push_back(handler);
    for (int i = 0; i < threads_; ++i) handler->AddThread();
  }

  void OnThreadStart() {
    for (const auto& handler : Count(+1)) handler->AddThread();
  }

  void OnThreadExit() {
    for (const auto& handler : Count(-1)) handler->RemoveThread();
  }

 private:
  // Returns the handlers that have yet to hear of the change.
  std::vector<std::shared_ptr<Handler>> Count(int change) {
    const Lock lock(mutex_);
    threads_ += change;
    std::vector<std::shared_ptr<Handler>> live;
    for (const auto& known : handlers_) {
      if (auto handler = known.lock()) live.push_back(std::move(handler));
    }
    return live;
  }

  Mutex mutex_;
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::weak_ptr<Handler>> handlers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
