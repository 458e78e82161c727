// What a pool's thread does in place of waiting for its own pool.
#pragma once

#include <stop_token>

#include "threadmill/internal/future_state.h"

namespace threadmill::internal {

// Runs each task that `awaited` needs, directly or through other futures, and that is queued in the
// calling thread's pool. Returns whether it ran any. It starts none once `stop` is requested.
bool RunNeededTasks(FutureState& awaited, const std::stop_token& stop);

}  // namespace threadmill::internal
