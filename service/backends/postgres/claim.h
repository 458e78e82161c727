// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "service/backends/postgres/task_row.h"
#include "service/execution/attempt_runner.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim : public std::enable_shared_from_this<Claim> {
 public:
  // `task` has its whole request. `asked` is when the statement that claimed it was sent.
  Claim(TaskRow task, std::int64_t fence, std::shared_ptr<const Route> route, ServiceClock& clock,
        Duration lease, Deadline asked);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { clock_.Cancel(lease_timer_); }

  // On a pool thread, at most once. `waited` is how long the task had been due.
  void Run(const std::stop_token& shutdown, Duration waited) ABSL_LOCKS_EXCLUDED(mutex_);
  void Stop(StopCause cause) { attempt_->Stop(cause); }
  // Once it has run, or is sure not to.
  AttemptOutcome Conclude() { return attempt_->Conclude(task_.progress.attempt_count); }

  // The database has renewed the lease, by a statement that was sent at `asked`.
  void Renew(Deadline asked) { stop_by_ = After(safe_span_, asked); }
  // Whether the lease is too near its end to go on. It is measured from before the database began
  // it, so no clocks need agree.
  bool lapsed() const { return clock_.Now() >= stop_by_.load(); }

  const TaskRow& task() const { return task_; }
  std::int64_t number() const { return task_.key.number; }
  std::int64_t fence() const { return fence_; }
  const Route& route() const { return *route_; }
  std::string ReadLog() const { return log_.Read(); }
  // Empty until it starts.
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_);

  const TaskRow task_;
  const std::int64_t fence_;
  const std::shared_ptr<const Route> route_;
  ServiceClock& clock_;
  const Duration safe_span_;
  std::atomic<Deadline> stop_by_;
  LogTail log_;
  const std::shared_ptr<AttemptRunner> attempt_;

  mutable Mutex mutex_;
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  ServiceClock::TimerId lease_timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
