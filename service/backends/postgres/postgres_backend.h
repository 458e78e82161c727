// Durable pools on PostgreSQL.
//
//   calls --> RequestBatcher --> threadmill_tasks <-- Claimer --> a pool's executor --> handlers
//                                  ^         ^        (one for each durable pool)
//                               Sweeper    Leases
//
// Each is a thread with its own connection, and every statement is its own transaction. The
// Notifier passes their hints to other replicas. A JobRunner makes ticks and follow-ups, through
// the SharedJobStore.
#pragma once

#include <memory>

#include "service/backends/backend.h"

namespace threadmill::service::postgres {

// It fails if the schema is too new, but not if the database cannot be reached: it keeps trying.
absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const PostgresConfig& config,
                                                     const BackendContext& context);

}  // namespace threadmill::service::postgres
