// What the calls of every door share.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "service/pools/pool_registry.h"
#include "service/pools/task_router.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

inline absl::Status Exiting() { return Refuse(Reason::kPoolShutDown, "the server is exiting"); }

// Thread-safe.
struct Api : BackendContext {
  // What a readiness probe answers.
  bool Probe() const {
    pools.WarmUp();
    return pools.IsReady();
  }

  PoolRegistry& pools;
  const TaskRouter tasks;
  const std::string instance;  // Names this process.
  // For work that takes time in proportion to the number of tasks, which a door's thread must not
  // do. They are apart so that no listing delays a shutdown.
  std::unique_ptr<ThreadPoolExecutor> listings = {};
  std::unique_ptr<ThreadPoolExecutor> changes = {};
  std::unique_ptr<ThreadPoolExecutor> bulk = {};
  std::atomic<std::int64_t> calls_in_flight = 0;
  std::atomic<bool> closing = false;  // See `Event::kClosing`.
};

}  // namespace threadmill::service
