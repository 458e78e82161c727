// open_loop ADDRESS HANDLER RATE: waiting Submit calls that fall due at random, RATE a second on
// average. None waits for another's answer, and each is timed from when it was due, so a stall in
// the server or in this client counts against every call that it delays.
#include <sys/prctl.h>

#include <algorithm>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "driver/protocol.h"
#include "service/client.h"

namespace threadmill::benchmarks {
namespace {

class OpenLoop {
 public:
  OpenLoop(const std::string& address, const std::string& handler, double rate)
      : stub_(Connect(address)), request_(WaitingRequest(handler)), gap_seconds_(rate) {}

  Figures Round(std::int64_t count) {
    const Clock::time_point start = Clock::now();
    // A thread of its own, since a completion queue's deadlines are only good to a millisecond.
    const std::jthread sender([&] { Send(start, count); });
    std::vector<double> latencies(count);
    for (double& latency : latencies) latency = Receive();
    const double seconds = SecondsSince(start);
    std::ranges::sort(latencies);
    return {{"seconds", seconds},
            {"median", latencies[count / 2]},
            {"p99", latencies[count * 99 / 100]}};
  }

 private:
  struct Call {
    Clock::time_point due;
    grpc::ClientContext context;
    v1::SubmitResponse response;
    grpc::Status status;
  };

  void Send(Clock::time_point due, std::int64_t count) {
    prctl(PR_SET_TIMERSLACK, 1);  // By default a sleep may last 50 microseconds too long.
    for (std::int64_t sent = 0; sent < count; ++sent) {
      const std::chrono::duration<double> gap(gap_seconds_(random_));
      due += std::chrono::duration_cast<Clock::duration>(gap);
      std::this_thread::sleep_until(due);
      auto* call = new Call;
      call->due = due;
      stub_->AsyncSubmit(&call->context, request_, &queue_)
          ->Finish(&call->response, &call->status, call);
    }
  }

  // Returns the seconds since the next call to be answered was due.
  double Receive() {
    void* tag = nullptr;
    bool ok = false;
    queue_.Next(&tag, &ok);
    const std::unique_ptr<Call> call(static_cast<Call*>(tag));
    const double latency = SecondsSince(call->due);
    Require(call->status);
    RequireResult(request_, call->response.task());
    return latency;
  }

  const std::unique_ptr<v1::ExecutorService::Stub> stub_;
  const v1::SubmitRequest request_;
  std::exponential_distribution<double> gap_seconds_;
  std::mt19937_64 random_;
  grpc::CompletionQueue queue_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  namespace benchmarks = threadmill::benchmarks;
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  if (argc != 4) benchmarks::Fail("usage: open_loop ADDRESS HANDLER RATE");
  benchmarks::OpenLoop client(argv[1], argv[2], std::stod(argv[3]));
  benchmarks::Serve([&](std::int64_t count) { return client.Round(count); });
}
