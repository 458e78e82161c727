// Many tasks over one SubmitStream, for a thread that also has other things to wait for.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "service/base/mutex.h"
#include "service/base/poll.h"
#include "service/cli/client.h"

namespace threadmill::service {

// No member blocks. Destroying it cancels the tasks that have not ended.
class TaskStream {
 public:
  using Results = std::vector<v1::SubmitResult>;

  // Each task is `request` with its own payload. `wake_up` is set when `Exchange` has work to do.
  TaskStream(const Client& client, v1::SubmitRequest request, const EventFd& wake_up);
  ~TaskStream();

  // Its result will carry `index`. The caller limits how much is unanswered.
  void Add(std::int64_t index, const std::string& payload);
  // Says that nothing more will be added.
  void Close() { closing_ = true; }
  // Sends what it can, and returns the results that have arrived.
  Results Exchange();

  bool has_ended() const { return end_.has_value(); }
  // The error to report if it has ended with tasks unanswered.
  absl::Status why_ended() const { return *end_; }
  // Once it has ended: that error, as the refusal of each unanswered task.
  Results TakeUnanswered();

 private:
  // An operation's tag is the address of what it reads or fills.
  struct Completion {
    void* tag = nullptr;
    bool ok = false;
  };

  void Listen(const EventFd& wake_up);
  std::vector<Completion> TakeCompletions();
  void Write();
  void OnRead(bool ok, Results& results);

  bool closing_ = false;
  std::optional<absl::Status> end_;
  v1::Refusal refusal_;  // The same error, unless the server ended the stream without one.
  const Client& client_;
  const v1::SubmitRequest request_;
  Stub stub_;
  grpc::CompletionQueue queue_;

  std::deque<v1::SubmitStreamRequest> batches_;
  std::size_t last_batch_bytes_ = 0;
  bool may_write_ = false;
  std::int64_t next_position_ = 0;
  std::int64_t written_count_ = 0;
  std::unordered_map<std::int64_t, std::int64_t> index_at_;  // By position in the stream.
  v1::SubmitStreamResponse reply_;
  grpc::Status status_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::SubmitStreamRequest, v1::SubmitStreamResponse>>
      stream_;

  Mutex mutex_;
  std::vector<Completion> completions_ ABSL_GUARDED_BY(mutex_);
  std::thread listener_;
};

}  // namespace threadmill::service
