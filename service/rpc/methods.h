// The unary methods of ExecutorService. Each has the contract of `UnaryCall::Body`.
#pragma once

#include "absl/status/status.h"
#include "service/rpc/unary_call.h"

namespace threadmill::service::methods {

absl::Status Submit(UnaryCall& call);
absl::Status GetTask(UnaryCall& call);
absl::Status CancelTask(UnaryCall& call);
absl::Status ListTasks(UnaryCall& call);

absl::Status Stats(UnaryCall& call);
absl::Status UpdatePool(UnaryCall& call);
absl::Status Shutdown(UnaryCall& call);

}  // namespace threadmill::service::methods
