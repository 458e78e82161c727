// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>

#include "service/backends/postgres/claiming/leases.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/execution/attempt_runner.h"
#include "service/execution/dispatcher.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim final : public PendingAttempt, public std::enable_shared_from_this<Claim> {
 public:
  struct Terms {
    std::shared_ptr<const Route> route;
    std::shared_ptr<Lease> lease;
    bool is_ahead = false;  // It was claimed before a thread was free.
    Duration clock_offset;  // From the service's clock to the database's.
    // Called once it has run, or never will.
    std::function<void(std::shared_ptr<Claim>)> on_over;
    bool is_resumed = false;  // A remote worker is running its attempt already.
  };

  // `task` has its whole request, and the log and history of its earlier attempts.
  Claim(TaskRow task, Terms terms, const Context& context);
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() override { clock_.Cancel(lease_timer_); }

  Started StartAttempt(const std::stop_token& shutdown, std::string_view worker) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDone() override ABSL_LOCKS_EXCLUDED(mutex_);
  void WhenStored(std::function<void()> then) override ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDropped(const absl::Status& /*reason*/) override { OnDone(); }

  void Stop(StopCause cause) { attempt_->Stop(cause); }
  // Once it has run, or is sure not to. It leaves `task` as the attempt has made it.
  AttemptOutcome Conclude() ABSL_LOCKS_EXCLUDED(mutex_);
  // Its outcome has been written, or no longer counts.
  void OnStored() ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether the lease is too near its end to go on.
  bool lapsed() const { return clock_.Now() >= stop_by(); }

  const std::shared_ptr<TaskRow>& task() const { return task_; }
  std::int64_t number() const { return task_->key.number; }
  const Route& route() const { return *terms_.route; }
  const TaskOutput& output() const { return output_; }
  // The number that its output has before any `TaskOutput::Restart`.
  int first_attempt_number() const { return first_attempt_number_; }
  // Empty until it starts.
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Once it is over: how long it ran, if it did.
  std::optional<Duration> run_time() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Deadline stop_by() const { return After(safe_span_, terms_.lease->renewed_at); }
  // On a timer, since the thread that renews may be the one that is stuck.
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::shared_ptr<TaskRow> task_;
  const Terms terms_;
  const int first_attempt_number_;
  const Context& context_;
  ServiceClock& clock_ = context_.clock;
  const Deadline due_;
  const Duration safe_span_;
  TaskOutput output_;
  const std::shared_ptr<AttemptRunner> attempt_;
  std::optional<std::stop_callback<std::function<void()>>> on_shutdown_;

  mutable Mutex mutex_;
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  std::optional<Deadline> started_at_ ABSL_GUARDED_BY(mutex_);
  std::optional<Duration> run_time_ ABSL_GUARDED_BY(mutex_);
  ServiceClock::TimerId lease_timer_ ABSL_GUARDED_BY(mutex_);
  bool is_stored_ ABSL_GUARDED_BY(mutex_) = false;
  std::function<void()> on_stored_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
