// Reads what the replicas of a shared pool hold together, and how long its tasks wait.
#pragma once

#include "service/backends/load_shedder.h"
#include "service/backends/postgres/claiming/dequeuer.h"
#include "service/backends/postgres/durable_pool.h"

namespace threadmill::service::postgres {

// For one thread.
class QueueSampler {
 public:
  QueueSampler(DurablePool& pool, Dequeuer& dequeuer, Connection& connection)
      : pool_(pool), dequeuer_(dequeuer), connection_(connection) {}

  // Sets the pool's `SharedQueue`, if a sample is due. Returns when the next is.
  Deadline Step(Deadline now);

 private:
  absl::Status Sample(const PoolConfig& config);
  absl::StatusOr<QueueSample> MeasureWaits(const PoolConfig& config, const SharedQueue& queue);

  DurablePool& pool_;
  Dequeuer& dequeuer_;
  Connection& connection_;
  Deadline sampled_at_;
  LoadShedder shedder_;
};

}  // namespace threadmill::service::postgres
