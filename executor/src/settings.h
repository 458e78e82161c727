// Checking and changing a pool's settings.
#pragma once

#include "absl/status/statusor.h"
#include "threadmill/pool_options.h"

namespace threadmill::internal {

// `settings` with `update` applied, if the result is valid.
absl::StatusOr<PoolSettings> Updated(PoolSettings settings, const PoolUpdate& update,
                                     bool has_rejection_handler);

}  // namespace threadmill::internal
