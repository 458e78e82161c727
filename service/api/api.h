// What the calls of the gRPC API and the HTTP API share.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>

#include "service/api/client_permits.h"
#include "service/api/replica_describer.h"
#include "service/pools/pool_registry.h"
#include "service/remote/declaration_catalog.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

inline absl::Status Exiting() { return Refuse(Reason::kPoolShutDown, "the server is exiting"); }

// Thread-safe.
struct Api : BackendContext {
  Limits limits() const { return pools.snapshot()->config.limits; }

  // For a reply about `task`.
  std::int64_t LargestOutput(const TaskHandle& task) const {
    return task.request().streamed ? limits().output_size
                                   : std::numeric_limits<std::int64_t>::max();
  }

  PoolRegistry& pools;
  const ReplicaDescriber self;
  // For work that takes time in proportion to the number of tasks, which an event loop must not
  // do. They are apart so that no listing delays a shutdown.
  std::unique_ptr<ThreadPoolExecutor> listings = {};
  std::unique_ptr<ThreadPoolExecutor> changes = {};
  std::unique_ptr<ThreadPoolExecutor> bulk = {};
  // For reading workers' memory use from /proc, which can block.
  std::unique_ptr<ThreadPoolExecutor> stats = {};
  // For ListReplicas, which also waits for the disk and the database.
  std::unique_ptr<ThreadPoolExecutor> replicas = {};
  DeclarationCatalog* declarations = nullptr;  // For remote workers.
  Budget uploads = {};                         // What each `Upload` holds in memory.
  ClientPermits connections = {};
  ClientPermits offloaded = {};  // For work on the threads above.
  std::atomic<std::int64_t> calls_in_flight = 0;
  std::atomic<bool> closing = false;  // See `Event::kClosing`.
};

}  // namespace threadmill::service
