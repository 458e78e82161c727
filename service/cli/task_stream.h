// Many tasks over one SubmitStream, for a thread that also has other things to wait for.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "service/base/poll.h"
#include "service/cli/client.h"

namespace threadmill::service {

// No member blocks. Destroying it cancels the tasks that have not ended.
class TaskStream {
 public:
  // Each task is `request` with its own payload. `wake_up` is set when `Exchange` has work to do.
  TaskStream(const Client& client, v1::SubmitRequest request, const EventFd& wake_up);
  ~TaskStream();

  // Its result will carry `index`. The caller limits how much is unanswered.
  void Add(std::int64_t index, const std::string& payload);
  // Says that nothing more will be added.
  void Close();
  // Sends what it can, and returns the results that have arrived.
  std::vector<v1::SubmitResult> Exchange();

  bool has_ended() const;
  // The error to report if it has ended with tasks unanswered.
  absl::Status why_ended() const;

 private:
  class Calls;
  std::unique_ptr<Calls> calls_;
};

}  // namespace threadmill::service
