// The tables, and how a database comes to have them.
#pragma once

#include "absl/status/status.h"

namespace threadmill::service::postgres {

class Connection;

// Applies the steps that the database lacks, under a lock. FAILED_PRECONDITION if a later version
// has changed it in a way that this one cannot work with.
absl::Status Migrate(Connection& connection);

}  // namespace threadmill::service::postgres
