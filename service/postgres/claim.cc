#include "service/postgres/claim.h"

#include <algorithm>
#include <utility>

#include "service/base/log.h"
#include "service/base/status.h"
#include "service/tasks/attempt.h"

namespace threadmill::service::postgres {
namespace {

// The part of a lease in which an attempt may run. The rest is for stopping it.
Duration SafeSpan(Duration lease, Duration kill_grace) {
  return lease - lease / 6 - std::min<Duration>(kill_grace, lease / 3);
}

}  // namespace

Claim::Claim(TaskRow task, std::int64_t fence, std::shared_ptr<const Route> route,
             TimerQueue& timers, Duration lease, Deadline asked)
    : task_(std::move(task)),
      fence_(fence),
      route_(std::move(route)),
      timers_(timers),
      safe_span_(SafeSpan(lease, route_->config.kill_grace)),
      stop_by_(After(safe_span_, asked)) {
  log_.Append(task_.log);
}

Claim::~Claim() {
  timers_.Cancel(lease_timer_);
  if (overdue_timer_) timers_.Cancel(*overdue_timer_);
}

void Claim::Run(const std::stop_token& shutdown, Duration waited) {
  {
    const Lock lock(mutex_);
    thread_name_ = Thread::CurrentName();
  }
  GuardLease();
  const std::stop_callback on_shutdown(shutdown, [this] { Stop(Cause::kShutdown); });
  const Deadline started = Clock::now();
  route_->counters->queue_time().Observe(waited);
  AttemptResult result = Attempt();
  route_->counters->run_time().Observe(Clock::now() - started);
  const Lock lock(mutex_);
  result_ = std::move(result);
}

// The replica that admitted the request may have had other rules for it.
AttemptResult Claim::Attempt() {
  const Request& request = task_.request;
  const absl::StatusOr<StringMap> params = route_->params.Resolve(request.params);
  const absl::Status fit =
      params.ok() ? route_->handler->Check(request.payload, *params) : params.status();
  if (!fit.ok()) return StartFailed(fit);
  return RunGuarded(*route_->handler, {.task_id = task_.key.ToId(),
                                       .payload = request.payload,
                                       .params = *params,
                                       .output_limit = route_->limits.output_size,
                                       .kill_grace = route_->config.kill_grace,
                                       .stop = interrupt_.get_token(),
                                       .log = log_,
                                       .start_clock = [this] { StartClock(); }});
}

// On a timer, since the thread that renews may be the one that is stuck.
void Claim::GuardLease() {
  if (lapsed()) return Stop(Cause::kLeaseLost);
  const Lock lock(mutex_);
  lease_timer_ = timers_.Schedule(stop_by_, [weak = weak_from_this()] {
    if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
  });
}

void Claim::StartClock() {
  if (TimeLimit() == Duration()) return;
  const Lock lock(mutex_);
  overdue_timer_ = timers_.Schedule(After(TimeLimit()), [weak = weak_from_this()] {
    if (const std::shared_ptr<Claim> claim = weak.lock()) claim->Stop(Cause::kOverdue);
  });
}

Duration Claim::TimeLimit() const {
  return ShorterLimit(route_->config.timeout, task_.request.timeout);
}

void Claim::Stop(Cause cause) {
  {
    const Lock lock(mutex_);
    if (result_) return;  // The write of the result checks the lease.
    cause_ = std::max(cause_, cause);
  }
  interrupt_.request_stop();
}

std::optional<Claim::Outcome> Claim::Conclude() {
  const Lock lock(mutex_);
  const auto report = [this](const char* message) {
    Log(Level::kWarning, message, {{"task", task_.key.ToId()}, {"handler", task_.request.handler}});
  };
  if (cause_ == Cause::kLeaseLost) {
    report("lease lost");
    return std::nullopt;
  }
  Outcome outcome = {.log = log_.Read(), .thread_name = thread_name_};
  if (!result_) return outcome;
  if (cause_ == Cause::kOverdue) result_->failure = RanTooLong(TimeLimit());
  outcome.failure = result_->failure.value_or(Failure());
  const RetryConfig& retry = route_->config.retry;
  const int attempts = task_.progress.attempt_count;
  if (cause_ == Cause::kShutdown) {
    report("task put back");
    ++route_->pool->put_back();
  } else if (cause_ == Cause::kCancelled) {
    outcome.state = TaskState::kCancelled;
  } else if (!result_->failure) {
    outcome.state = TaskState::kSucceeded;
    outcome.output = std::move(result_->output);
  } else {
    outcome.state = StateAfter(outcome.failure, attempts, retry);
    outcome.backoff = RetryDelay(attempts, retry);
  }
  return outcome;
}

std::string Claim::thread_name() const {
  const Lock lock(mutex_);
  return thread_name_;
}

}  // namespace threadmill::service::postgres
