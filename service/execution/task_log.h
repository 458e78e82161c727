// The server's log lines about single tasks, each kind at a bounded rate.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "service/model/outcome.h"
#include "service/model/request.h"

namespace threadmill::service {

// For a task that has ended without success.
void LogUnsuccessful(const std::string& id, const Request& request, TaskState state,
                     const Failure& failure);
void LogRetry(const std::string& id, const Request& request, const Failure& failure,
              Duration delay);
void LogMissingFunction(const std::string& id, const Request& request);
// `id` and `request` are those of the task that the follow-up for `handler` was to follow.
void LogLostFollowUp(const std::string& id, const std::string& handler, const Request& request,
                     const absl::Status& cause);
// `instance` is the replica that held it.
void LogExpiredLease(const std::string& id, const Request& request, const std::string& instance);

}  // namespace threadmill::service
