// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/execution/attempt_runner.h"
#include "service/execution/dispatcher.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim final : public PendingAttempt, public std::enable_shared_from_this<Claim> {
 public:
  // What the statement that claimed a task gives.
  struct Terms {
    TaskRow task;  // With its whole request, and the log of earlier attempts.
    std::int64_t fence = 0;
    Duration waited = {};  // Since it fell due.
    std::int64_t rank = 0;
    bool is_ahead = false;  // It was claimed before a thread was free.
  };

  using OnOver = std::function<void(std::shared_ptr<Claim>)>;

  // `asked` is when that statement was sent. `on_over` is called once it has run, or never will.
  Claim(Terms terms, std::shared_ptr<const Route> route, const Context& context, Deadline asked,
        OnOver on_over);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() override { clock_.Cancel(lease_timer_); }

  Started StartAttempt(const std::stop_token& shutdown) override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDone() override;
  void OnDropped(const absl::Status& /*reason*/) override { OnDone(); }

  void Stop(StopCause cause) { attempt_->Stop(cause); }
  // Once it has run, or is sure not to.
  AttemptOutcome Conclude() { return attempt_->Conclude(); }

  // The database has renewed the lease, by a statement that was sent at `asked`.
  void Renew(Deadline asked) { stop_by_ = After(safe_span_, asked); }
  // Whether the lease is too near its end to go on. It is measured from before the database began
  // it, so no clocks need agree.
  bool lapsed() const { return clock_.Now() >= stop_by_.load(); }

  const TaskRow& task() const { return task_; }
  std::int64_t number() const { return task_.key.number; }
  std::int64_t fence() const { return fence_; }
  std::int64_t rank() const { return rank_; }
  const Route& route() const { return *route_; }
  TaskOutput& output() { return output_; }
  // Empty until it starts.
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // On a timer, since the thread that renews may be the one that is stuck.
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_);

  const TaskRow task_;
  const std::int64_t fence_;
  const std::int64_t rank_;
  const bool is_ahead_;
  const std::shared_ptr<const Route> route_;
  ServiceClock& clock_;
  const Deadline due_;
  const Duration safe_span_;
  const OnOver on_over_;
  std::atomic<Deadline> stop_by_;
  TaskOutput output_;
  const std::shared_ptr<AttemptRunner> attempt_;
  std::optional<std::stop_callback<std::function<void()>>> on_shutdown_;

  mutable Mutex mutex_;
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  ServiceClock::TimerId lease_timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
