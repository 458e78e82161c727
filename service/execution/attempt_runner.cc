#include "service/execution/attempt_runner.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/execution/fork_reader.h"
#include "service/execution/task_log.h"
#include "service/handlers/process/sandbox.h"

namespace threadmill::service {
namespace {

constexpr int kMostRedeliveries = 10;

bool IsInterruption(const std::optional<Failure>& failure) {
  return failure && failure->reason == FailureReason::kInterrupted;
}

bool IsRetryable(const Failure& failure, const RetryConfig& retry) {
  if (!failure.retryable) return false;
  const bool has_code =
      failure.reason == FailureReason::kExitCode || failure.reason == FailureReason::kHttpStatus;
  return !has_code || retry.codes.empty() || std::ranges::count(retry.codes, failure.code) > 0;
}

bool IsOverload(const Failure& failure) {
  return failure.reason == FailureReason::kTimeout ||
         (failure.reason == FailureReason::kHttpStatus &&
          (failure.code == 429 || failure.code == 503));
}

// Adds the sandbox's note to a failure that a forbidden file or connection could have caused.
void NoteSandbox(const HandlerConfig& handler, Failure& failure) {
  constexpr std::array kReasons = {FailureReason::kExitCode,      FailureReason::kSignal,
                                   FailureReason::kOutputMissing, FailureReason::kWorkerError,
                                   FailureReason::kWorkerDied,    FailureReason::kTimeout};
  if (handler.runs_programs() && std::ranges::count(kReasons, failure.reason) > 0)
    failure.message = WithSandboxNote(*handler.program(), std::move(failure.message));
}

}  // namespace

AttemptOutcome AfterInterruption(bool redeliver, const RetryConfig& retry, int attempt_count,
                                 std::string why) {
  const Failure failure = {FailureReason::kInterrupted, std::move(why)};
  if (redeliver) return {.failure = failure, .counts = false};
  if (attempt_count >= retry.max_attempts) return {.state = TaskState::kFailed, .failure = failure};
  return {.state = TaskState::kScheduled,
          .failure = failure,
          .retry_delay = Backoff(retry.initial_backoff, retry.max_backoff, attempt_count)};
}

bool MayRedeliver(const HandlerConfig& handler, const AttemptHistory& history) {
  return handler.redeliver &&
         (!history || std::ranges::count_if(*history, IsInterruption, &AttemptRecord::failure) <
                          kMostRedeliveries);
}

const Attempt* AttemptRunner::Begin(Deadline due, const MayStartMore& may_start_more) {
  if (is_withheld_) return nullptr;
  const Route& route = subject_.route;
  const Request& request = subject_.request;
  due_ = due;
  started_ = recorded_start_ = subject_.clock.Now() - elapsed_.value_or(Duration());
  number_ = subject_.output.NumberAttempt(subject_.attempt_count, is_resumed());
  is_probe_ = route.config.breaker.failures > 0 && route.gate->is_breaker_open();
  if (!is_resumed() && !is_ahead_) route.counters->queue_time().Observe(started_ - due);
  trace_ = AttemptTrace::Begin(route, request, task_id_, number_, subject_.clock, started_ - due);
  if (ForksByItself(route, request)) {
    End({.fork = ""});
    return nullptr;
  }
  // The replica that admitted a durable task may have had other rules for it.
  absl::StatusOr<StringMap> params = route.Check(request);
  if (!is_resumed() && (!params.ok() || interrupt_.stop_requested())) {
    End(params.ok() ? Stopped() : StartFailed(params.status()));
    return nullptr;
  }
  params_ = std::move(params).value_or(StringMap());
  if (route.logs_tasks) {
    log_copier_ = std::make_shared<TaskLogCopier>(task_id_, request);
    subject_.output.CopyLogTo(log_copier_);
  }
  return &attempt_.emplace(Attempt{
      .task_id = task_id_,
      .number = number_,
      .payload = request.payload,
      .payload_file = request.payload_file ? request.payload_file->file.get() : nullptr,
      .params = params_,
      .limits = route.limits,
      .spool = subject_.spool,
      .kill_grace = route.config.kill_grace,
      .stop = interrupt_.get_token(),
      .output = subject_.output,
      .clock = subject_.clock,
      .on_start = [this] { OnStart(); },
      .on_withdraw = [this](const std::optional<Failure>& loss) { Withdraw(loss); },
      .may_be_followed = [this,
                          &may_start_more] { return may_start_more(WillBeRetriedAsTimedOut()); },
      .traceparent = trace_ ? std::string_view(trace_->traceparent()) : std::string_view(),
      .handler = request.handler,
      .key = request.key,
      .content_type = request.content_type,
      .count = subject_.attempt_count,
      .max_attempts = route.config.retry.max_attempts,
      .retry_neighbours = route.config.retry_neighbours,
      .client = request.client(),
      .results_size = request.lineage().results_size});
}

void AttemptRunner::OnStart() {
  if (std::exchange(is_ahead_, false)) {
    started_ = recorded_start_ = subject_.clock.Now();
    subject_.route.counters->queue_time().Observe(started_ - due_);
  }
  if (TimeLimit() == Duration()) return;
  const Deadline start = is_resumed() ? recorded_start_ : subject_.clock.Now();
  timeout_ = subject_.clock.Schedule(
      After(TimeLimit(), start), [self = shared_from_this()] { self->Stop(StopCause::kTimeout); });
}

void AttemptRunner::Withdraw(const std::optional<Failure>& loss) {
  subject_.clock.Cancel(timeout_);
  if (!loss) return;
  ++subject_.route.counters->failed_attempts(loss->reason);
  Record(loss);
  recorded_start_ = subject_.clock.Now();
  subject_.output.Restart();
  number_ = subject_.output.NumberAttempt(1);
}

std::optional<Failure> AttemptRunner::AcceptFork(const std::string& json) {
  if (subject_.output.size() > 0) return ForkAfterOutput();
  absl::StatusOr<ForkPlan> plan = PlanFork(subject_.route, subject_.request, json);
  if (!plan.ok()) return InvalidFork(MessageOf(plan.status()));
  plan->time = subject_.clock.WallTime();
  plan->trace = TraceContext::Parse(trace_ ? trace_->traceparent() : "");
  fork_ = std::make_shared<const ForkPlan>(*std::move(plan));
  return std::nullopt;
}

bool AttemptRunner::WillBeRetriedAsTimedOut() {
  const Lock lock(mutex_);
  return cause_ == StopCause::kTimeout &&
         (is_probe_ || subject_.attempt_count < subject_.route.config.retry.max_attempts);
}

void AttemptRunner::Record(std::optional<Failure> failure) const {
  const absl::Time now = subject_.clock.WallTime();
  const absl::Time start = now - absl::FromChrono(subject_.clock.Now() - recorded_start_);
  subject_.output.AddToHistory({number_, start, now, subject_.instance, std::move(failure)});
}

AttemptSignal AttemptRunner::End(AttemptResult result) {
  subject_.clock.Cancel(timeout_);
  log_copier_ = nullptr;
  is_left_ = result.is_left;
  // It is as if the attempt had been withheld.
  if (result.is_unserved || result.is_left) return {TaskOutcome::kFailure};
  if (attempt_ && !result.failure && !result.output.empty()) {
    result.failure = attempt_->WriteLast(std::move(result.output));
  }
  if (result.fork && !result.failure) result.failure = AcceptFork(*result.fork);
  const Deadline ended_at = subject_.clock.Now();
  subject_.route.counters->CountRun(subject_.request.client(), ended_at - started_);
  const Lock lock(mutex_);
  ended_ = true;
  failure_ = std::move(result.failure);
  if (cause_ == StopCause::kTimeout) failure_ = RanTooLong(TimeLimit());
  if (failure_) NoteSandbox(subject_.route.config, *failure_);
  if (trace_)
    trace_->End(subject_.route, subject_.clock,
                cause_ > StopCause::kTimeout ? Cancelled("the attempt was stopped") : failure_);
  if (cause_ > StopCause::kTimeout) return {TaskOutcome::kFailure};

  HandlerCounters& counters = *subject_.route.counters;
  ++(failure_ ? counters.failed_attempts(failure_->reason) : counters.succeeded_attempts());
  const TaskOutcome outcome = !failure_               ? TaskOutcome::kSuccess
                              : IsOverload(*failure_) ? TaskOutcome::kOverload
                                                      : TaskOutcome::kFailure;
  return {outcome, UpdateGate(ended_at)};
}

bool AttemptRunner::UpdateGate(Deadline ended_at) {
  // Neither bad input nor a lost worker says anything of the handler's health.
  if (IsInterruption(failure_) || (failure_ && failure_->reason == FailureReason::kInvalidInput))
    return false;
  HandlerGate& gate = *subject_.route.gate;
  const std::string& handler = subject_.request.handler;
  const bool pauses = failure_ && IsOverload(*failure_) && failure_->retry_after > Duration();
  if (pauses) gate.PauseUntil(After(failure_->retry_after, ended_at));
  if (failure_ && IsRetryable(*failure_, subject_.route.config.retry)) {
    if (!gate.OnFailure(ended_at)) return pauses;
    Log(Level::kError, "breaker opened",
        {{"handler", handler}, {"error", Shortened(failure_->message)}});
  } else {
    if (!gate.OnAnswer(ended_at)) return pauses;
    Log(Level::kInfo, "breaker closed", {{"handler", handler}});
  }
  return true;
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

AttemptOutcome AttemptRunner::Conclude(bool outlives_pool) {
  if (is_left_) return {.state = TaskState::kRunning};
  const Lock lock(mutex_);
  if (cause_ != StopCause::kNone || failure_) subject_.output.Discard();
  const HandlerConfig& handler = subject_.route.config;
  const bool fails_as_interrupted =
      outlives_pool && cause_ == StopCause::kShutdown && attempt_ && ended_ && !handler.redeliver;
  AttemptOutcome outcome = fails_as_interrupted
                               ? AfterInterruption(/*redeliver=*/false, handler.retry,
                                                   subject_.attempt_count, "its pool was shut down")
                               : Decide();
  if (fails_as_interrupted) ++subject_.route.counters->failed_attempts(FailureReason::kInterrupted);
  if (outcome.state == TaskState::kScheduled) {
    LogRetry(task_id_, subject_.request, *outcome.failure, outcome.retry_delay);
  }
  if (outcome.fork) {
    ++subject_.route.counters->forks();
    subject_.route.counters->forked_children() += outcome.fork->child_count();
    subject_.output.SetChildren({.total = outcome.fork->child_count()});
  }
  if (!ended_ || (number_ == 1 && (IsFinal(outcome.state) || outcome.fork))) return outcome;
  if (fails_as_interrupted) {
    Record(outcome.failure);
  } else if (cause_ == StopCause::kShutdown) {
    Record(Failure{FailureReason::kShutdown, "its pool was shut down"});
  } else {
    Record(cause_ > StopCause::kShutdown ? Cancelled() : failure_);
  }
  return outcome;
}

AttemptOutcome AttemptRunner::Decide() const {
  if (!ended_ || cause_ == StopCause::kShutdown || cause_ == StopCause::kLeaseLost) {
    return {.stopped_by = cause_, .counts = false};
  }
  const RetryConfig& retry = subject_.route.config.retry;
  const int attempts = subject_.attempt_count;
  if (cause_ == StopCause::kNone && IsInterruption(failure_)) {
    return AfterInterruption(MayRedeliver(subject_.route.config, subject_.output.extent().history),
                             retry, attempts, failure_->message);
  }
  AttemptOutcome outcome = {.stopped_by = cause_, .failure = failure_};
  if (cause_ >= StopCause::kCancelled) {
    outcome.state = TaskState::kCancelled;
  } else if (!failure_) {
    outcome.state = fork_ ? TaskState::kRunning : TaskState::kSucceeded;
    outcome.fork = fork_;
  } else if (!IsRetryable(*failure_, retry) || (attempts >= retry.max_attempts && !is_probe_)) {
    outcome.state = cause_ == StopCause::kTimeout ? TaskState::kTimedOut : TaskState::kFailed;
  } else {
    outcome.state = TaskState::kScheduled;
    outcome.counts = !is_probe_;
    outcome.retry_delay = failure_->retry_after > Duration() ? failure_->retry_after
                          : is_probe_ ? subject_.route.gate->ProbeRetryDelay()
                                      : Backoff(retry.initial_backoff, retry.max_backoff, attempts);
  }
  return outcome;
}

}  // namespace threadmill::service
