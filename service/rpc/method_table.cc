#include "service/rpc/method_table.h"

#include "service/rpc/health.h"
#include "service/rpc/methods.h"
#include "service/rpc/submit_stream.h"

namespace threadmill::service {
namespace {

constexpr const char* kHealthService = "grpc.health.v1.Health";

auto Unary(UnaryCall::Body body, UnaryCall::Size size = UnaryCall::Size::kSmall) {
  return [=](Backend& backend, Loop& loop) {
    return std::make_shared<UnaryCall>(backend, loop, body, size);
  };
}

}  // namespace

const std::vector<Method>& AllMethods() {
  using enum Access;
  static const std::vector<Method> kMethods = {
      {kApiService, "Submit", kClient, Unary(methods::Submit, UnaryCall::Size::kLarge)},
      {kApiService, "Shutdown", kAdmin, Unary(methods::Shutdown)},
      {kApiService, "Stats", kClient, Unary(methods::Stats)},
      {kApiService, "SubmitStream", kClient, MakeSubmitStream},
      {kApiService, "GetTask", kClient, Unary(methods::GetTask)},
      {kApiService, "CancelTask", kClient, Unary(methods::CancelTask)},
      {kApiService, "ListTasks", kClient, Unary(methods::ListTasks)},
      {kApiService, "UpdatePool", kAdmin, Unary(methods::UpdatePool)},
      {kHealthService, "Check", kAnyone, Unary(CheckHealth)},
      {kHealthService, "Watch", kAnyone, MakeHealthWatch},
  };
  return kMethods;
}

}  // namespace threadmill::service
