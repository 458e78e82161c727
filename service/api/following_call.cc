#include "service/api/following_call.h"

#include <utility>

namespace threadmill::service {

namespace {

constexpr std::int64_t kLargestChunk = kMiB;

}  // namespace

absl::Status FollowingCall::CheckMayGoOn() {
  RETURN_IF_ERROR(CheckAccess());
  return api().closing && !is_following() ? Exiting() : absl::OkStatus();
}

void FollowingCall::Follow(TaskRef task, TaskHandle::Until first, Position from) {
  task_ = std::move(task);
  position_ = from;
  log_end_ = from.log_offset;
  is_submitter_ = first == TaskHandle::Until::kAdmitted;
  if (is_submitter_ && delivery_ == Delivery::kResult) first = TaskHandle::Until::kEnded;
  watch_ = task_->Watch(first, [signals = signals_, wake = Waker()] {
    signals->reached = true;
    wake();
  });
  if (!watch_) signals_->reached = true;
  if (is_submitter_) loop().Defer([submitted = task_] { submitted->Start(); });
  Resume();
}

void FollowingCall::OnReached() {
  watch_.reset();
  if (delivery_ != Delivery::kLive) return;
  watch_ = task_->Watch(TaskHandle::Until::kEnded, Waker());
  listener_ = std::make_shared<std::function<void()>>([signals = signals_, wake = Waker()] {
    if (!signals->changed.exchange(true)) wake();
  });
  task_->Follow(listener_);
}

void FollowingCall::OnOver(bool /*aborted*/) {
  listener_ = nullptr;
  using enum TaskHandle::Leaver;
  if (watch_) task_->Unwatch(*watch_, is_submitter_ ? kSubmitter : kObserver);
}

void FollowingCall::OnSent(bool ok) {
  sending_ = {};
  writing_ = !ok;  // After a failure, `Abort` is all that is left.
  Resume();
}

void FollowingCall::Resume() {
  if (over() || !is_following()) return;
  absl::Status status = CheckMayGoOn();
  if (status.ok() && !signals_->reached) return;
  if (status.ok()) status = task_->refusal();
  if (status.ok() && !std::exchange(has_begun_, true)) {
    if (!is_submitter_) status = scope().CheckRoomForCopy(*task_);
    OnReached();
  }
  if (status.ok()) status = CollectEvents();
  if (writing_) return;
  if (!status.ok() || (has_all_ && unsent_.empty())) return Finish(status);
  if (unsent_.empty()) return;
  writing_ = true;
  sending_ = std::move(unsent_.front().charge);
  SendEvent(std::move(unsent_.front().event));
  unsent_.pop_front();
  if (reading_.is_busy() || !unsent_.empty() || !is_on_disk_) return;
  Waker()();  // The next chunk is read while this one is on its way.
}

// Each round has one event of each kind at most, so that a flood of one does not starve the others.
absl::Status FollowingCall::CollectEvents() {
  if (std::optional<absl::StatusOr<std::string>> read = reading_.Take()) {
    RETURN_IF_ERROR(read->status());
    AddChunk(**std::move(read));
  }
  if (!unsent_.empty() || reading_.is_busy() || has_all_) return absl::OkStatus();
  signals_->changed = false;
  const TaskHandle::Snapshot now = task_->snapshot();
  // A result that this call keeps from being freed.
  if (IsFinal(now.state) && !result_charge_) {
    result_charge_ = scope().Hold(task_->is_charged() ? 0 : task_->size());
  }
  return delivery_ == Delivery::kLive ? CollectLive(now) : CollectResult(now);
}

absl::Status FollowingCall::CollectResult(const TaskHandle::Snapshot& now) {
  if (state_) {
    RETURN_IF_ERROR(CollectOutput(now.output));
    has_all_ = position_.offset >= now.output.size && !reading_.is_busy();
    return absl::OkStatus();
  }
  v1::Task& task = *unsent_.emplace_back().event.mutable_task();
  ToWire(*task_, now, task);
  if (now.output.log_end > 0) task.set_log(task_->ReadLog(0).bytes);
  state_ = {now.state, now.attempt_count};
  position_.attempt = now.output.attempt;
  has_all_ = delivery_ == Delivery::kAdmission || now.state != TaskState::kSucceeded;
  return absl::OkStatus();
}

absl::Status FollowingCall::CollectLive(const TaskHandle::Snapshot& now) {
  const OutputExtent& extent = now.output;
  const bool has_ended = IsFinal(now.state);
  const auto add_state = [&] {
    ToWire(*task_, now, *unsent_.emplace_back().event.mutable_task());
    state_ = {now.state, now.attempt_count};
    progress_ = extent.progress;
    ends_with_state_ = true;
  };
  if (!state_ || (!has_ended && state_ != std::pair(now.state, now.attempt_count))) add_state();
  if (extent.progress && extent.progress != std::exchange(progress_, extent.progress)) {
    ToWire(*progress_, *unsent_.emplace_back().event.mutable_progress());
  }
  if (extent.log_end > log_end_ && scope().shows_logs()) {
    LogTail log = task_->ReadLog(log_end_);
    log_end_ = log.end;
    unsent_.emplace_back().event.set_log(std::move(log.bytes));
    unsent_.back().event.set_log_end(log.end);
    ends_with_state_ = false;
  }
  RETURN_IF_ERROR(CollectOutput(extent));
  has_all_ = has_ended && position_.offset >= extent.size && !reading_.is_busy();
  if (has_all_ && !(ends_with_state_ && IsFinal(state_->first))) add_state();
  return absl::OkStatus();
}

absl::Status FollowingCall::CollectOutput(const OutputExtent& extent) {
  if (extent.attempt != position_.attempt) {
    // Whoever has bytes of an earlier attempt is told at once that they do not count.
    if (std::exchange(position_, {extent.attempt, 0}).offset > 0) {
      unsent_.emplace_back().event.mutable_output()->set_attempt(extent.attempt);
      ends_with_state_ = false;
    }
  }
  is_on_disk_ = extent.is_on_disk;
  if (position_.offset >= extent.size) return absl::OkStatus();
  const auto read = [task = task_, from = position_] {
    return task->ReadOutput(from.attempt, from.offset, kLargestChunk);
  };
  if (extent.is_on_disk) {
    reading_.Start(api().spool, Waker(), read);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(std::string bytes, read());
  AddChunk(std::move(bytes));
  return absl::OkStatus();
}

void FollowingCall::AddChunk(std::string bytes) {
  if (bytes.empty()) return;  // That attempt is over, and the listener hears of what follows.
  Unsent& unsent = unsent_.emplace_back(Unsent{{}, scope().Hold(std::ssize(bytes))});
  v1::OutputChunk& chunk = *unsent.event.mutable_output();
  chunk.set_attempt(position_.attempt);
  chunk.set_offset(std::exchange(position_.offset, position_.offset + std::ssize(bytes)));
  chunk.set_data(std::move(bytes));
  ends_with_state_ = false;
}

}  // namespace threadmill::service
