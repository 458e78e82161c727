// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/mutex.h"
#include "service/handlers/handler.h"
#include "service/postgres/task_row.h"
#include "service/tasks/route.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim : public std::enable_shared_from_this<Claim> {
 public:
  // Why an attempt is stopped. A later one here overrides an earlier.
  enum class Cause : std::uint8_t { kNone, kShutdown, kOverdue, kCancelled, kLeaseLost };

  // What is to be written.
  struct Outcome {
    // QUEUED puts the task back, and SCHEDULED retries it after `backoff`.
    TaskState state = TaskState::kQueued;
    Duration backoff = {};
    Failure failure = {};
    std::string output = {};
    std::string log = {};
    std::string thread_name = {};
  };

  // `task` has its whole request. `asked` is when the statement that claimed it was sent.
  Claim(TaskRow task, std::int64_t fence, std::shared_ptr<const Route> route, TimerQueue& timers,
        Duration lease, Deadline asked);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

  // On a pool thread, at most once.
  void Run(const std::stop_token& shutdown, Duration waited) ABSL_LOCKS_EXCLUDED(mutex_);
  void Stop(Cause cause) ABSL_LOCKS_EXCLUDED(mutex_);
  // Once it has run, or is sure not to. Empty if the lease was lost first.
  std::optional<Outcome> Conclude() ABSL_LOCKS_EXCLUDED(mutex_);

  // The database has renewed the lease, by a statement that was sent at `asked`.
  void Renew(Deadline asked) { stop_by_ = After(safe_span_, asked); }
  // Whether the lease is too near its end to go on. It is measured from before the database began
  // it, so no clocks need agree.
  bool lapsed() const { return Clock::now() >= stop_by_.load(); }

  const TaskRow& task() const { return task_; }
  std::int64_t number() const { return task_.key.number; }
  std::int64_t fence() const { return fence_; }
  const Route& route() const { return *route_; }
  std::string ReadLog() const { return log_.Read(); }
  // Empty until it starts.
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  AttemptResult Attempt();
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_);
  void StartClock() ABSL_LOCKS_EXCLUDED(mutex_);
  Duration TimeLimit() const;

  const TaskRow task_;
  const std::int64_t fence_;
  const std::shared_ptr<const Route> route_;
  TimerQueue& timers_;
  const Duration safe_span_;
  std::atomic<Deadline> stop_by_;
  LogTail log_;
  std::stop_source interrupt_;

  mutable Mutex mutex_;
  Cause cause_ ABSL_GUARDED_BY(mutex_) = Cause::kNone;
  std::optional<AttemptResult> result_ ABSL_GUARDED_BY(mutex_);
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  TimerQueue::Id lease_timer_ ABSL_GUARDED_BY(mutex_);
  std::optional<TimerQueue::Id> overdue_timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
