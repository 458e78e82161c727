// What the native clients share: their connection, their request, and the check of its result.
#pragma once

#include <memory>
#include <string>

#include <grpcpp/create_channel.h>

#include "driver/protocol.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace threadmill::benchmarks {

inline std::unique_ptr<v1::ExecutorService::Stub> Connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return v1::ExecutorService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
}

inline v1::SubmitRequest WaitingRequest(const std::string& handler) {
  constexpr std::size_t kPayloadSize = 64;
  v1::SubmitRequest request;
  request.set_handler(handler);
  request.set_payload(std::string(kPayloadSize, 'x'));
  request.set_wait(true);
  return request;
}

inline void Require(const grpc::Status& status) {
  if (!status.ok()) Fail(status.error_message());
}

// Only the handler named `true` has nothing to say.
inline void RequireResult(const v1::SubmitRequest& request, const v1::Task& task) {
  if (!request.wait()) return;
  if (task.state() != v1::TASK_STATE_SUCCEEDED) Fail("a task failed: " + task.DebugString());
  if (task.output() != request.payload() && request.handler() != "true") Fail("a wrong echo");
}

}  // namespace threadmill::benchmarks
