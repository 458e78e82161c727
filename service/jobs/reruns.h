// Running again the tasks that ended without success.
#pragma once

#include "service/jobs/job_store.h"

namespace threadmill::service {

// As `Backend::Rerun`. Each new task goes to the pool, among `pools`, that now has its handler.
absl::Status RerunUnsuccessful(TaskSelection selection, bool count_only, const Pools& pools,
                               JobStore& store, RerunResult& result);

}  // namespace threadmill::service
