// Every operation of ExecutorService, and who may call it. Both APIs serve what is listed here.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "service/api/following_call.h"
#include "service/api/unary_call.h"

namespace threadmill::service {

inline constexpr const char* kApiService = "threadmill.v1.ExecutorService";

struct Operation {
  using CallFactory = std::function<std::shared_ptr<Call>(const CallContext&)>;

  const char* service;
  const char* name;
  Access access;
  CallFactory make_call;
};

const std::vector<Operation>& AllOperations();
// WorkerService, which only the gRPC API serves.
const std::vector<Operation>& WorkerOperations();
// Null if there is none.
const Operation* FindOperation(std::string_view name);

Operation::CallFactory Unary(UnaryCall::Body body, UnaryCall::Size size = UnaryCall::Size::kSmall);

namespace operations {

// task_operations.cc
absl::Status Submit(UnaryCall& call);
absl::Status GetTask(UnaryCall& call);
absl::Status CancelTask(UnaryCall& call);
absl::Status RunSchedule(UnaryCall& call);
absl::Status ListTasks(UnaryCall& call);
// bulk_operations.cc
absl::Status CancelTasks(UnaryCall& call);
absl::Status WakeTasks(UnaryCall& call);
absl::Status RerunTasks(UnaryCall& call);
// pool_operations.cc
absl::Status ListSchedules(UnaryCall& call);
absl::Status Stats(UnaryCall& call);
absl::Status ListReplicas(UnaryCall& call);
absl::Status ListHandlers(UnaryCall& call);
absl::Status UpdatePool(UnaryCall& call);
absl::Status RestartWorkers(UnaryCall& call);
absl::Status Shutdown(UnaryCall& call);
// run_call.cc and watch_call.cc
// `payload_size` is what the client has said that it will send, if it has.
std::shared_ptr<FollowingCall> Run(const CallContext& context, Delivery delivery = Delivery::kLive,
                                   std::int64_t payload_size = 0);
std::shared_ptr<FollowingCall> WatchTask(const CallContext& context,
                                         Delivery delivery = Delivery::kLive);

// submit_stream.cc
std::shared_ptr<Call> SubmitStream(const CallContext& context);

}  // namespace operations
}  // namespace threadmill::service
