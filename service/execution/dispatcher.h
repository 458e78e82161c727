// How attempts run on a pool's threads: one on each, or several for a handler that takes many.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <stop_token>

#include "service/base/mutex.h"
#include "service/execution/attempt_runner.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

// A task's next attempt, as each backend has it. It gets either `StartAttempt` and `OnDone`, or
// `OnDropped`.
class PendingAttempt {
 public:
  struct Started {
    AttemptRunner& runner;
    Deadline due;
  };

  virtual ~PendingAttempt() = default;

  // On the thread that runs it. `shutdown` is its executor's stop token.
  virtual Started StartAttempt(const std::stop_token& shutdown) = 0;
  virtual void OnDone() = 0;
  virtual void OnDropped(const absl::Status& reason) = 0;
};

class Dispatcher;

// What an executor holds for an attempt.
struct AttemptEntry {
  void operator()(const std::stop_token& shutdown);
  void OnDone() const {
    if (attempt) attempt->OnDone();
  }
  void OnDropped(const absl::Status& reason) const { attempt->OnDropped(reason); }

  std::shared_ptr<PendingAttempt> attempt;
  const Route* route;  // The attempt keeps it alive until it is done.
  Dispatcher* dispatcher;
};

// A thread that starts an attempt for a wide handler goes on to take others from the head of the
// queue, for as long as they are for the same handler. That is a *session*. The executor counts it
// as one task, which stands for the attempt that ends last. Thread-safe.
class Dispatcher {
 public:
  // What the executor's own counts lack.
  struct Counts {
    std::int64_t running = 0;
    std::int64_t completed = 0;
    std::int64_t room = 0;  // For more attempts, in the sessions.
  };

  // It is called on the thread that ran each attempt, as that ends.
  using OnSignal = std::function<void(const Route&, AttemptSignal)>;

  Dispatcher(OnSignal on_signal, MayStartMore may_start_more)
      : on_signal_(std::move(on_signal)), may_start_more_(std::move(may_start_more)) {}

  void SetExecutor(ThreadPoolExecutor& executor) { executor_ = &executor; }

  void Run(AttemptEntry& entry, const std::stop_token& shutdown);

  // Gives `entry` straight to a session that has room, unless a queued task or an idle thread comes
  // first. Returns whether it did.
  bool TryHandOver(Task& entry) ABSL_LOCKS_EXCLUDED(mutex_);

  // Call it after an entry has gone to the executor instead.
  void OnQueued() ABSL_LOCKS_EXCLUDED(mutex_);

  Counts counts() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  class Session;

  // The part of a session that other threads see.
  struct Opening {
    const Handler* handler;
    std::int64_t room = 0;
    std::function<void()> wake_up = nullptr;  // Null once it has been set.
    std::list<Task> handed_over = {};
  };

  const OnSignal on_signal_;
  const MayStartMore may_start_more_;
  ThreadPoolExecutor* executor_ = nullptr;
  std::atomic<int> session_count_ = 0;
  mutable Mutex mutex_;
  std::list<Opening> openings_ ABSL_GUARDED_BY(mutex_);
  Counts counts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
