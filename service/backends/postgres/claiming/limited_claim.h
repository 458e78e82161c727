// Claiming in a pool that is fair, or has a rate or a cap.

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "service/backends/postgres/claiming/turn_table.h"
#include "service/backends/postgres/claiming/write_and_claim.h"
#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

// The replicas take turns under one lock, so each sees every start that another has made. Rates go
// by the database's clock. For one thread.
class LimitedClaim {
 public:
  static bool IsNeeded(const PoolConfig& config) {
    return config.order == TaskOrder::kFair || config.limits_starts();
  }

  LimitedClaim(Connection& connection, const ServiceClock& clock, Duration lease)
      : connection_(connection), clock_(clock), lease_(lease) {}

  // As `WriteAndClaim`, but it claims no more than `config` allows.
  absl::StatusOr<WrittenAndClaimed> Run(std::span<const Report> reports, ClaimRequest wanted,
                                        const PoolConfig& config, const Retention& retention);

  // The next claim looks at all turns, and for tasks that have none.
  void Rewind() { turns_from_.reset(); }

 private:
  // Read only if the pool has a rate or a cap, or its keys have a rate. Times are the database's.
  struct Usage {
    Deadline now;
    Duration lock_wait = {};
    std::int64_t running = 0;
    TokenBucket bucket;
    Deadline next_turn = kNever;  // Of a key that waits for its rate.
  };

  absl::StatusOr<Usage> ReadUsage(std::span<const Report> reports, const ClaimRequest& wanted,
                                  const PoolConfig& config);
  // It brings `usage.next_turn` forward to when it is worth trying again.
  absl::StatusOr<FairPlan> Plan(std::span<const Report> reports, const ClaimRequest& wanted,
                                const PoolConfig& config, Usage& usage);

  Connection& connection_;
  const ServiceClock& clock_;
  const Duration lease_;
  std::optional<Deadline> turns_from_;
  std::int64_t most_keys_ = 0;      // Raised while claims pass many keys over.
  std::optional<double> key_rate_;  // The one that the stored turns are known to follow.
  Duration usual_latency_ = {};     // From reading the database's clock to the commit's answer.
};

}  // namespace threadmill::service::postgres
