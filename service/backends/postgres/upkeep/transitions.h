// What the passing of time does to a stored task.
#pragma once

#include "service/backends/postgres/store/claim_queries.h"

namespace threadmill::service::postgres {

// Takes in a task from SQL, queues one that is due, or ends one that has waited too long. Returns
// false if there is nothing to do.
bool AdvanceTask(TaskRow& task, absl::Time now);

// A task that crashes its replica also loses the leases of the tasks that ran beside it. So after a
// second loss a task waits for `pause`, a random part of a lease, and they do not run side by side
// again. The third loss fails it.
void LoseLease(TaskRow& task, const LostLease& lease, absl::Time now, Duration pause);

}  // namespace threadmill::service::postgres
