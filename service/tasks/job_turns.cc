// A job's way through its executor: it is offered, waits, runs, and perhaps goes round again.
#include <utility>

#include "absl/time/clock.h"
#include "service/base/status.h"
#include "service/tasks/attempt.h"
#include "service/tasks/job.h"

namespace threadmill::service {

// What the executor holds for a job: one chance to run.
struct Job::Turn {
  void operator()() const { job->RunAttempt(); }
  void OnDone() const { job->OnAttemptDone(); }
  void OnDropped(const absl::Status& reason) const { job->OnDropped(reason); }

  std::shared_ptr<Job> job;
};

void Job::Start() {
  std::shared_ptr<const Layout> layout;
  std::shared_ptr<Pool> pool;
  int phase = 0;
  {
    Change change(*this);
    layout = std::move(layout_);
    if (!layout) return;
    pool = stay_.route->pool;
    stay_.seat = pool->Enter(shared_from_this());
    const bool delayed = request_.delay > Duration();
    bool open = stay_.seat.has_value();
    if (open && (delayed || stay_.route->config.retry.max_attempts > 1)) {
      absl::StatusOr<Reservation> reservation = pool->executor().Reserve();
      open = reservation.ok();
      if (open) stay_.reservation = *std::move(reservation);
    }
    if (!open) cause_ = Cause::kShutdown;
    if (cause_) {
      EndAsStopped(change);
      return;
    }
    if (delayed) {
      Enter(TaskState::kScheduled);
      SetAlarm(request_.delay);
      Admit(change);
      return;
    }
    if (request_.queue_timeout > Duration()) SetAlarm(request_.queue_timeout);
    phase = phase_;
  }
  Offer(*pool, phase);
}

// The executor has applied the admission rules. This carries out what they leave to the caller.
void Job::Offer(Pool& pool, int phase) {
  Task turn = Turn{shared_from_this()};
  const TaskOptions options = {.priority = request_.priority};
  const Admission admission = pool.executor().Offer(turn, options);
  if (admission.status.ok()) {
    OnQueued(phase, admission.ticket);
  } else if (admission.policy == RejectionPolicy::kBlock) {
    WaitForRoom(pool, std::move(turn), options, phase);
  } else if (admission.policy == RejectionPolicy::kDiscard) {
    turn.Drop(absl::AbortedError(admission.status.message()));
  } else if (admission.policy == RejectionPolicy::kCallerRuns) {
    {
      const Lock lock(mutex_);
      caller_runs_ = true;
    }
    if (pool.callers().Offer(turn).status.ok()) return;
    turn.Drop(absl::ResourceExhaustedError(
        absl::StrCat(admission.status.message(), ", and at its caller_runs_limit")));
  } else {
    turn.Drop(admission.status);
  }
}

void Job::WaitForRoom(Pool& pool, Task turn, const TaskOptions& options, int phase) {
  const Ticket ticket = pool.executor().ExecuteWhenRoom(
      std::move(turn), options, [job = shared_from_this(), phase](absl::StatusOr<Ticket> queued) {
        if (queued.ok()) job->OnQueued(phase, *queued);
      });
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    waiting_ticket_ = ticket;
  }
  if (!GiveUpWaiting()) Enforce();
}

// A blocked job that nobody waits for never becomes a task. Returns whether it has ended so.
bool Job::GiveUpWaiting() {
  std::shared_ptr<Pool> pool;
  Ticket ticket;
  {
    const Lock lock(mutex_);
    if (!forsaken_ || admitted_ || IsFinal(state_)) return false;
    pool = stay_.route->pool;
    ticket = waiting_ticket_;
  }
  Task turn = pool->executor().Remove(ticket);
  if (!turn) return false;
  turn.Drop(absl::ResourceExhaustedError("the call that was waiting for room gave up"));
  return true;
}

void Job::OnQueued(int phase, Ticket ticket) {
  {
    Change change(*this);
    if (phase != phase_) return;
    queue_ticket_ = ticket;
    Admit(change);
    if (!cause_ && !overdue_) return;
  }
  Enforce();
}

// Acts on a wish to stop, or on a time limit that has passed. A turn that cannot be found is on its
// way somewhere, and this is called again when it arrives.
void Job::Enforce() {
  std::shared_ptr<const Route> route;
  std::stop_source interrupt(std::nostopstate);
  Ticket waiting;
  Ticket queued;
  {
    const Lock lock(mutex_);
    if (IsFinal(state_) || (!cause_ && !overdue_)) return;
    route = stay_.route;
    interrupt = interrupt_;
    waiting = waiting_ticket_;
    queued = queue_ticket_;
  }
  if (interrupt.request_stop()) return;
  Task turn = route->pool->executor().Remove(queued);
  if (!turn) turn = route->pool->executor().Remove(waiting);
  if (turn) turn.Drop(absl::DeadlineExceededError(""));
}

std::shared_ptr<Job> Job::HandBack(Task turn) {
  std::shared_ptr<Job> job = turn.target<Turn>()->job;
  job->admitted_ = true;  // It was in the queue, though `OnQueued` may not have heard yet.
  const bool first = job->Stop(Cause::kShutdown);
  turn.Drop(absl::UnavailableError(""));
  return first ? job : nullptr;
}

void Job::SetAlarm(Duration after) {
  const auto ring = state_ == TaskState::kScheduled ? &Job::OnDue : &Job::OnOverdue;
  if (state_ == TaskState::kScheduled) due_ = After(after);
  alarm_ = timers_.Schedule(
      After(after), [job = shared_from_this(), ring, phase = phase_] { (*job.*ring)(phase); });
}

// What was accepted is not rejected later: it gets the next room, even while the pool drains.
void Job::OnDue(int phase) {
  const std::shared_ptr<const Route> held = route();
  if (!held) return;
  const Lock turnstile(held->pool->turnstile());
  TaskOptions options = {.priority = request_.priority};
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    Enter(TaskState::kQueued);
    if (request_.queue_timeout > Duration()) SetAlarm(request_.queue_timeout);
    options.reservation = &stay_.reservation;
    phase = phase_;
  }
  WaitForRoom(*held->pool, Turn{shared_from_this()}, options, phase);
}

void Job::OnOverdue(int phase) {
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    overdue_ = true;
  }
  Enforce();
}

void Job::RunAttempt() {
  const Route* route = nullptr;  // Only the end of this turn lets go of it.
  std::stop_token stop;
  const Deadline started = Clock::now();
  {
    Change change(*this);
    Enter(TaskState::kRunning);
    ++attempts_;
    start_time_ = absl::Now();
    thread_name_ = caller_runs_ && attempts_ == 1 ? "caller" : Thread::CurrentName();
    Admit(change);
    if (cause_) interrupt_.request_stop();
    route = stay_.route.get();
    route->counters->queue_time().Observe(started - due_);
    stop = interrupt_.get_token();
  }
  const auto start_clock = [this] {
    const Lock lock(mutex_);
    if (const Duration limit = TimeLimit(); limit > Duration()) SetAlarm(limit);
  };
  const StringMap params = *route->params.Resolve(request_.params);  // As when it was checked.
  AttemptResult result = RunGuarded(*route->handler, {.task_id = id(),
                                                      .payload = request_.payload,
                                                      .params = params,
                                                      .output_limit = route->limits.output_size,
                                                      .kill_grace = route->config.kill_grace,
                                                      .stop = std::move(stop),
                                                      .log = log_,
                                                      .start_clock = start_clock});
  route->counters->run_time().Observe(Clock::now() - started);
  const Lock lock(mutex_);
  output_ = std::move(result.output);
  SetFailure(std::move(result.failure));
}

Duration Job::TimeLimit() const {
  return ShorterLimit(stay_.route->config.timeout, request_.timeout);
}

void Job::OnAttemptDone() {
  Change change(*this);
  if (overdue_) SetFailure(RanTooLong(TimeLimit()));
  const RetryConfig& retry = stay_.route->config.retry;
  if (cause_) return EndAsStopped(change);
  if (!failure_) return End(TaskState::kSucceeded, std::nullopt, change);
  const TaskState next = StateAfter(*failure_, attempts_, retry);
  if (IsFinal(next)) return End(next, *failure_, change);
  std::string().swap(output_);
  charge_.Resize(request_.size() + size());  // It keeps its log while it waits.
  Enter(next);
  SetAlarm(RetryDelay(attempts_, retry));
}

void Job::OnDropped(const absl::Status& reason) {
  Change change(*this);
  if (!cause_ && absl::IsUnavailable(reason)) cause_ = Cause::kShutdown;
  if (cause_) {
    EndAsStopped(change);
  } else if (absl::IsDeadlineExceeded(reason)) {
    End(TaskState::kExpired, WaitedTooLong(request_.queue_timeout), change);
  } else if (absl::IsAborted(reason)) {
    End(TaskState::kDiscarded, Failure{.reason = "POOL_FULL", .message = MessageOf(reason)},
        change);
  } else if (admitted_) {
    End(TaskState::kFailed, StartFailed(reason).failure, change);
  } else {
    EndAsRefused(Reason::kPoolFull, MessageOf(reason), change);
  }
}

}  // namespace threadmill::service
