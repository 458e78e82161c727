// Durable pools on PostgreSQL.
//
//   calls --> RequestBatcher ----> threadmill_tasks <---- Claimer --> a local pool --> handlers
//                          ^         ^            (one for each durable pool)
//                       Sweeper    Leases
//
// Each is a thread with its own connection, and every statement is its own transaction. The
// Notifier passes their hints to other replicas.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/tasks/control.h"
#include "service/tasks/store.h"

namespace threadmill::service::postgres {

// It fails if the schema is too new, but not if the database cannot be reached: it keeps trying.
absl::StatusOr<std::unique_ptr<Store>> OpenStore(const PostgresConfig& config, Control& control);

}  // namespace threadmill::service::postgres
