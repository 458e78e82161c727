// A completion queue and the one thread that serves it.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include "absl/status/status.h"
#include "service/base/mutex.h"
#include "service/rpc/read_gate.h"
#include "threadmill/duration.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// For an alarm that is to ring after `span`.
inline gpr_timespec GrpcDeadline(Duration span) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(span.count(), GPR_TIMESPAN));
}

// A call belongs to one loop and is only touched on its thread, so calls need no locks.
class Loop {
 public:
  // What to do when an operation completes. `ok` is gRPC's verdict on it.
  using Step = std::function<void(bool ok)>;

  // A tag for one operation on `queue()`. The loop runs the step, and frees it.
  static Step* Tag(Step step) { return new Step(std::move(step)); }

  explicit Loop(std::unique_ptr<grpc::ServerCompletionQueue> queue) : queue_(std::move(queue)) {}
  // The gRPC server must have been shut down.
  ~Loop();

  absl::Status Start();
  grpc::ServerCompletionQueue* queue() { return queue_.get(); }
  ReadGate& read_gate() { return read_gate_; }

  // Has the loop call `work` soon. Any thread may; many posts share one wake-up.
  void Post(std::function<void()> work) ABSL_LOCKS_EXCLUDED(mutex_);

  // Has the loop call `work` once no event is ready, so that the like work of calls that came
  // together is done together. For the loop's own thread.
  void Defer(std::function<void()> work) { deferred_.push_back(std::move(work)); }

 private:
  void Run();
  void RunPosted() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  ReadGate read_gate_{*this};
  std::vector<std::function<void()>> deferred_;
  Mutex mutex_;
  // Only what comes while the loop is busy with one round of events.
  std::vector<std::function<void()>> posted_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  grpc::Alarm wake_up_ ABSL_GUARDED_BY(mutex_);
  Thread thread_;
};

}  // namespace threadmill::service
