#include "service/execution/attempt_runner.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "service/base/backoff.h"

namespace threadmill::service {
namespace {

bool MayRetry(const Failure& failure, int attempts, const RetryConfig& retry) {
  if (!failure.retryable || attempts >= retry.max_attempts) return false;
  const bool has_code =
      failure.reason == FailureReason::kExitCode || failure.reason == FailureReason::kHttpStatus;
  return !has_code || retry.codes.empty() || std::ranges::count(retry.codes, failure.code) > 0;
}

bool IsOverload(const Failure& failure) {
  return failure.reason == FailureReason::kHttpStatus &&
         (failure.code == 429 || failure.code == 503);
}

}  // namespace

const Attempt* AttemptRunner::Begin(Deadline due) {
  const Route& route = subject_.route;
  const Request& request = subject_.request;
  started_ = subject_.clock.Now();
  route.counters->queue_time().Observe(started_ - due);
  // The replica that admitted a durable task may have had other rules for it.
  absl::StatusOr<StringMap> params = route.Check(request);
  if (!params.ok() || interrupt_.stop_requested()) {
    End(params.ok() ? Stopped() : StartFailed(params.status()));
    return nullptr;
  }
  params_ = *std::move(params);
  const auto start_timeout = [this] {
    if (TimeLimit() == Duration()) return;
    timeout_ =
        subject_.clock.Schedule(subject_.clock.After(TimeLimit()),
                                [self = shared_from_this()] { self->Stop(StopCause::kTimeout); });
  };
  return &attempt_.emplace(
      Attempt{.task_id = task_id_,
              .payload = request.payload,
              .payload_file = request.payload_file ? request.payload_file->file.get() : nullptr,
              .params = params_,
              .limits = route.limits,
              .spool = subject_.spool,
              .kill_grace = route.config.kill_grace,
              .stop = interrupt_.get_token(),
              .output = subject_.output,
              .clock = subject_.clock,
              .on_start = start_timeout,
              .on_withdraw = [this] { subject_.clock.Cancel(timeout_); }});
}

AttemptSignal AttemptRunner::End(AttemptResult result) {
  subject_.clock.Cancel(timeout_);
  if (attempt_ && !result.failure && !result.output.empty()) {
    result.failure = attempt_->WriteLast(std::move(result.output));
  }
  subject_.route.counters->run_time().Observe(subject_.clock.Now() - started_);
  const Lock lock(mutex_);
  ended_ = true;
  failure_ = std::move(result.failure);

  if (cause_ == StopCause::kTimeout) return {TaskOutcome::kOverload};
  if (cause_ == StopCause::kNone && !failure_) return {TaskOutcome::kSuccess};
  if (!failure_ || !IsOverload(*failure_)) return {TaskOutcome::kFailure};
  const bool holds = failure_->retry_after > Duration();
  if (holds) subject_.route.gate->HoldUntil(subject_.clock.After(failure_->retry_after));
  return {TaskOutcome::kOverload, holds};
}

// The shorter of the two time-outs, where zero is none.
Duration AttemptRunner::TimeLimit() const {
  const auto [shorter, longer] =
      std::minmax(subject_.route.config.timeout, subject_.request.timeout);
  return shorter == Duration() ? longer : shorter;
}

void AttemptRunner::Stop(StopCause cause) {
  {
    const Lock lock(mutex_);
    if (ended_ || (cause_ != StopCause::kNone && cause < StopCause::kCancelled)) return;
    cause_ = std::max(cause_, cause);
  }
  interrupt_.request_stop();
}

AttemptOutcome AttemptRunner::Conclude(int attempts) {
  const Lock lock(mutex_);
  AttemptOutcome outcome = {.stopped_by = cause_};
  if (cause_ != StopCause::kNone || failure_) subject_.output.Discard();
  if (!ended_ || cause_ == StopCause::kShutdown || cause_ == StopCause::kLeaseLost) return outcome;
  outcome.failure = cause_ == StopCause::kTimeout ? RanTooLong(TimeLimit()) : failure_;
  const RetryConfig& retry = subject_.route.config.retry;
  if (cause_ >= StopCause::kCancelled) {
    outcome.state = TaskState::kCancelled;
  } else if (!outcome.failure) {
    outcome.state = TaskState::kSucceeded;
  } else if (MayRetry(*outcome.failure, attempts, retry)) {
    outcome.state = TaskState::kScheduled;
    outcome.retry_delay = outcome.failure->retry_after > Duration()
                              ? outcome.failure->retry_after
                              : Backoff(retry.initial_backoff, retry.max_backoff, attempts);
  } else {
    outcome.state = cause_ == StopCause::kTimeout ? TaskState::kTimedOut : TaskState::kFailed;
  }
  return outcome;
}

}  // namespace threadmill::service
