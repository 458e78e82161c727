// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "service/backends/postgres/task_row.h"
#include "service/execution/attempt_runner.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim : public std::enable_shared_from_this<Claim> {
 public:
  // `task` has its whole request. `asked` is when the statement that claimed it was sent.
  Claim(TaskRow task, std::int64_t fence, std::shared_ptr<const Route> route, ServiceClock& clock,
        Duration lease, Deadline asked)
      : task_(std::move(task)),
        fence_(fence),
        route_(std::move(route)),
        clock_(clock),
        safe_span_(SafeSpan(lease, route_->config.kill_grace)),
        stop_by_(After(safe_span_, asked)),
        attempt_(std::make_shared<AttemptRunner>(*route_, task_.request, clock)) {
    log_.Append(task_.log);
  }

  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { clock_.Cancel(lease_timer_); }

  // On a pool thread, at most once. `waited` is how long the task had been due.
  void Run(const std::stop_token& shutdown, Duration waited) ABSL_LOCKS_EXCLUDED(mutex_) {
    {
      const Lock lock(mutex_);
      thread_name_ = Thread::CurrentName();
    }
    GuardLease();
    const std::stop_callback on_shutdown(shutdown, [this] { Stop(StopCause::kShutdown); });
    attempt_->Run(task_.key.ToId(), log_, clock_.Now() - waited);
  }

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
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return thread_name_;
  }

 private:
  // The part of a lease in which an attempt may run. The rest is for stopping it.
  static Duration SafeSpan(Duration lease, Duration kill_grace) {
    return lease - lease / 6 - std::min<Duration>(kill_grace, lease / 3);
  }

  // On a timer, since the thread that renews may be the one that is stuck.
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_) {
    if (lapsed()) return Stop(StopCause::kLeaseLost);
    const Lock lock(mutex_);
    lease_timer_ = clock_.Schedule(stop_by_, [weak = weak_from_this()] {
      if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
    });
  }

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
