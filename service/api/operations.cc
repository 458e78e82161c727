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
      {kApiService, "Stats", kReader, Unary(operations::Stats)},
      {kApiService, "SubmitStream", kClient, operations::SubmitStream},
      {kApiService, "GetTask", kReader, Unary(operations::GetTask)},
      {kApiService, "CancelTask", kClient, Unary(operations::CancelTask)},
      {kApiService, "ListTasks", kReader, Unary(operations::ListTasks)},
      {kApiService, "UpdatePool", kAdmin, Unary(operations::UpdatePool)},
      {kApiService, "Run", kClient,
       [](const CallContext& context) { return operations::Run(context); }},
      {kApiService, "WatchTask", kReader,
       [](const CallContext& context) { return operations::WatchTask(context); }},
      {kApiService, "CancelTasks", kAdmin, Unary(operations::CancelTasks)},
      {kApiService, "WakeTasks", kAdmin, Unary(operations::WakeTasks)},
      {kApiService, "RestartWorkers", kAdmin, Unary(operations::RestartWorkers)},
      {kApiService, "ListHandlers", kReader, Unary(operations::ListHandlers)},
      {kApiService, "RerunTasks", kAdmin, Unary(operations::RerunTasks)},
      {kApiService, "ListSchedules", kViewer, Unary(operations::ListSchedules)},
      {kApiService, "RunSchedule", kAdmin, Unary(operations::RunSchedule)},
      {kApiService, "ListReplicas", kViewer, Unary(operations::ListReplicas)},
  };
  return kOperations;
}

const Operation* FindOperation(std::string_view name) {
  const auto found = std::ranges::find(AllOperations(), name, &Operation::name);
  return found == AllOperations().end() ? nullptr : &*found;
}

}  // namespace threadmill::service
