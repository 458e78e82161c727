// A job's states, its end, and those who watch it.
#include "service/tasks/job.h"

#include <utility>

#include "absl/time/clock.h"
#include "service/tasks/attempt.h"
#include "service/tasks/job_table.h"

namespace threadmill::service {

Job::Job(Request request, std::shared_ptr<const Layout> layout, std::shared_ptr<const Route> route,
         Budget::Charge charge, JobTable& table, TimerQueue& timers)
    : table_(table),
      timers_(timers),
      number_(table.NextNumber()),
      pool_name_(route->pool->name()),
      create_time_(absl::Now()),
      request_(std::move(request)),
      layout_(std::move(layout)),
      stay_{.route = std::move(route)},
      charge_(std::move(charge)) {}

Job::Change::Change(Job& job) : job_(job) { job.mutex_.lock(); }

// Watchers hear of the end before the pool does, so a pool that has terminated owes no answers.
Job::Change::~Change() {
  job_.mutex_.unlock();
  for (const auto& [id, watcher] : woken) watcher.wake();
  if (ended.seat) ended.route->pool->Leave(*ended.seat);
}

void Job::Enter(TaskState state) {
  if (state_ == TaskState::kScheduled) stay_.route->pool->CountScheduled(-1);
  if (state == TaskState::kScheduled) stay_.route->pool->CountScheduled(+1);
  state_ = state;
  ++phase_;
  if (alarm_) timers_.Cancel(*std::exchange(alarm_, std::nullopt));
  overdue_ = false;
  waiting_ticket_ = queue_ticket_ = {};
  interrupt_ =
      state == TaskState::kRunning ? std::stop_source() : std::stop_source(std::nostopstate);
}

void Job::Admit(Change& change) {
  if (admitted_.exchange(true) || caller_runs_) return;
  for (auto next = watchers_.begin(); next != watchers_.end();) {
    const auto entry = next++;
    if (entry->second.until == Until::kAdmitted) change.woken.insert(watchers_.extract(entry));
  }
}

void Job::SetFailure(std::optional<Failure> failure) {
  failure_ = failure ? std::make_unique<Failure>(*std::move(failure)) : nullptr;
}

// The one place where a task ends. All is counted before anyone can see the result.
void Job::End(TaskState state, std::optional<Failure> failure, Change& change) {
  if (state != TaskState::kSucceeded) std::string().swap(output_);
  if (state != TaskState::kReturned) {
    std::string().swap(request_.payload);
    request_.params.clear();
  }
  charge_ = {};
  ++stay_.route->counters->ended(state);
  SetFailure(std::move(failure));
  end_time_ = absl::Now();
  table_.Retire(*this, state);
  Enter(state);
  admitted_ = state != TaskState::kRefused;
  change.woken.merge(watchers_);
  change.ended = std::exchange(stay_, {});
}

void Job::EndAsStopped(Change& change) {
  if (cause_ != Cause::kShutdown) {
    End(TaskState::kCancelled,
        cause_ == Cause::kCancelled ? Cancelled() : Cancelled("its caller went away"), change);
    return;
  }
  std::string why = IsShutDown(pool_name_);
  if (!admitted_) {
    EndAsRefused(Reason::kPoolShutDown, std::move(why), change);
    return;
  }
  End(attempts_ == 0 ? TaskState::kReturned : TaskState::kCancelled,
      Failure{.reason = "SHUTDOWN", .message = std::move(why)}, change);
}

void Job::EndAsRefused(Reason reason, std::string message, Change& change) {
  refusal_reason_ = reason;
  End(TaskState::kRefused, Failure{.message = std::move(message)}, change);
}

bool Job::Stop(Cause cause) {
  {
    Change change(*this);
    if (IsFinal(state_) || cause_) return false;
    cause_ = cause;
    if (state_ == TaskState::kScheduled) EndAsStopped(change);
  }
  Enforce();
  return true;
}

std::optional<Job::WatchId> Job::Watch(Until until, std::function<void()> wake) {
  if (until == Until::kKnown) return {};
  const Lock lock(mutex_);
  if (IsFinal(state_) || (until == Until::kAdmitted && admitted_ && !caller_runs_)) return {};
  forsaken_ = false;
  watchers_.emplace(++last_watch_, Watcher{until, std::move(wake)});
  return last_watch_;
}

void Job::Unwatch(WatchId id) {
  const Lock lock(mutex_);
  watchers_.erase(id);
}

void Job::Abandon(WatchId id) {
  {
    const Lock lock(mutex_);
    watchers_.erase(id);
    forsaken_ = watchers_.empty();
  }
  if (!GiveUpWaiting() && request_.wait && request_.request_id.empty()) Stop(Cause::kCallerLeft);
}

std::string Job::id() const { return table_.IdOf(number_); }

Job::Progress Job::progress() const {
  const Lock lock(mutex_);
  return {.state = state_,
          .failure = failure_ ? std::optional(*failure_) : std::nullopt,
          .start_time = start_time_,
          .end_time = end_time_,
          .attempt_count = attempts_,
          .thread_name = thread_name_};
}

absl::Status Job::refusal() const {
  if (state_ != TaskState::kRefused) return absl::OkStatus();
  const Lock lock(mutex_);
  return Refusal(refusal_reason_, failure_->message);
}

std::shared_ptr<const Route> Job::route() const {
  const Lock lock(mutex_);
  return stay_.route;
}

}  // namespace threadmill::service
