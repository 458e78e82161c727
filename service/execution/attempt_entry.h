// What a pool's executor holds for an attempt, in either backend.
#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "service/execution/attempt_runner.h"

namespace threadmill::service {

// A task's next attempt. It gets either `StartAttempt` and `OnDone`, or `OnDropped`.
class PendingAttempt {
 public:
  struct Started {
    AttemptRunner& runner;
    Deadline due;
    absl::Time start_time = {};  // As it is stored.
    bool is_stored = false;
  };

  virtual ~PendingAttempt() = default;

  // `shutdown` is its executor's stop token. `worker` names the remote worker that is to have the
  // attempt, and is empty if the attempt runs on this thread.
  virtual Started StartAttempt(const std::stop_token& shutdown, std::string_view worker) = 0;
  virtual void OnDone() = 0;
  // After `OnDone`, for a stored task: has `then` called once the attempt's outcome is stored, on
  // any thread. It is never called if the server exits first.
  virtual void WhenStored(std::function<void()> then) = 0;
  virtual void OnDropped(const absl::Status& reason) = 0;
  // In place of `OnDone`, only if its entry `may_go_ahead`: the attempt never began, and its task
  // returns from its slot to the front of the queue.
  virtual void PutBack() {}
};

class Dispatcher;

// An entry with no attempt serves to ask the executor what it would do with such a task.
struct AttemptEntry {
  static AttemptEntry& In(Task& task) { return *task.target<AttemptEntry>(); }

  void operator()(const std::stop_token& shutdown);
  void OnDone() const {
    if (attempt) attempt->OnDone();
  }
  void OnDropped(const absl::Status& reason) const {
    if (attempt) attempt->OnDropped(reason);
  }

  std::shared_ptr<PendingAttempt> attempt;
  // The attempt keeps these two alive until it is done.
  const Route* route;
  const std::string* key;
  Dispatcher* dispatcher;
  bool may_be_shed = true;
  bool may_go_ahead = false;  // Whether it may wait in a worker's pipe, behind another attempt.
  bool is_put_back = false;
};

}  // namespace threadmill::service
