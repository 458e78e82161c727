// A gRPC service with no generated code.
#pragma once

#include <deque>
#include <string>
#include <utility>

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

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

}  // namespace threadmill::service
