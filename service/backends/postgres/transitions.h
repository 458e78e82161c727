// What the passing of time does to a stored task.
#pragma once

#include "service/backends/postgres/store/task_row.h"
#include "service/config/config.h"

namespace threadmill::service::postgres {

// Takes in a task from SQL, queues one that is due, or ends one that has waited too long. Returns
// false if there is nothing to do.
bool AdvanceTask(TaskRow& task, absl::Time now);

// For a running task whose lease, which `instance` held, ended at that time. Returns how long the
// task is to wait from then.
//
// A task that crashes its replica also loses the leases of the tasks that ran beside it. So after a
// second loss a task waits for a random part of a lease, and they do not run side by side again.
// The third loss fails it. If `handler` is known and lacks `redeliver`, the attempt fails as
// INTERRUPTED instead.
Duration LoseLease(TaskRow& task, const std::string& instance, absl::Time time, Duration lease,
                   const HandlerConfig* handler = nullptr);

}  // namespace threadmill::service::postgres
