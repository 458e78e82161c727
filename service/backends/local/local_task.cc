// A task's states, its end, and those who watch it.
#include "service/backends/local/local_task.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/execution/task_log.h"

namespace threadmill::service {

LocalTask::LocalTask(Request request, std::shared_ptr<LocalPool> pool,
                     std::shared_ptr<const Route> route, Budget::Charge charge,
                     std::unique_ptr<FollowUpTicket> follow_up, LocalBackend& backend)
    : TaskHandle(std::move(request), &pool->lasting_name(), backend.clock().WallTime()),
      backend_(backend),
      number_(backend.tasks().NextNumber()),
      held_{.pool = std::move(pool), .route = std::move(route), .follow_up = std::move(follow_up)},
      charge_(std::move(charge)),
      due_(clock().Now()) {}

ServiceClock& LocalTask::clock() const { return backend_.clock(); }

LocalTask::Change::Change(LocalTask& task) : task_(task) { task.mutex_.lock(); }

// Watchers hear of the end before the pool does, so a pool that has terminated owes no answers.
LocalTask::Change::~Change() {
  task_.mutex_.unlock();
  for (const Watcher& watcher : woken) watcher.wake();
  if (ended.follow_up && ended.route->config.on_end.states.contains(task_.state())) {
    task_.backend_.job_store().Owe(task_.shared_from_this(), std::move(ended.pool),
                                   std::move(ended.route), std::move(ended.follow_up),
                                   std::move(ended.reservation));
    task_.backend_.jobs().Wake();
  } else if (ended.pool) {
    ended.pool->OnEnded(task_.pool_entry);
  }
}

void LocalTask::Enter(TaskState state) {
  if (state_ == TaskState::kScheduled) held_.pool->CountScheduled(-1);
  if (state == TaskState::kScheduled) held_.pool->CountScheduled(+1);
  state_ = state;
  ++phase_;
  clock().Cancel(std::exchange(alarm_, {}));
  expired_ = false;
  waiting_ticket_ = queue_ticket_ = {};
  attempt_ = nullptr;
  output_.Notify();
}

void LocalTask::Admit(Change& change) {
  if (admitted_.exchange(true) || caller_runs_) return;
  const auto awaits_this = [](const Watcher& watcher) { return watcher.until == Until::kAdmitted; };
  std::ranges::copy_if(watchers_, std::back_inserter(change.woken), awaits_this);
  std::erase_if(watchers_, awaits_this);
  if (watchers_.empty()) watchers_ = std::vector<Watcher>();  // It may now be queued for long.
}

void LocalTask::SetFailure(std::optional<Failure> failure) {
  failure_ = failure ? std::make_unique<Failure>(*std::move(failure)) : nullptr;
}

// The one place where a task ends. All is counted before anyone can see the result.
void LocalTask::End(TaskState state, std::optional<Failure> failure, Change& change) {
  if (state != TaskState::kSucceeded) output_.Discard();
  if (held_.follow_up) held_.follow_up->params = request_.params;
  has_request_ = state == TaskState::kReturned ||
                 (state != TaskState::kSucceeded && state != TaskState::kRefused &&
                  !request_.payload_file && backend_.tasks().MayRetain(request_.size() + size()));
  if (!has_request_) {
    std::string().swap(request_.payload);
    request_.params.clear();
    request_.payload_file = nullptr;
  }
  charge_ = {};
  ++held_.route->counters->ended(state);
  if (failure && state != TaskState::kRefused) LogUnsuccessful(id(), request_, state, *failure);
  SetFailure(std::move(failure));
  end_time_ = clock().WallTime();
  backend_.tasks().Retire(*this, state, *end_time_);
  Enter(state);
  admitted_ = state != TaskState::kRefused;
  if (change.woken.empty()) change.woken.swap(watchers_);
  std::ranges::move(std::exchange(watchers_, {}), std::back_inserter(change.woken));
  change.ended = std::exchange(held_, {});
}

void LocalTask::EndAsStopped(Change& change) {
  if (cause_ != StopCause::kShutdown) {
    End(TaskState::kCancelled,
        cause_ == StopCause::kCancelled ? Cancelled() : Cancelled("its caller went away"), change);
    return;
  }
  const absl::Status shut_down = PoolShutDown(pool_name());
  if (!admitted_) return EndAsRefused(shut_down, change);
  // A payload that is on disk cannot be handed back.
  End(!last_start_ && !request_.payload_file ? TaskState::kReturned : TaskState::kCancelled,
      Failure{FailureReason::kShutdown, MessageOf(shut_down)}, change);
}

void LocalTask::EndAsRefused(const absl::Status& refusal, Change& change) {
  refusal_reason_ = ReasonOf(refusal);
  held_.pool->CountReason(refusal_reason_);
  End(TaskState::kRefused, Failure{.message = MessageOf(refusal)}, change);
}

bool LocalTask::Stop(StopCause cause) {
  {
    Change change(*this);
    if (cause == StopCause::kShutdown && std::exchange(met_shutdown_, false)) return true;
    if (IsFinal(state_) || cause_ != StopCause::kNone) return false;
    cause_ = cause;
    if (state_ == TaskState::kScheduled) EndAsStopped(change);
  }
  Interrupt();
  return true;
}

std::optional<LocalTask::WatchId> LocalTask::Watch(Until until, std::function<void()> wake) {
  if (until == Until::kKnown) return {};
  const Lock lock(mutex_);
  if (IsFinal(state_) || (until == Until::kAdmitted && admitted_ && !caller_runs_)) return {};
  callers_left_ = false;
  watchers_.push_back({++last_watch_, until, std::move(wake)});
  return last_watch_;
}

void LocalTask::Unwatch(WatchId id, Leaver leaver) {
  {
    const Lock lock(mutex_);
    std::erase_if(watchers_, [id](const Watcher& watcher) { return watcher.id == id; });
    if (leaver == Leaver::kObserver) return;
    callers_left_ = watchers_.empty();
  }
  if (!DropIfCallersLeft() && request_.wait && request_.request_id.empty())
    Stop(StopCause::kCallerLeft);
  SetHeld(false);
}

std::optional<Request> LocalTask::CopyRequest() const {
  const Lock lock(mutex_);
  return has_request_ ? std::optional(request_) : std::nullopt;
}

std::string LocalTask::id() const { return backend_.tasks().IdOf(number_); }

LocalTask::Snapshot LocalTask::snapshot() const {
  const Lock lock(mutex_);
  return {
      .state = state_,
      .failure = failure_ ? std::optional(*failure_) : std::nullopt,
      .start_time = last_start_ ? std::optional(last_start_->time) : std::nullopt,
      .end_time = end_time_,
      .due_time = state_ == TaskState::kScheduled
                      ? std::optional(clock().WallTime() + absl::FromChrono(due_ - clock().Now()))
                      : std::nullopt,
      .attempt_count = attempts_,
      .thread_name = last_start_ ? last_start_->thread_name : "",
      .output = output_.extent()};
}

absl::Status LocalTask::refusal() const {
  if (state_ != TaskState::kRefused) return absl::OkStatus();
  const Lock lock(mutex_);
  return Refusal(refusal_reason_, failure_->message);
}

}  // namespace threadmill::service
