// The calls that give a task's events: Run and WatchTask.

#pragma once

#include <functional>
#include <string>

#include "service/cli/client.h"

namespace threadmill::service {

// An error from it ends the call.
using EventHandler = std::function<absl::Status(const v1::TaskEvent&)>;

// These block, and give the task as it ended or the call's refusal. An error is the handler's, or
// one from reading.

// The rest of the payload is read from `input`, unless that is -1. `context` must be new, and
// cancels the call.
absl::StatusOr<v1::SubmitResult> CallRun(const Client& client, grpc::ClientContext& context,
                                         const v1::SubmitRequest& request, int input,
                                         const std::string& input_name, const EventHandler& handle);

absl::StatusOr<v1::SubmitResult> CallWatch(const Client& client,
                                           const v1::WatchTaskRequest& request,
                                           const EventHandler& handle);

}  // namespace threadmill::service
