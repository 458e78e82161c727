// The `fork` object of the worker protocol.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/model/fork_plan.h"

namespace threadmill::service {

// Gives the tasks, `has_then` and `continues`. A task that names no key gets `key`. The error names
// the field, as in "tasks[3].payload is not base64".
absl::StatusOr<ForkPlan> ParseFork(const std::string& json, const std::string& key);

// "tasks[3]" or "then".
std::string FieldOfPlannedTask(const ForkPlan& plan, int position);

}  // namespace threadmill::service
