// A stored task: what it tells the journal, and how it passes from one process to the next.
#include <algorithm>
#include <iterator>
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/backends/local/local_task.h"
#include "service/execution/task_log.h"

namespace threadmill::service {
namespace {

// About what a row takes beside the bytes of its task.
constexpr std::int64_t kRowOverhead = 256;

}  // namespace

LocalTask::LocalTask(journal::TaskRow& row, std::shared_ptr<SpoolFile> output,
                     LocalBackend& backend)
    : Subject(row.summary.number, std::move(row.request), &backend.Intern(row.summary.pool),
              row.summary.create_time),
      backend_(backend),
      admitted_(true),
      storage_(Storage::kWritten),
      started_(true) {
  Snapshot& stored = row.status.snapshot;
  is_durable_ = true;
  was_rerun = row.summary.was_rerun;
  has_children_ = stored.output.children.has_value();
  is_waiting_parent_ = stored.state == TaskState::kRunning && has_children_;
  was_interrupted_ = stored.state == TaskState::kRunning && !has_children_;
  if (!row.plan.empty()) output_.SetPlan(std::make_shared<std::string>(std::move(row.plan)));
  state_ = stage_ = was_interrupted_ ? TaskState::kQueued : stored.state;
  has_request_ = stage_ != TaskState::kSucceeded;
  owes_follow_up_ = row.status.owes_follow_up;
  if (row.status.is_cancelling) cause_ = StopCause::kCancelled;
  attempts_ = stored.attempt_count;
  if (stored.start_time)
    last_start_ = std::make_unique<LastStart>(LastStart{*stored.start_time, stored.thread_name});
  end_time_ = stored.end_time;
  if (stored.failure) failure_ = std::make_unique<Failure>(*std::move(stored.failure));
  was_scheduled_ = stored.due_time.has_value();
  // A task that was queued again after an interruption has waited only since then.
  absl::Time due_time = stored.due_time.value_or(create_time());
  if (stored.state == TaskState::kQueued && stored.output.history)
    due_time = std::max(due_time, stored.output.history->back().end_time);
  due_ = clock().Now() + absl::ToChronoNanoseconds(due_time - clock().WallTime());
  if (!IsFinal(stage_))
    charge_ =
        backend.budget().Hold(request_.size() + std::ssize(row.status.log), request_.client());
  if (stored.output.attempt == 0) return;
  output_.Restore({std::move(row.status.log), stored.output.log_end}, stored.output.history);
  output_.RestoreOutput(stored.output, std::move(row.output), std::move(output));
}

bool LocalTask::Attach(const std::shared_ptr<LocalPool>& pool, std::shared_ptr<const Route> route,
                       Reservation reservation, std::unique_ptr<FollowUpTicket> follow_up) {
  TaskOptions options = {.priority = request_.priority};
  Task entry;
  int phase = 0;
  std::optional<std::string> holder;
  {
    Change change(*this);
    if (IsFinal(stage_) && !owes_follow_up_) return false;
    held_ = {pool, std::move(route), std::move(reservation), std::move(follow_up)};
    reserved_ = true;
    if (IsFinal(stage_)) {
      change.owes_follow_up = held_.follow_up && held_.route->config.on_end.states.contains(stage_);
      if (change.owes_follow_up) held_.follow_up->params = request_.params;
      if (!change.owes_follow_up) Settle();
      change.ended = std::exchange(held_, {});
      return true;
    }
    pool_name_ = &pool->lasting_name();
    if (stage_ == TaskState::kScheduled) pool->CountScheduled(+1);
    if (is_waiting_parent_) {
      pool->CountWaitingParents(+1);
      return true;
    }
    if (was_interrupted_ && cause_ == StopCause::kNone && pool->remote() != nullptr &&
        last_start_) {
      holder = last_start_->thread_name;
      state_ = stage_ = TaskState::kRunning;
    } else if (!Resume(change)) {
      return true;
    }
    entry = MakeEntry();
    options.reservation = &held_.reservation;
    phase = phase_;
  }
  if (holder) {
    pool->ResumeAttempt(*this, std::move(entry), *holder);
  } else {
    WaitForRoom(*pool, std::move(entry), options, phase);
  }
  return true;
}

bool LocalTask::Resume(Change& change) {
  if (cause_ != StopCause::kNone) {
    EndAsStopped(change);
    return false;
  }
  const bool was_interrupted = std::exchange(was_interrupted_, false);
  if (was_interrupted) {
    Continue(ConcludeInterrupted(), change);
    if (stage_ != TaskState::kQueued) return false;
  }
  const Duration waited = was_interrupted ? Duration() : Duration(clock().Now() - due_);
  if (stage_ == TaskState::kScheduled) {
    if (waited < Duration()) {
      SetAlarm(-waited);
      return false;
    }
    Enter(TaskState::kQueued);
  }
  if (request_.queue_timeout == Duration()) return true;
  if (waited >= request_.queue_timeout) {
    End(TaskState::kExpired, WaitedTooLong(request_.queue_timeout), change);
    return false;
  }
  SetAlarm(request_.queue_timeout - waited);
  return true;
}

AttemptOutcome LocalTask::ConcludeInterrupted() {
  const HandlerConfig& handler = held_.route->config;
  const AttemptHistory history = output_.extent().history;
  AttemptOutcome outcome = AfterInterruption(MayRedeliver(handler, history), handler.retry,
                                             attempts_, "the server stopped during the attempt");
  output_.AddToHistory({std::max(attempts_, history ? history->back().number + 1 : 1),
                        last_start_ ? last_start_->time : create_time(), clock().WallTime(),
                        backend_.journal()->last_instance(), outcome.failure});
  ++held_.route->counters->failed_attempts(FailureReason::kInterrupted);
  if (!IsFinal(outcome.state)) LogRetry(id(), request_, *outcome.failure, outcome.retry_delay);
  return outcome;
}

void LocalTask::WhenStored(std::function<void()> then) {
  Change change(*this);
  if (is_in_journal_ && !on_stored_) on_stored_ = std::make_unique<std::vector<Watcher>>();
  (is_in_journal_ ? *on_stored_ : change.woken).push_back({0, Until::kKnown, std::move(then)});
}

bool LocalTask::OutlivesPool() const {
  return is_durable_ && storage_ != Storage::kRefused && backend_.is_exiting();
}

void LocalTask::Leave(Change& change) {
  if (!admitted_ && !was_scheduled_ && request_.delay > Duration()) {
    Enter(TaskState::kScheduled);
    SetAlarm(request_.delay);
  }
  Admit(change);
  if (stage_ == TaskState::kScheduled) held_.pool->CountScheduled(-1);
  EndPhase();
  if (is_waiting_parent_) held_.pool->CountWaitingParents(-1);
  if (!is_waiting_parent_ || cause_ == StopCause::kShutdown) cause_ = StopCause::kNone;
  change.ended = std::exchange(held_, {.route = held_.route});
}

void LocalTask::StoreForLater() {
  Held never_entered;  // Destroyed after the unlock.
  Change change(*this);
  started_ = true;
  Leave(change);
  never_entered = std::exchange(change.ended, {});
}

void LocalTask::LeaveIfLate(Change& change) {
  if (stage_ != TaskState::kScheduled || !OutlivesPool()) return;
  if (due_ > backend_.exit_deadline() || held_.pool->remote() != nullptr) Leave(change);
}

void LocalTask::LeaveUnlessInTime(bool is_queue_late) {
  {
    Change change(*this);
    if (!held_.pool || !OutlivesPool()) return;
    if (is_waiting_parent_) return Leave(change);
    if (cause_ != StopCause::kNone) return;
    const bool lacks_function = set_aside_ && held_.route->handler->is_missing();
    if (stage_ != TaskState::kQueued || !(is_queue_late || lacks_function))
      return LeaveIfLate(change);
    cause_ = StopCause::kShutdown;
  }
  Interrupt();
}

void LocalTask::ReleaseWaiters() {
  Change change(*this);
  const auto awaits_end = [](const Watcher& watcher) { return watcher.until == Until::kEnded; };
  if (std::ranges::none_of(watchers_, awaits_end)) return;
  has_released_waiters_ = true;
  change.woken.swap(watchers_);
}

void LocalTask::Save() {
  if (!is_durable_ || storage_ == Storage::kRefused || !admitted_) return;
  is_changed_ = true;
  const bool is_awaited =
      is_plan_unwritten_ || (IsFinal(stage_) && (owes_follow_up_ || !watchers_.empty()));
  if (!std::exchange(is_in_journal_, true)) {
    using enum journal::Journal::Haste;
    backend_.journal()->Add(shared_from_this(), is_awaited || !is_written() ? kAwaited : kLater);
  } else if (is_awaited) {
    backend_.journal()->Hurry();
  }
}

void LocalTask::AwaitWritten() {
  if (storage_ != Storage::kUnwritten) return;
  {
    Change change(*this);
    Admit(change);
  }
  backend_.journal()->Await([this] { return storage_ != Storage::kUnwritten; });
}

journal::TaskChange LocalTask::TakeChange() {
  const Lock lock(mutex_);
  is_changed_ = false;
  journal::TaskChange change = {!is_written(), {.snapshot = TakeSnapshot()}};
  journal::TaskStatus& status = change.status;
  if (was_interrupted_ && !IsFinal(stage_)) status.snapshot.state = TaskState::kRunning;
  if (was_scheduled_) status.snapshot.due_time = WallTimeOf(due_);
  if (status.snapshot.output.log_end > 0) {
    LogTail log = output_.ReadLog();
    status.log = std::move(log.bytes);
    status.snapshot.output.log_end = log.end;
  }
  status.is_cancelling = !IsFinal(stage_) && cause_ >= StopCause::kCancelled;
  status.owes_follow_up = owes_follow_up_;
  if (IsFinal(stage_)) status.size = StoredSize();
  if (std::exchange(is_plan_unwritten_, false)) {
    change.plan = output_.plan();
    if (!change.plan) change.plan = std::make_shared<std::string>();
  }
  return change;
}

std::int64_t LocalTask::StoredSize() const {
  const std::int64_t size = kRowOverhead + request_.size() + output_.footprint() + size_on_disk();
  if (stage_ == TaskState::kSucceeded) return size - std::ssize(request_.payload);
  return size + (request_.payload_file ? request_.payload_file->file->size() : 0);
}

void LocalTask::OnWritten(const journal::TaskChange& written) {
  Change change(*this);
  is_in_journal_ = false;
  if (written.is_new) {
    // So a queued task holds no descriptor, and its payload is on disk only once.
    if (const std::shared_ptr<const PayloadFile> upload = request_.payload_file)
      request_.payload_file =
          backend_.journal()->reader()->Upload(number(), upload->file->size(), request_.client());
    storage_ = Storage::kWritten;
    WakeSubmitters(change);
  }
  const bool has_ended = IsFinal(written.status.snapshot.state);
  if (on_stored_ && (has_ended || !is_changed_))
    std::ranges::move(*std::exchange(on_stored_, nullptr), std::back_inserter(change.woken));
  if (has_ended) return Publish(change);
  if (written.plan) AnnounceFork(change);
  if (is_changed_) Save();
}

void LocalTask::OnNotWritten(const absl::Status& refusal) {
  {
    Change change(*this);
    if (is_written()) {
      // A pool that has been stopped cannot wait for the disk.
      if ((IsFinal(stage_) || is_waiting_parent_) && held_.pool &&
          held_.pool->run_state() >= RunState::kStop)
        Leave(change);
      return;
    }
    if (is_waiting_parent_) return FailUnstoredFork(refusal, change);
    SetFailure(Failure{.message = MessageOf(refusal), .retryable = !IsUnsafeToRepeat(refusal)});
    refusal_reason_ = ReasonOf(refusal);
    cause_ = StopCause::kCancelled;
    storage_ = Storage::kRefused;
    if (IsFinal(stage_) || stage_ == TaskState::kScheduled || !held_.pool)
      return EndAsStopped(change);
  }
  Interrupt();
}

void LocalTask::SaveIfAheadOf(const OutputExtent& written) {
  const Lock lock(mutex_);
  if (stage_ != TaskState::kRunning) return;
  const OutputExtent now = output_.extent();
  if (now.log_end != written.log_end || now.progress != written.progress) Save();
}

void LocalTask::OnFollowedUp() {
  const Lock lock(mutex_);
  Settle();
}

void LocalTask::Settle() {
  if (!std::exchange(owes_follow_up_, false) || !is_written()) return;
  backend_.journal()->Add(journal::Journal::Note::kFollowedUp, number());
  if (stage_ != TaskState::kReturned) RetireStored();
}

void LocalTask::RetireStored() {
  const bool has_files = stage_ == TaskState::kSucceeded
                             ? journal::OutputFileSize(stage_, output_.size()) > 0
                             : journal::PayloadFileSize(request_) > 0;
  backend_.tasks().RetireStored(*this, stage_, *end_time_, StoredSize(), has_files);
}

}  // namespace threadmill::service
