// Cancelling or waking many stored tasks at once.

#pragma once

#include "service/backends/postgres/context.h"
#include "service/model/task_selection.h"

namespace threadmill::service::postgres {

// As `Backend::ApplyToAll`. It blocks, on a connection of its own.
absl::StatusOr<std::int64_t> ApplyInBulk(BulkAction action, const TaskSelection& selection,
                                         bool count_only, const Context& context);

}  // namespace threadmill::service::postgres
