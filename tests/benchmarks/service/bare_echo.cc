// gRPC's ceiling: Submit answered with its own payload, on the thread that polls the queue.
// It prints its port, and serves until it is killed.
#include <iostream>
#include <memory>

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "absl/synchronization/mutex.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace {

namespace v1 = threadmill::v1;

struct Call {
  grpc::ServerContext context;
  v1::SubmitRequest request;
  grpc::ServerAsyncResponseWriter<v1::SubmitResponse> writer{&context};
  bool answered = false;
};

}  // namespace

int main() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  v1::ExecutorService::AsyncService service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  const auto await = [&] {
    auto* call = new Call;
    service.RequestSubmit(&call->context, &call->request, &call->writer, queue.get(), queue.get(),
                          call);
  };
  for (int i = 0; i < 64; ++i) await();
  std::cout << port << '\n' << std::flush;

  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) {
    auto* call = static_cast<Call*>(tag);
    if (!ok || call->answered) {
      delete call;
      continue;
    }
    await();
    v1::SubmitResponse response;
    response.mutable_task()->set_state(v1::TASK_STATE_SUCCEEDED);
    response.mutable_task()->set_output(std::move(*call->request.mutable_payload()));
    call->answered = true;
    call->writer.Finish(response, grpc::Status::OK, call);
  }
}
