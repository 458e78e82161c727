// A task's way through its executor: it is offered, waits, runs, and perhaps goes round again.
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "service/backends/local/local_backend.h"
#include "service/backends/local/local_task.h"
#include "service/base/status.h"
#include "service/execution/task_log.h"

namespace threadmill::service {
namespace {

// A longer payload takes longer to send than a round trip to the worker does.
constexpr std::size_t kLargestPayloadInPipe = 16 * kKiB;

}  // namespace

Task LocalTask::MakeEntry() {
  return AttemptEntry{shared_from_this(), held_.route.get(), &request_.key,
                      &held_.pool->dispatcher()};
}

void LocalTask::Start() {
  std::shared_ptr<LocalPool> pool;
  {
    const Lock lock(mutex_);
    if (std::exchange(started_, true)) return;
    pool = held_.pool;
  }
  int phase = 0;
  if (Task entry = Prepare(phase)) Offer(*pool, std::move(entry), phase);
  pool->OnStarted();
}

// It enters as a task that has just fallen due does.
void LocalTask::StartReserved(Reservation reservation) {
  {
    Change change(*this);
    started_ = reserved_ = true;
    held_.reservation = std::move(reservation);
    Admit(change);
    if (cause_ != StopCause::kNone) return EndAsStopped(change);
    Enter(TaskState::kScheduled);
    if (request_.delay > Duration()) return SetAlarm(request_.delay);
  }
  Wake();
}

// Returns an entry, and sets its `phase`, if the task is to be offered now.
Task LocalTask::Prepare(int& phase) {
  Change change(*this);
  const bool delayed = request_.delay > Duration();
  const HandlerConfig& handler = held_.route->config;
  if (delayed || handler.retry.max_attempts > 1 || handler.breaker.failures > 0) {
    absl::StatusOr<Reservation> reservation = held_.pool->executor().Reserve();
    if (!reservation.ok()) cause_ = StopCause::kShutdown;
    held_.reservation = std::move(reservation).value_or(Reservation());
    reserved_ = true;
  }
  if (cause_ != StopCause::kNone) {
    EndAsStopped(change);
    return {};
  }
  if (delayed) {
    Enter(TaskState::kScheduled);
    SetAlarm(request_.delay);
    Admit(change);
    LeaveIfLate(change);
    return {};
  }
  if (request_.queue_timeout > Duration()) SetAlarm(request_.queue_timeout);
  phase = phase_;
  return MakeEntry();
}

// The executor applies the admission rule. This carries out the verdict on a task that it leaves.
void LocalTask::Offer(LocalPool& pool, Task entry, int phase) {
  const TaskOptions options = {.priority = request_.priority};
  const Admission admission = pool.executor().Offer(entry, options);
  if (admission.status.ok()) return OnQueued(phase, admission.ticket);
  const Route& route = *AttemptEntry::In(entry).route;
  Verdict verdict = pool.Judge(route, request_.key, {admission.status, admission.policy});
  if (verdict.cause == Verdict::Cause::kBlocked) {
    return WaitForRoom(pool, std::move(entry), options, phase);
  }
  if (verdict.cause == Verdict::Cause::kCallerRuns) {
    {
      const Lock lock(mutex_);
      caller_runs_ = true;
    }
    if (pool.callers().Offer(entry).status.ok()) return;
  }
  const bool is_discarded = verdict.cause == Verdict::Cause::kDiscarded;
  entry.Drop(is_discarded ? absl::AbortedError(verdict.refusal.message()) : verdict.refusal);
}

void LocalTask::WaitForRoom(LocalPool& pool, Task entry, const TaskOptions& options, int phase) {
  const Ticket ticket = pool.executor().ExecuteWhenRoom(
      std::move(entry), options, [task = shared_from_this(), phase](absl::StatusOr<Ticket> queued) {
        if (queued.ok()) task->OnQueued(phase, *queued);
      });
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    waiting_ticket_ = ticket;
  }
  if (!DropIfCallersLeft()) Interrupt();
}

// A blocked task that nobody waits for never becomes a task. Returns whether it has ended so.
bool LocalTask::DropIfCallersLeft() {
  std::shared_ptr<LocalPool> pool;
  Ticket ticket;
  {
    const Lock lock(mutex_);
    if (!callers_left_ || admitted_ || IsFinal(stage_)) return false;
    pool = held_.pool;
    ticket = waiting_ticket_;
  }
  Task entry = pool->executor().Remove(ticket);
  if (!entry) return false;
  entry.Drop(absl::ResourceExhaustedError("the call that was waiting for room gave up"));
  return true;
}

void LocalTask::OnQueued(int phase, Ticket ticket) {
  {
    Change change(*this);
    if (phase != phase_) return;
    queue_ticket_ = ticket;
    Admit(change);
    if (!is_interrupted() && !on_hold_) return;
  }
  Interrupt();
}

// Acts on a stop, an expiry or a hold. An entry that the executor does not have is on its way to it
// or to a thread, and the stop is seen when it arrives.
void LocalTask::Interrupt() {
  std::shared_ptr<LocalPool> pool;
  std::shared_ptr<AttemptRunner> attempt;
  StopCause cause = StopCause::kNone;
  Ticket waiting;
  Ticket queued;
  Task entry;
  {
    const Lock lock(mutex_);
    const bool is_to_be_set_aside = on_hold_ && stage_ == TaskState::kQueued;
    if (IsFinal(stage_) || !held_.pool || (!is_interrupted() && !is_to_be_set_aside)) return;
    pool = held_.pool;
    attempt = attempt_;
    cause = cause_;
    waiting = waiting_ticket_;
    queued = queue_ticket_;
    entry = TakeSetAside();
  }
  if (attempt) return attempt->Stop(cause);
  if (!entry) entry = pool->executor().Remove(queued);
  if (!entry) entry = pool->executor().Remove(waiting);
  if (entry) SetAside(std::move(entry));
}

void LocalTask::SetAside(Task entry) {
  std::shared_ptr<LocalPool> pool;
  TaskOptions options = {.priority = request_.priority};
  int phase = 0;
  {
    const Lock lock(mutex_);
    if (on_hold_ && !is_interrupted()) {
      set_aside_ = std::make_unique<Task>(std::move(entry));
      return held_.pool->CountHeld(+1);
    }
    if (!is_interrupted()) pool = held_.pool;
    options.reservation = &held_.reservation;
    phase = phase_;
  }
  if (!pool) return entry.Drop(absl::DeadlineExceededError(""));
  WaitForRoom(*pool, std::move(entry), options, phase);
}

Task LocalTask::TakeSetAside() {
  if (!set_aside_) return {};
  held_.pool->CountHeld(-1);
  return std::move(*std::exchange(set_aside_, nullptr));
}

// An entry can return to a pool that drains only with a reservation, which such a pool does not
// give.
void LocalTask::SetHeld(bool held) {
  Task entry;
  {
    const Lock lock(mutex_);
    if (IsFinal(stage_) || !held_.pool) return;
    if (held && !reserved_) {
      if (!held_.pool->is_running()) return;
      absl::StatusOr<Reservation> reservation = held_.pool->executor().Reserve();
      if (!reservation.ok()) return;
      held_.reservation = *std::move(reservation);
      reserved_ = true;
    }
    on_hold_ = held;
    if (!held) entry = TakeSetAside();
  }
  if (held) Interrupt();
  if (entry) SetAside(std::move(entry));
}

std::shared_ptr<LocalTask> LocalTask::HandBack(Task entry) {
  const auto task = std::static_pointer_cast<LocalTask>(AttemptEntry::In(entry).attempt);
  task->admitted_ = true;  // It was in the queue, though `OnQueued` may not have heard yet.
  const bool first = task->Stop(StopCause::kShutdown);
  entry.Drop(absl::UnavailableError(""));
  return first ? task : nullptr;
}

void LocalTask::SetAlarm(Duration after) {
  const auto fire = stage_ == TaskState::kScheduled ? &LocalTask::OnDue : &LocalTask::OnExpired;
  const Deadline time = clock().After(after);
  if (stage_ == TaskState::kScheduled) {
    due_ = time;
    was_scheduled_ = true;
  }
  alarm_ = clock().Schedule(
      time, [task = shared_from_this(), fire, phase = phase_] { (*task.*fire)(phase); });
}

// What was accepted is not rejected later: it gets the next room, even while the pool drains.
void LocalTask::OnDue(int phase) {
  std::shared_ptr<LocalPool> pool;
  TaskOptions options = {.priority = request_.priority};
  Task entry;
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    pool = held_.pool;
    entry = MakeEntry();
    Enter(TaskState::kQueued);
    if (request_.queue_timeout > Duration()) SetAlarm(request_.queue_timeout);
    options.reservation = &held_.reservation;
    phase = phase_;
  }
  WaitForRoom(*pool, std::move(entry), options, phase);
}

bool LocalTask::Wake() {
  int phase = 0;
  {
    const Lock lock(mutex_);
    if (stage_ != TaskState::kScheduled) return false;
    due_ = std::min(due_, clock().Now());
    if (!held_.pool) {
      Enter(TaskState::kQueued);
      return true;
    }
    phase = phase_;
  }
  OnDue(phase);
  return true;
}

void LocalTask::OnExpired(int phase) {
  {
    const Lock lock(mutex_);
    if (phase != phase_) return;
    expired_ = true;
  }
  Interrupt();
}

// A shutdown reaches a local task through `Stop`.
PendingAttempt::Started LocalTask::StartAttempt(const std::stop_token& /*shutdown*/,
                                                std::string_view worker) {
  AwaitWritten();
  std::optional<journal::AttemptStart> start;
  // It runs after the unlock.
  const absl::Cleanup record = [&] {
    if (start) backend_.journal()->RecordStart(*start);
  };
  Change change(*this);
  held_.pool->OnAttemptStarted(*this);
  const bool is_resumed = std::exchange(was_interrupted_, false);
  if (!is_resumed && cause_ == StopCause::kNone &&
      (waits_for_journal() || held_.route->handler->is_missing())) {
    attempt_ = std::make_shared<AttemptRunner>(
        id(),
        AttemptRunner::Subject{*held_.route, request_, output_, clock(), backend_.instance()});
    attempt_->Withhold();
    return {*attempt_, due_};
  }
  Enter(TaskState::kRunning);
  if (!is_resumed) {
    ++attempts_;
    last_start_ = std::make_unique<LastStart>(
        LastStart{clock().WallTime(), !worker.empty()                ? std::string(worker)
                                      : caller_runs_ && !last_start_ ? "caller"
                                                                     : Thread::CurrentName()});
  }
  Admit(change);
  output_.Restart();
  Spool* const spool = request_.streamed ? &backend_.spool().Of(request_.client()) : nullptr;
  attempt_ = std::make_shared<AttemptRunner>(
      id(), AttemptRunner::Subject{*held_.route, request_, output_, clock(), backend_.instance(),
                                   attempts_, spool});
  if (is_resumed)
    attempt_->Resume(absl::ToChronoNanoseconds(clock().WallTime() - last_start_->time));
  if (cause_ != StopCause::kNone) {
    attempt_->Stop(cause_);
  } else if (is_durable_ && worker.empty()) {  // A remote worker gets it only after a commit.
    start = {number(), absl::ToUnixNanos(create_time()), absl::ToUnixNanos(last_start_->time),
             output_.extent().attempt, attempts_};
  }
  return {*attempt_, due_, last_start_->time, is_durable_};
}

void LocalTask::OnDone() {
  running_pool().OnAttemptDone(*this);
  if (HoldIfQueued()) return;
  {
    Change change(*this);
    const bool is_left = cause_ == StopCause::kShutdown && OutlivesPool();
    AttemptOutcome outcome = attempt_->Conclude(is_left);
    if (cause_ != StopCause::kNone && !is_left) return EndAsStopped(change);
    if (outcome.fork) return BeginFork(*outcome.fork, change);
    was_interrupted_ = outcome.is_left();
    if (was_interrupted_) return Leave(change);
    Continue(std::move(outcome), change);
    if (is_left && !IsFinal(stage_)) return Leave(change);
    if (stage_ != TaskState::kQueued) return LeaveIfLate(change);
    if (request_.queue_timeout > Duration()) SetAlarm(request_.queue_timeout);
  }
  HoldIfQueued();
}

bool LocalTask::MayGoAhead(const Route& route) const {
  return !is_durable_ && !last_start_ && request_.queue_timeout == Duration() &&
         request_.payload.size() <= kLargestPayloadInPipe && route.tracer == nullptr &&
         route.config.breaker.failures == 0;
}

// If it has been stopped meanwhile, `OnQueued` takes it out of the queue again.
void LocalTask::PutBack() {
  LocalPool& pool = running_pool();
  pool.OnAttemptDone(*this);
  Task entry;
  int phase = 0;
  {
    Change change(*this);
    Continue(attempt_->Conclude(), change);
    entry = MakeEntry();
    phase = phase_;
  }
  AttemptEntry::In(entry).is_put_back = true;
  const Ticket ticket = pool.executor().ReturnFromSlot(entry);
  entry ? entry.Drop(absl::UnavailableError("")) : OnQueued(phase, ticket);
}

bool LocalTask::waits_for_journal() const {
  return is_durable_ && backend_.journal()->is_stalled();
}

// It waits outside the executor, so that tasks which can run still get threads.
bool LocalTask::HoldIfQueued() {
  Task entry;
  std::shared_ptr<Handler> handler;
  bool is_remote = false;
  {
    const Lock lock(mutex_);
    if (stage_ != TaskState::kQueued) return false;
    attempt_ = nullptr;
    on_hold_ = true;
    handler = held_.route->handler;
    is_remote = held_.route->config.is_remote();
    entry = MakeEntry();
    if (!std::exchange(reserved_, true))
      held_.reservation = held_.pool->executor().Reserve().value_or(Reservation());
  }
  SetAside(std::move(entry));
  const auto resume = [weak = weak_from_this()] {
    if (const std::shared_ptr<LocalTask> task = weak.lock()) task->SetHeld(false);
  };
  if (waits_for_journal()) {
    backend_.journal()->WhenNotStalled(resume);
    return true;
  }
  const bool is_missing = handler->is_missing();
  if (is_missing) {
    LogMissingFunction(id(), request_);
    output_.AppendLog("[waiting: the app no longer has this function]\n");
  }
  if (is_missing || is_remote) LeaveUnlessInTime(/*is_queue_late=*/true);
  handler->WhenNotMissing(resume);
  return true;
}

void LocalTask::Continue(AttemptOutcome outcome, Change& change) {
  if (IsFinal(outcome.state)) return End(outcome.state, std::move(outcome.failure), change);
  if (!outcome.counts) --attempts_;
  if (attempts_ == 0 && !output_.extent().history) last_start_ = nullptr;  // It has never run.
  charge_.Resize(request_.size() + size());  // It keeps its log while it waits.
  Enter(outcome.state);
  if (outcome.state == TaskState::kQueued) return;
  SetFailure(std::move(outcome.failure));
  SetAlarm(outcome.retry_delay);
}

void LocalTask::OnDropped(const absl::Status& reason) {
  Change change(*this);
  if (cause_ == StopCause::kNone && absl::IsUnavailable(reason)) {
    cause_ = StopCause::kShutdown;
    met_shutdown_ = admitted_;
  }
  if (cause_ != StopCause::kNone) {
    EndAsStopped(change);
  } else if (absl::IsDeadlineExceeded(reason)) {
    End(TaskState::kExpired, WaitedTooLong(request_.queue_timeout), change);
  } else if (absl::IsAborted(reason)) {
    End(TaskState::kDiscarded, Failure{FailureReason::kPoolFull, MessageOf(reason)}, change);
  } else if (admitted_) {
    End(TaskState::kFailed, StartFailed(reason).failure, change);
  } else {
    const bool has_reason = ReasonOf(reason) != Reason::kInvalidRequest;
    EndAsRefused(has_reason ? reason : WithReason(reason, Reason::kPoolFull), change);
  }
}

}  // namespace threadmill::service
