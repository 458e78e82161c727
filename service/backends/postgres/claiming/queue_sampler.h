// Reads what the replicas of a shared pool hold together, and how long its tasks wait.
#pragma once

#include "service/backends/load_shedder.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"

namespace threadmill::service::postgres {

// For one thread.
class QueueSampler {
 public:
  // Sets the pool's `SharedQueue`, if a sample is due. Returns when the next is.
  Deadline Step(Connection& connection, DurablePool& pool, Deadline now);

 private:
  absl::Status Sample(Connection& connection, DurablePool& pool, const PoolConfig& config);

  Deadline sampled_at_;
  LoadShedder shedder_;
};

}  // namespace threadmill::service::postgres
