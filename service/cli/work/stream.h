// One call of Work, driven without blocking on any one of its operations.
#pragma once

#include <memory>
#include <optional>

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include "service/base/mutex.h"
#include "service/cli/work/dialer.h"
#include "threadmill/v1/worker.grpc.pb.h"

namespace threadmill::service::work {

// A completion queue whose wait any thread can end.
class WakeableQueue {
 public:
  struct Completion {
    void* tag = nullptr;  // Null after a wake-up or a time-out.
    bool ok = false;
  };

  ~WakeableQueue();

  void Wake() ABSL_LOCKS_EXCLUDED(mutex_);
  Completion Next(Deadline deadline) ABSL_LOCKS_EXCLUDED(mutex_);
  grpc::CompletionQueue* get() { return &queue_; }

 private:
  grpc::CompletionQueue queue_;
  Mutex mutex_;
  grpc::Alarm alarm_ ABSL_GUARDED_BY(mutex_);
  bool is_alarm_set_ ABSL_GUARDED_BY(mutex_) = false;
};

// It has the queue to itself. Destroying it cancels the call, and drops what is still to be read.
class Stream {
 public:
  Stream(const Connection& connection, WakeableQueue& queue);
  ~Stream();

  // Waits for one event, a wake-up or `deadline`. Returns the server's message, if that was the
  // event.
  std::optional<v1::WorkResponse> Wait(Deadline deadline);

  // Both need `can_write`.
  void Write(const v1::WorkRequest& request);
  void HalfClose();
  bool can_write() const { return can_write_; }
  // Set once the call has ended.
  const std::optional<grpc::Status>& end() const { return end_; }

 private:
  // The tag for one more operation in flight.
  void* Track(void* tag);

  WakeableQueue& queue_;
  v1::WorkerService::Stub stub_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::WorkRequest, v1::WorkResponse>> call_;
  int in_flight_ = 0;
  bool can_write_ = false;
  v1::WorkResponse response_;
  grpc::Status status_;
  std::optional<grpc::Status> end_;
};

}  // namespace threadmill::service::work
