// A completion queue and the one thread that serves it.
#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include "absl/status/status.h"
#include "service/api/transport.h"
#include "service/base/mutex.h"
#include "service/grpc/reply_coalescer.h"
#include "threadmill/thread.h"

namespace threadmill::service {

class Loop final : public EventLoop {
 public:
  // What to do when an operation completes. `ok` is gRPC's verdict on it.
  class Step {
   public:
    virtual ~Step() = default;
    virtual void Run(bool ok) = 0;
  };

  // A tag for one operation on `queue()`. The loop runs `step`, and frees the tag.
  template <typename F>
  static Step* Tag(F step) {
    struct Holder final : Step {
      explicit Holder(F from) : function(std::move(from)) {}
      void Run(bool ok) override { function(ok); }
      F function;
    };
    return new Holder(std::move(step));
  }

  Loop(ServiceClock& clock, const ConnectionTable& connections,
       std::unique_ptr<grpc::ServerCompletionQueue> queue)
      : EventLoop(clock), queue_(std::move(queue)), replies_(connections) {}

  absl::Status Start();
  // Call it once the gRPC server has been shut down, even if `Start` failed.
  void Stop() ABSL_LOCKS_EXCLUDED(mutex_);
  grpc::ServerCompletionQueue* queue() { return queue_.get(); }
  ReplyCoalescer& replies() { return replies_; }

  // Many posts share one wake-up.
  void Post(std::function<void()> work) override ABSL_LOCKS_EXCLUDED(mutex_);
  void Defer(std::function<void()> work) override { deferred_.push_back(std::move(work)); }

 private:
  void Run();
  void RunPosted() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  ReplyCoalescer replies_;
  std::vector<std::function<void()>> deferred_;
  Mutex mutex_;
  // Only what comes while the loop is busy with one round of events.
  std::vector<std::function<void()>> posted_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  grpc::Alarm wake_up_ ABSL_GUARDED_BY(mutex_);
  Thread thread_;
};

}  // namespace threadmill::service
