// Carries one call between gRPC and its operation.
#pragma once

#include <deque>
#include <string>
#include <utility>

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include "service/api/operations.h"
#include "service/grpc/loop.h"
#include "service/grpc/receive_guard.h"
#include "service/monitor/call_metrics.h"

namespace threadmill::service {

using Stream = grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;

// Every method, unary ones too, is served as a stream of bytes each way; on the wire it is the
// same. So a call is seen before its request is read, and can be refused or made to wait without
// that costing memory; and a request that does not parse gets a proper refusal.
class RawService final : public grpc::Service {
 public:
  // Returns the method's index. Call it before the service is registered.
  int Add(std::string path) {
    using grpc::internal::RpcServiceMethod;
    const int index = static_cast<int>(paths_.size());
    AddMethod(new RpcServiceMethod(paths_.emplace_back(std::move(path)).c_str(),
                                   RpcServiceMethod::BIDI_STREAMING, nullptr));
    MarkMethodRaw(index);
    return index;
  }

  using grpc::Service::RequestAsyncBidiStreaming;

 private:
  std::deque<std::string> paths_;
};

// An operation, as one server serves it.
struct Endpoint {
  const Operation& operation;
  RawService& service;
  int index;
  CallMetrics::Method& metrics;
  ReceiveGuard* guard;  // Null if its callers may send large messages.
};

// Accepts calls to `endpoint`, which must outlive them, one after another until the server stops.
void AcceptCalls(const Endpoint& endpoint, Api& api, Loop& loop);

// grpc.health.v1, which our own loops serve: gRPC's built-in service slows every other call.
const std::vector<Operation>& HealthOperations();

}  // namespace threadmill::service
