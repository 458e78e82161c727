// What a pool's executor holds for an attempt, in either backend.
#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "service/execution/attempt_runner.h"

namespace threadmill::service {

// A task's next attempt. It gets either `StartAttempt` and `OnDone`, or `OnDropped`.
class PendingAttempt {
 public:
  struct Started {
    AttemptRunner& runner;
    Deadline due;
  };

  virtual ~PendingAttempt() = default;

  // `shutdown` is its executor's stop token.
  virtual Started StartAttempt(const std::stop_token& shutdown) = 0;
  virtual void OnDone() = 0;
  virtual void OnDropped(const absl::Status& reason) = 0;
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
};

}  // namespace threadmill::service
