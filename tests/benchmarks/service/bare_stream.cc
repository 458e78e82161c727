// SubmitStream's ceiling: each batch is answered at once with results as large as real ones, and
// no task is kept or run. It prints its port, and serves until it is killed.
#include <iostream>
#include <memory>

#include <google/protobuf/util/time_util.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace {

namespace v1 = threadmill::v1;

class BareStream final : public v1::ExecutorService::Service {
  grpc::Status SubmitStream(grpc::ServerContext* /*context*/,
                            grpc::ServerReaderWriter<v1::SubmitStreamResponse,
                                                     v1::SubmitStreamRequest>* stream) override {
    std::int64_t index = 0;
    for (v1::SubmitStreamRequest batch; stream->Read(&batch);) {
      google::protobuf::Arena arena;
      auto& response = *v1::SubmitStreamResponse::default_instance().New(&arena);
      const auto now = google::protobuf::util::TimeUtil::GetCurrentTime();
      for (const v1::SubmitRequest& item : batch.items()) {
        v1::SubmitResult& result = *response.add_results();
        result.set_index(index++);
        v1::Task& task = *result.mutable_task();
        task.set_id(absl::StrCat("0123456789abcdef-", index));
        task.set_handler(item.handler());
        task.set_pool("default");
        task.set_state(v1::TASK_STATE_SUCCEEDED);
        task.set_output(item.payload());
        task.set_output_size(std::ssize(item.payload()));
        *task.mutable_create_time() = *task.mutable_start_time() = *task.mutable_end_time() = now;
        task.set_attempt_count(1);
        task.set_thread_name("default-thread-1");
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }
};

}  // namespace

int main() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  BareStream service;
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  std::cout << port << '\n' << std::flush;
  server->Wait();
}
