// What is made of the results of a fork's children: a payload, the parent's end, and its rerun.
#pragma once

#include "service/jobs/fork.h"

namespace threadmill::service {

// The request of a task that may be released. If the results that it needs are too large or gone,
// this stops the fork and gives nothing. An error is the store's.
absl::StatusOr<std::optional<Request>> RequestAt(Fork& fork, int position, absl::Time now,
                                                 ForkStore& store);

// For a fork that is over.
absl::StatusOr<ForkStore::End> EndOf(Fork& fork, ForkStore& store);

}  // namespace threadmill::service
