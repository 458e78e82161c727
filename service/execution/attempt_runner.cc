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

}  // namespace

void AttemptRunner::Run(const std::string& task_id, LogTail& log, Deadline due) {
  const Deadline started = clock_.Now();
  route_.counters->queue_time().Observe(started - due);
  AttemptResult result = CallHandler(task_id, log);
  clock_.Cancel(timeout_);
  route_.counters->run_time().Observe(clock_.Now() - started);
  const Lock lock(mutex_);
  result_ = std::move(result);
}

AttemptResult AttemptRunner::CallHandler(const std::string& task_id, LogTail& log) {
  if (interrupt_.stop_requested()) return Stopped();
  // The replica that admitted a durable task may have had other rules for it.
  const absl::StatusOr<StringMap> params = route_.Check(request_);
  if (!params.ok()) return StartFailed(params.status());
  const auto start_timeout = [this] {
    if (TimeLimit() == Duration()) return;
    timeout_ = clock_.Schedule(clock_.After(TimeLimit()),
                               [self = shared_from_this()] { self->Stop(StopCause::kTimeout); });
  };
  try {
    return route_.handler->Run({.task_id = task_id,
                                .payload = request_.payload,
                                .params = *params,
                                .output_limit = route_.limits.output_size,
                                .kill_grace = route_.config.kill_grace,
                                .stop = interrupt_.get_token(),
                                .log = log,
                                .clock = clock_,
                                .on_start = start_timeout,
                                .on_withdraw = [this] { clock_.Cancel(timeout_); }});
  } catch (const std::exception& error) {
    return Failed({.reason = FailureReason::kInternal, .message = error.what()});
  }
}

// The shorter of the two time-outs, where zero is none.
Duration AttemptRunner::TimeLimit() const {
  const auto [shorter, longer] = std::minmax(route_.config.timeout, request_.timeout);
  return shorter == Duration() ? longer : shorter;
}

void AttemptRunner::Stop(StopCause cause) {
  {
    const Lock lock(mutex_);
    if (result_ || (cause_ != StopCause::kNone && cause < StopCause::kCancelled)) return;
    cause_ = std::max(cause_, cause);
  }
  interrupt_.request_stop();
}

AttemptOutcome AttemptRunner::Conclude(int attempts) {
  const Lock lock(mutex_);
  AttemptOutcome outcome = {.stopped_by = cause_};
  if (!result_ || cause_ == StopCause::kShutdown || cause_ == StopCause::kLeaseLost) return outcome;
  outcome.failure = cause_ == StopCause::kTimeout ? RanTooLong(TimeLimit()) : result_->failure;
  const RetryConfig& retry = route_.config.retry;
  if (cause_ >= StopCause::kCancelled) {
    outcome.state = TaskState::kCancelled;
  } else if (!outcome.failure) {
    outcome.state = TaskState::kSucceeded;
    outcome.output = std::move(result_->output);
  } else if (MayRetry(*outcome.failure, attempts, retry)) {
    outcome.state = TaskState::kScheduled;
    outcome.retry_delay = Backoff(retry.initial_backoff, retry.max_backoff, attempts);
  } else {
    outcome.state = cause_ == StopCause::kTimeout ? TaskState::kTimedOut : TaskState::kFailed;
  }
  return outcome;
}

}  // namespace threadmill::service
