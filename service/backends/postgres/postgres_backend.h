// Durable pools on PostgreSQL.
//
//   calls --> RequestBatcher --> the tables <-- ClaimLoop --> Claimer --> a pool's executor
//                                 ^      ^       (four)        (one for each durable pool)
//                              Sweeper  Leases
//
// Each but a Claimer is a thread with its own connection. The Notifier passes their hints to other
// replicas. A JobRunner makes ticks and deferred follow-ups, through the SharedJobStore. All change
// tasks through a `Transaction`. The SQL is in sql/, and only store/ runs it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/backends/backend.h"

namespace threadmill::service::postgres {

// Gives this replica's `ReplicaReport::bytes`.
using Reporter = std::function<std::string(const Pools&, const Retention&)>;

// It fails if the schema is too new, but not if the database cannot be reached: it keeps trying.
// `report` is called on one of the backend's threads.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const PostgresConfig& config,
                                                     const BackendContext& context,
                                                     Reporter report);

}  // namespace threadmill::service::postgres
