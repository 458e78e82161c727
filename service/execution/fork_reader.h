// Checking a fork, and making it a plan.
#pragma once

#include <optional>
#include <string>

#include "service/execution/route.h"
#include "service/model/fork_plan.h"

namespace threadmill::service {

// Whether the task forks without its handler: it has steps, or is the rerun of a failed parent.
inline bool ForksByItself(const Route& route, const Request& request) {
  return std::holds_alternative<StepsConfig>(route.config.kind) || request.lineage().plan_size > 0;
}

// The plan of such a task, or else of the fork whose JSON its worker sent. It lacks its `time` and
// `trace`. The error is the message of the parent's failure.
absl::StatusOr<ForkPlan> PlanFork(const Route& route, const Request& parent,
                                  const std::string& json);

Failure ForkTooLarge(std::int64_t output_size);

}  // namespace threadmill::service
