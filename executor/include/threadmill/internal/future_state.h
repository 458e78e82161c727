// What a Future shares with its task.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "threadmill/admission.h"
#include "threadmill/duration.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/event.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// For a pool thread that is about to run user code, a destructor included, from a task's `OnDone`:
// hands its duty to look at the queue to another thread. Does nothing elsewhere.
void NoteSlowCode(bool for_callback = false);

// Somewhere that a task waits, and from which a cancelled future takes it.
class TaskHolder {
 public:
  virtual Task Remove(Ticket ticket) = 0;

 protected:
  ~TaskHolder() = default;
};

// The part that does not depend on the result's type. Of `Complete` and `Cancel`, the first wins.
class FutureState {
 public:
  // A stop source costs an allocation, so only a task that takes a token gets one.
  explicit FutureState(bool stoppable)
      : stop_(stoppable ? std::stop_source() : std::stop_source(std::nostopstate)) {}

  // Says where the task waits. Only before the future is handed out.
  void Locate(std::weak_ptr<TaskHolder> holder, Ticket ticket) {
    holder_ = std::move(holder);
    ticket_ = ticket;
  }

  // `verdict` is OK if the task ran, and otherwise why it did not.
  void Complete(const absl::Status& verdict);
  bool Cancel();
  void AddCallback(Task callback) ABSL_LOCKS_EXCLUDED(lock_);
  bool WaitUntil(Deadline deadline);

  bool decided() const { return decided_.load(std::memory_order_relaxed); }
  bool done() const { return done_.IsSet(); }
  // Only once `done`.
  const absl::Status& verdict() const { return verdict_; }
  std::stop_source& stop_source() { return stop_; }

 private:
  void Publish(const absl::Status& verdict) ABSL_LOCKS_EXCLUDED(lock_);

  std::atomic<bool> decided_ = false;
  BackoffLock lock_;
  Event done_;
  absl::Status verdict_;
  std::vector<Task> callbacks_ ABSL_GUARDED_BY(lock_);
  bool published_ ABSL_GUARDED_BY(lock_) = false;
  std::stop_source stop_;
  std::weak_ptr<TaskHolder> holder_;
  Ticket ticket_;
};

// The task writes these fields; they are read only after an OK verdict.
template <typename Result>
struct ResultState : FutureState {
  using FutureState::FutureState;

  // If nobody kept the future, the value dies on the pool's thread.
  ~ResultState() {
    if constexpr (requires { typename Result::value_type; }) {
      if (!std::is_trivially_destructible_v<typename Result::value_type>) NoteSlowCode();
    }
  }

  std::optional<Result> result;
  std::exception_ptr thrown;
};

}  // namespace threadmill::internal
