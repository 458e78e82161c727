// Tasks of `map` whose files are too large for its stream, each through a Run of its own.

#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "service/base/poll.h"
#include "service/cli/map/output_folder.h"
#include "service/cli/task_events.h"

namespace threadmill::service {

// No member blocks. Destroying it cancels the tasks that have not ended.
class FileTasks {
 public:
  struct Ended {
    absl::StatusOr<v1::SubmitResult> result;  // With its index, and its task's log.
    std::int64_t index = 0;
    std::unique_ptr<Draft> output = {};
  };

  // `wake_up` is set when `TakeEnded` has one.
  FileTasks(const Client& client, const v1::SubmitRequest& request, const EventFd& wake_up)
      : client_(client), request_(request), wake_up_(wake_up) {}
  ~FileTasks();

  // `output` is as for `Draft::Create`.
  void Start(std::int64_t index, std::string input, std::string output);
  std::vector<Ended> TakeEnded();

  std::int64_t count() const { return std::ssize(calls_); }

 private:
  struct Call {
    grpc::ClientContext context;
    Ended ended;
    std::atomic<bool> is_over = false;
    std::jthread thread;
  };

  absl::StatusOr<v1::SubmitResult> Run(Call& call, const std::string& input,
                                       const std::string& output) const;

  const Client& client_;
  const v1::SubmitRequest& request_;
  const EventFd& wake_up_;
  std::list<Call> calls_;
};

}  // namespace threadmill::service
