// load ADDRESS MODE HANDLER IN_FLIGHT: a native client. A round is so many of:
//
//   submit   waiting Submit calls, IN_FLIGHT at a time
//   start    the same, but they do not wait
//   stream   waiting items on one SubmitStream, in batches of IN_FLIGHT
//   varied   the same, with 100 keys and 100 priorities in rotation
//   fill     items that do not wait, likewise
//   list     tasks listed, which must be all the queued ones
//   cancel   queued tasks cancelled, IN_FLIGHT at a time; finding their ids is not timed
#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "driver/protocol.h"
#include "service/client.h"

namespace threadmill::benchmarks {
namespace {

class Load {
 public:
  Load(const std::string& address, const std::string& handler, std::int64_t in_flight)
      : in_flight_(in_flight), stub_(Connect(address)), request_(WaitingRequest(handler)) {}

  Figures Round(const std::string& mode, std::int64_t count) {
    request_.set_wait(mode != "start" && mode != "fill");
    if (mode == "submit" || mode == "start") return Submit(count);
    if (mode == "cancel") return Cancel(QueuedIds(count));
    const Clock::time_point start = Clock::now();
    if (mode == "list") {
      QueuedIds(count);
    } else {
      Stream(count, /*is_varied=*/mode == "varied");
    }
    return {{"seconds", SecondsSince(start)}};
  }

 private:
  Figures Submit(std::int64_t count) {
    return Calls<v1::SubmitResponse>(
        count,
        [&](grpc::ClientContext* context, std::int64_t) {
          return stub_->AsyncSubmit(context, request_, &queue_);
        },
        [&](const v1::Task& task) { RequireResult(request_, task); });
  }

  Figures Cancel(const std::vector<std::string>& ids) {
    return Calls<v1::CancelTaskResponse>(
        std::ssize(ids),
        [&](grpc::ClientContext* context, std::int64_t index) {
          v1::CancelTaskRequest request;
          request.set_id(ids[index]);
          return stub_->AsyncCancelTask(context, request, &queue_);
        },
        [](const v1::Task& task) {
          if (task.state() != v1::TASK_STATE_CANCELLED) Fail("a task was not cancelled");
        });
  }

  template <typename Response, typename Begin, typename Check>
  Figures Calls(std::int64_t count, Begin begin, Check check) {
    struct Call {
      Clock::time_point start = Clock::now();
      grpc::ClientContext context;
      Response response;
      grpc::Status status;
    };
    std::vector<double> latencies;
    latencies.reserve(count);
    const Clock::time_point start = Clock::now();
    for (std::int64_t sent = 0; std::ssize(latencies) < count;) {
      for (; sent < count && sent - std::ssize(latencies) < in_flight_; ++sent) {
        auto* call = new Call;
        begin(&call->context, sent)->Finish(&call->response, &call->status, call);
      }
      void* tag = nullptr;
      bool ok = false;
      queue_.Next(&tag, &ok);
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      latencies.push_back(SecondsSince(call->start));
      Require(call->status);
      check(call->response.task());
    }
    const double seconds = SecondsSince(start);
    std::ranges::sort(latencies);
    return {{"seconds", seconds},
            {"median", latencies[count / 2]},
            {"p99", latencies[count * 99 / 100]}};
  }

  void Stream(std::int64_t count, bool is_varied) {
    grpc::ClientContext context;
    const auto stream = stub_->SubmitStream(&context);
    std::thread writer([&] {
      v1::SubmitStreamRequest batch;
      for (std::int64_t sent = 0; sent < count; sent += batch.items_size()) {
        const std::int64_t size = std::min(in_flight_, count - sent);
        if (batch.items_size() != size) batch.clear_items();
        while (batch.items_size() < size) {
          v1::SubmitRequest& item = *batch.add_items() = request_;
          if (!is_varied) continue;
          item.set_priority(batch.items_size() % 100);
          item.set_key(std::to_string(item.priority()));
        }
        stream->Write(batch);
      }
      stream->WritesDone();
    });
    std::int64_t answered = 0;
    for (bool more = true; more;) {
      google::protobuf::Arena arena;
      auto* response = v1::SubmitStreamResponse::default_instance().New(&arena);
      more = stream->Read(response);
      for (const v1::SubmitResult& result : response->results()) {
        if (result.has_refusal()) Fail(result.refusal().message());
        RequireResult(request_, result.task());
        ++answered;
      }
    }
    writer.join();
    Require(stream->Finish());
    if (answered != count) Fail("the stream did not answer every item");
  }

  std::vector<std::string> QueuedIds(std::int64_t count) {
    std::vector<std::string> ids;
    v1::ListTasksRequest request;
    request.set_state(v1::TASK_STATE_QUEUED);
    request.set_page_size(1000);
    do {
      grpc::ClientContext context;
      v1::ListTasksResponse page;
      Require(stub_->ListTasks(&context, request, &page));
      for (const v1::Task& task : page.tasks()) ids.push_back(task.id());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    if (std::ssize(ids) != count) Fail("the listing has the wrong number of tasks");
    return ids;
  }

  const std::int64_t in_flight_;
  std::unique_ptr<v1::ExecutorService::Stub> stub_;
  v1::SubmitRequest request_;
  grpc::CompletionQueue queue_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  namespace benchmarks = threadmill::benchmarks;
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (argc != 5) benchmarks::Fail("usage: load ADDRESS MODE HANDLER IN_FLIGHT");
  benchmarks::Load load(argv[1], argv[3], std::stoi(argv[4]));
  benchmarks::Serve([&](std::int64_t count) { return load.Round(argv[2], count); });
}
