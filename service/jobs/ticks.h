// What a schedule does when a tick comes.
#pragma once

#include "service/jobs/job_store.h"

namespace threadmill::service {

// Deals with the latest tick, if one is due: it is skipped, or its task is made, or it stays due
// because the pool refuses the task. Returns the time until the next tick.
absl::StatusOr<absl::Duration> Tick(const Schedule& schedule, const std::shared_ptr<Pool>& pool,
                                    const std::shared_ptr<const Route>& route, JobStore& store);

}  // namespace threadmill::service
