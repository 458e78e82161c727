#include "service/api/operations.h"

namespace threadmill::service {

Operation::CallFactory Unary(UnaryCall::Body body, UnaryCall::Size size) {
  return
      [=](const CallContext& context) { return std::make_shared<UnaryCall>(context, body, size); };
}

const std::vector<Operation>& AllOperations() {
  using enum Access;
  static const std::vector<Operation> kOperations = {
      {kApiService, "Submit", kClient, Unary(operations::Submit, UnaryCall::Size::kLarge)},
      {kApiService, "Shutdown", kAdmin, Unary(operations::Shutdown)},
      {kApiService, "Stats", kClient, Unary(operations::Stats)},
      {kApiService, "SubmitStream", kClient, operations::SubmitStream},
      {kApiService, "GetTask", kClient, Unary(operations::GetTask)},
      {kApiService, "CancelTask", kClient, Unary(operations::CancelTask)},
      {kApiService, "ListTasks", kClient, Unary(operations::ListTasks)},
      {kApiService, "UpdatePool", kAdmin, Unary(operations::UpdatePool)},
      {kApiService, "Run", kClient, operations::Run},
      {kApiService, "WatchTask", kClient, operations::WatchTask},
      {kApiService, "CancelTasks", kAdmin, Unary(operations::CancelTasks)},
      {kApiService, "WakeTasks", kAdmin, Unary(operations::WakeTasks)},
      {kApiService, "RestartWorkers", kAdmin, Unary(operations::RestartWorkers)},
  };
  return kOperations;
}

}  // namespace threadmill::service
