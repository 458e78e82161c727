// A task's states, its end, and those who watch it.
#include "service/backends/local/local_task.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/execution/task_log.h"

namespace threadmill::service {

LocalTask::LocalTask(Request&& request, std::shared_ptr<LocalPool> pool,
                     std::shared_ptr<const Route> route, Budget::Charge charge,
                     std::unique_ptr<FollowUpTicket> follow_up, LocalBackend& backend)
    : Subject(backend.tasks().NextNumber(), std::move(request), &pool->lasting_name(),
              backend.clock().WallTime()),
      backend_(backend),
      held_{.pool = std::move(pool), .route = std::move(route), .follow_up = std::move(follow_up)},
      charge_(std::move(charge)),
      due_(clock().Now()) {
  is_durable_ = held_.pool->Stores(request_, *held_.route);
  if (is_durable_) storage_ = Storage::kUnwritten;
}

ServiceClock& LocalTask::clock() const { return backend_.clock(); }

absl::Time LocalTask::WallTimeOf(Deadline time) const {
  return clock().WallTime() + absl::FromChrono(time - clock().Now());
}

LocalTask::Change::Change(LocalTask& task) : task_(task) { task.mutex_.lock(); }

// Watchers hear of the end before the pool does, so a pool that has terminated owes no answers.
LocalTask::Change::~Change() {
  task_.mutex_.unlock();
  for (const Watcher& watcher : woken) watcher.wake();
  if (has_forked) task_.backend_.fork_store().OnForked(task_.shared_from_this());
  if (stops_fork) task_.backend_.fork_store().OnStopped(task_);
  if (tells_parent) task_.backend_.fork_store().OnChildChanged(task_.AsChild());
  if (owes_follow_up) {
    task_.backend_.job_store().Owe(task_.shared_from_this(), std::move(ended.pool),
                                   std::move(ended.route), std::move(ended.follow_up),
                                   std::move(ended.reservation));
    task_.backend_.jobs().Wake();
  } else if (ended.pool) {
    ended.pool->OnEnded(task_.pool_entry);
  }
}

void LocalTask::Enter(TaskState state) {
  if (stage_ == TaskState::kScheduled && held_.pool) held_.pool->CountScheduled(-1);
  if (state == TaskState::kScheduled) held_.pool->CountScheduled(+1);
  stage_ = state;
  EndPhase();
  if (IsFinal(state)) return;
  state_ = state;
  output_.Notify();
  Save();
}

void LocalTask::EndPhase() {
  ++phase_;
  clock().Cancel(std::exchange(alarm_, {}));
  expired_ = false;
  waiting_ticket_ = queue_ticket_ = {};
  attempt_ = nullptr;
}

void LocalTask::Admit(Change& change) {
  const bool was_admitted = admitted_.exchange(true);
  if (storage_ == Storage::kUnwritten && !is_in_journal_) Save();
  if (!was_admitted && !is_durable_) WakeSubmitters(change);
}

void LocalTask::WakeSubmitters(Change& change) {
  if (caller_runs_) return;
  const auto awaits_this = [](const Watcher& watcher) { return watcher.until == Until::kAdmitted; };
  std::ranges::copy_if(watchers_, std::back_inserter(change.woken), awaits_this);
  std::erase_if(watchers_, awaits_this);
  if (watchers_.empty()) watchers_ = std::vector<Watcher>();  // It may now be queued for long.
}

void LocalTask::SetFailure(std::optional<Failure> failure) {
  failure_ = failure ? std::make_unique<Failure>(*std::move(failure)) : nullptr;
}

// The one place where a task ends.
void LocalTask::End(TaskState state, std::optional<Failure> failure, Change& change) {
  if (storage_ == Storage::kRefused) {
    state = TaskState::kRefused;
  } else {
    SetFailure(std::move(failure));
  }
  if (state != TaskState::kSucceeded) output_.Discard();
  if (request_.lineage().has_parent() && backend_.tasks().IsFullOfPinned(is_durable_))
    output_.DropLog();
  end_time_ = clock().WallTime();
  owes_follow_up_ =
      held_.route && held_.route->follow_up && held_.route->config.on_end.states.contains(state);
  Enter(state);
  if (!is_durable_ || state == TaskState::kRefused) return Publish(change);
  // Its result stays in memory for as long as the disk is slow or full.
  if (const std::int64_t bytes = size(); bytes > kSmallResult)
    charge_.Resize(request_.size() + bytes);
  admitted_ = true;
  Save();
}

// All is counted before anyone can see the result.
void LocalTask::Publish(Change& change) {
  const TaskState state = stage_;
  if (held_.follow_up) held_.follow_up->params = request_.params;
  has_request_ =
      state == TaskState::kReturned ||
      (state != TaskState::kSucceeded && state != TaskState::kRefused &&
       (is_written() || backend_.tasks().MayRetain(request_.size() + size(), request_.client())));
  if (!has_request_) {
    std::string().swap(request_.payload);
    request_.params.clear();
    request_.payload_file = nullptr;
  }
  charge_ = {};
  if (held_.route) held_.route->counters->CountEnd(request_.client(), state);
  if (failure_ && state != TaskState::kRefused) LogUnsuccessful(id(), request_, state, *failure_);
  if (has_children_) {
    backend_.tasks().UnpinChildren(number(), request_.client());
    if (!has_request_) output_.SetPlan(nullptr);
  }
  if (!is_written() || state == TaskState::kReturned) {
    backend_.tasks().Retire(*this, state, *end_time_);
  } else if (!owes_follow_up_) {
    RetireStored();
  }
  state_ = state;
  output_.Notify();
  admitted_ = state != TaskState::kRefused;
  change.tells_parent = request_.lineage().has_parent();
  change.owes_follow_up = owes_follow_up_ && held_.pool;
  if (change.woken.empty()) change.woken.swap(watchers_);
  std::ranges::move(std::exchange(watchers_, {}), std::back_inserter(change.woken));
  change.ended = std::exchange(held_, {});
}

Failure LocalTask::FailureOfStop() const {
  if (cause_ == StopCause::kShutdown)
    return {FailureReason::kShutdown, MessageOf(PoolShutDown(pool_name()))};
  return cause_ == StopCause::kCallerLeft ? Cancelled("its caller went away") : Cancelled();
}

void LocalTask::EndAsStopped(Change& change) {
  if (cause_ != StopCause::kShutdown) return End(TaskState::kCancelled, FailureOfStop(), change);
  if (OutlivesPool() && (admitted_ || !request_.wait)) return Leave(change);
  if (!admitted_) return EndAsRefused(PoolShutDown(pool_name()), change);
  // A payload that is on disk cannot be handed back.
  End(!last_start_ && !request_.payload_file ? TaskState::kReturned : TaskState::kCancelled,
      FailureOfStop(), change);
}

void LocalTask::EndAsRefused(const absl::Status& refusal, Change& change) {
  refusal_reason_ = ReasonOf(refusal);
  held_.pool->CountReason(refusal_reason_);
  End(TaskState::kRefused, Failure{.message = MessageOf(refusal)}, change);
}

bool LocalTask::Stop(StopCause cause) {
  {
    Change change(*this);
    if (is_waiting_parent_) return StopFork(cause, change);
    if (cause == StopCause::kShutdown && std::exchange(met_shutdown_, false)) return true;
    if (IsFinal(stage_) ||
        (held_.pool ? cause_ != StopCause::kNone : cause == StopCause::kShutdown))
      return false;
    cause_ = cause;
    if (stage_ == TaskState::kScheduled || !held_.pool) {
      EndAsStopped(change);
    } else if (stage_ == TaskState::kRunning && cause != StopCause::kShutdown) {
      Save();  // So that a crash does not undo the cancel.
    }
  }
  Interrupt();
  return true;
}

std::optional<LocalTask::WatchId> LocalTask::Watch(Until until, std::function<void()> wake) {
  if (until == Until::kKnown) return {};
  const Lock lock(mutex_);
  if (IsFinal(state_) || (until == Until::kAdmitted && admitted() && !caller_runs_)) return {};
  if (until == Until::kEnded && is_durable_ && backend_.has_finished_exit()) {
    has_released_waiters_ = true;
    return {};
  }
  if (IsFinal(stage_)) backend_.journal()->Hurry();
  callers_left_ = false;
  watchers_.push_back({++last_watch_, until, std::move(wake)});
  return last_watch_;
}

void LocalTask::Unwatch(WatchId id, Leaver leaver) {
  bool cancels = false;
  {
    const Lock lock(mutex_);
    std::erase_if(watchers_, [id](const Watcher& watcher) { return watcher.id == id; });
    if (leaver == Leaver::kObserver) return;
    callers_left_ = watchers_.empty();
    cancels = held_.pool && request_.wait && request_.request_id.empty() &&
              (request_.cancel_on_leave || !held_.pool->is_durable());
  }
  if (!DropIfCallersLeft() && cancels) Stop(StopCause::kCallerLeft);
  SetHeld(false);
}

absl::StatusOr<std::optional<Request>> LocalTask::CopyRequest() const {
  const Lock lock(mutex_);
  if (!has_request_) return std::nullopt;
  Request request = request_;
  if (const auto plan = output_.plan(); plan && IsFinal(stage_)) request.SetPlan(*plan);
  return request;
}

std::string LocalTask::id() const { return backend_.tasks().IdOf(number()); }

LocalTask::Snapshot LocalTask::TakeSnapshot() const {
  return {.state = stage_,
          .failure = failure_ ? std::optional(*failure_) : std::nullopt,
          .start_time = last_start_ ? std::optional(last_start_->time) : std::nullopt,
          .end_time = end_time_,
          .attempt_count = attempts_,
          .thread_name = last_start_ ? last_start_->thread_name : "",
          .output = output_.extent()};
}

LocalTask::Snapshot LocalTask::snapshot() const {
  const Lock lock(mutex_);
  Snapshot now = TakeSnapshot();
  now.was_rerun = was_rerun;
  if (now.state != state_) {
    now.state = state_;
    now.failure.reset();
    now.end_time.reset();
  }
  if (now.state == TaskState::kScheduled) now.due_time = WallTimeOf(due_);
  return now;
}

absl::Status LocalTask::refusal() const {
  if (has_released_waiters_ && !IsFinal(state_)) {
    const absl::Status left =
        WithTaskId(Refuse(Reason::kPoolShutDown, "the server is exiting; task ", id(),
                          " stays stored, and goes on after the restart"),
                   id());
    return request_.request_id.empty() ? UnsafeToRepeat(left) : left;
  }
  if (state_ != TaskState::kRefused) return absl::OkStatus();
  const Lock lock(mutex_);
  const absl::Status refusal = Refusal(refusal_reason_, failure_->message);
  return failure_->retryable ? refusal : UnsafeToRepeat(refusal);
}

}  // namespace threadmill::service
