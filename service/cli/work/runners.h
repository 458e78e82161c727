// The two ways in which a remote worker runs its attempts.
#pragma once

#include <stop_token>

#include "service/cli/work/ledger.h"
#include "service/cli/work/options.h"

namespace threadmill::service::work {

// Both offer their slots to `ledger`, and run what it gives them until stop is requested. An error
// means that they could not begin.

// A process for each attempt.
absl::Status RunCommands(const Options& options, Ledger& ledger, const std::stop_token& stop);
// One process that speaks the local protocol, and that is replaced whenever it ends. `index` is its
// THREADMILL_WORKER_INDEX.
absl::Status RunChildren(const Options& options, int index, ServiceClock& clock, Ledger& ledger,
                         const std::stop_token& stop);

}  // namespace threadmill::service::work
