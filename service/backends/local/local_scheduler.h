// Makes the tasks of the schedules whose handlers are in local pools.
#pragma once

#include <memory>
#include <string>

#include "service/backends/backend.h"
#include "service/base/mutex.h"

namespace threadmill::service {

// Thread-safe. It must be held by a `shared_ptr`.
class LocalScheduler : public std::enable_shared_from_this<LocalScheduler> {
 public:
  LocalScheduler(Backend& backend, const BackendContext& context)
      : backend_(backend), context_(context) {}

  // With no pools it touches nothing any more.
  void Configure(const Pools& pools) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Step() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns when to look at it again.
  absl::Time Tick(const Schedule& schedule, Pool& pool, const std::shared_ptr<const Route>& route,
                  absl::Time now);

  Backend& backend_;
  const BackendContext& context_;
  Mutex mutex_;
  std::vector<std::weak_ptr<Pool>> pools_ ABSL_GUARDED_BY(mutex_);
  ServiceClock::TimerId timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
