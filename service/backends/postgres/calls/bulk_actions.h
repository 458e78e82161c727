// Cancelling or waking stored tasks.

#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <span>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/model/task_selection.h"

namespace threadmill::service::postgres {

// One transaction changes no more tasks than this, since it reads their logs.
inline constexpr std::size_t kMostChanges = 512;
// After this long, a task whose row was locked is worth another try.
inline constexpr std::chrono::milliseconds kLockedRowDelay(20);

struct Changed {
  std::int64_t count = 0;
  std::set<TaskKey> locked;  // By another session, and so left as they were.
};
// A running task is only asked to cancel. The replica that holds it ends it. If `may_change`
// is set, the tasks that it turns down are left as they are.
absl::StatusOr<Changed> ChangeTasks(
    BulkAction action, std::span<const TaskKey> keys, Connection& connection,
    const Context& context, const std::function<bool(const TaskRow&)>& may_change = nullptr);
// The same for any number of tasks, with a transaction for each `kMostChanges`.
absl::StatusOr<Changed> ChangeInBatches(BulkAction action, std::span<const TaskKey> keys,
                                        Connection& connection, const Context& context);

// As `Backend::ApplyToAll`. It blocks, on a connection of its own.
absl::StatusOr<std::int64_t> ApplyInBulk(BulkAction action, const TaskSelection& selection,
                                         bool count_only, const Context& context);

}  // namespace threadmill::service::postgres
