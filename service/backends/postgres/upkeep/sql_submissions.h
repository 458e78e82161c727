// Checks the tasks that `threadmill_submit` has stored, and lets them run or fails them.
#pragma once

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

// Checks a batch of those whose handlers this replica has. Returns whether there may be more.
absl::StatusOr<bool> CheckSubmissions(Connection& connection, const Context& context);
// Fails those whose handlers no replica has.
absl::Status FailStrays(Connection& connection, const Context& context);

}  // namespace threadmill::service::postgres
