#include "service/handlers/worker/exchange.h"

#include <algorithm>
#include <map>
#include <utility>

#include "service/base/log.h"

namespace threadmill::service {
namespace {

// An answer for a task that the worker does not hold may be about an earlier one. So the task that
// it does hold is blamed only after this many reruns, or if it is the worker's first.
constexpr int kMostBlamelessReruns = 2;

}  // namespace

Failure BrokeProtocol(const absl::Status& fault) {
  return {FailureReason::kWorkerProtocol, "the worker " + MessageOf(fault)};
}

WorkerExchange::WorkerExchange(WorkerChannel& channel, const WorkerConfig& config,
                               const HandlerContext& context, WorkerRecord& record,
                               SlotGroup& slots, UnsentAttempts& unsent)
    : channel_(channel),
      config_(config),
      context_(context),
      record_(record),
      slots_(slots),
      unsent_(unsent),
      is_alone_(!unsent.alone.empty()),
      queue_(is_alone_ ? unsent.alone : unsent.together),
      batch_deadline_(config_.batch_wait > Duration() && !is_alone_
                          ? context_.clock.After(config_.batch_wait)
                          : Deadline()) {}

// It holds attempts here only after an exception.
WorkerExchange::~WorkerExchange() {
  slots_.Offer(0, nullptr);
  for (const auto& [id, held] : held_) channel_.Release(*held->entry.attempt);
}

absl::StatusOr<Deadline> WorkerExchange::Advance() {
  ASSIGN_OR_RETURN(const Deadline grace_end, CheckStops());
  if (config_.width() > 1 && !is_alone_) {
    const std::int64_t room = is_retiring_ ? 0 : CountRoom() - std::ssize(queue_);
    slots_.Offer(std::max<std::int64_t>(room, 0), [this] { channel_.Wake(); });
    while (const Attempt* attempt = slots_.Take()) queue_.push_back({attempt});
  }
  if (config_.batch_size > 0) return sent_ == 0 ? SendBatchIfDue() : grace_end;
  bool has_freed_slot = false;
  while (CountRoom() > 0 && !queue_.empty() && !channel_.is_congested()) {
    const Attempt* const attempt = HoldNext();
    if (attempt != nullptr) channel_.SendRequest(*attempt);
    has_freed_slot |= attempt == nullptr;
  }
  return has_freed_slot ? Deadline() : std::min(grace_end, SendAhead());
}

Deadline WorkerExchange::SendAhead() {
  const Deadline now = context_.clock.Now();
  is_gathering_ = false;
  if (answers_ > 0) {
    record_.window.CountAnswers(std::exchange(answers_, 0), now - progress_time_);
    progress_time_ = now;
    if (const std::int64_t room = CountRoomAhead(); room > 0) {
      slots_.TakeAhead(room);
      while (const Attempt* attempt = slots_.Take()) {
        queue_.push_back({attempt});
        if (HoldNext(/*is_ahead=*/!held_.empty()) != nullptr) channel_.SendRequest(*attempt);
      }
    }
    const Duration gather_time = record_.window.GatherTime(std::ssize(ahead_));
    is_gathering_ = gather_time > Duration();
    if (is_gathering_) return now + gather_time;
  }
  const Deadline too_slow = progress_time_ + AheadWindow::kLongestWait;
  if (now < too_slow) return ahead_.empty() ? kNever : too_slow;
  TakeBack();
  return kNever;
}

// Memory is measured between tasks, so a worker with a limit on it gets one at a time.
std::int64_t WorkerExchange::CountRoomAhead() const {
  if (!channel_.takes_ahead() || config_.width() > 1 || config_.max_memory > 0 ||
      config_.program.memory_limit > 0)
    return 0;
  if (is_alone_ || !queue_.empty() || is_retiring_ || record_.asks_to_retire || any_stopping_)
    return 0;
  const std::int64_t room = record_.window.size() - std::ssize(held_);
  return record_.task_limit == 0 ? room : std::min(room, record_.task_limit - record_.served);
}

// The last goes first, so that the queue gets its order back.
void WorkerExchange::TakeBack() {
  if (ahead_.empty()) return;
  for (std::int64_t count = channel_.TakeBack(ahead_); count > 0; --count) {
    const Attempt& attempt = *ahead_.back();
    ahead_.pop_back();
    Release(attempt.task_id);
    --record_.served;
    slots_.PutBack(attempt);
  }
}

absl::StatusOr<Deadline> WorkerExchange::CheckStops() {
  Deadline first_end = kNever;
  if (!any_stopping_) return first_end;
  any_stopping_ = false;
  TakeBack();  // So that a stopped attempt never begins, and a kill harms no other.
  for (const auto& [id, held] : held_) {
    // However short the grace, the replies that the worker has written are read before a kill.
    if (held->grace.Begin()) {
      channel_.SendCancel(*held->entry.attempt);
    } else if (held->grace.over()) {
      return Invalid("did not end a stopped task within kill_grace");
    }
    first_end = std::min(first_end, held->grace.end());
  }
  if (first_end != kNever) any_stopping_ = true;
  return first_end;
}

std::int64_t WorkerExchange::CountRoom() const {
  if (sent_ > 0 && (is_alone_ || config_.concurrency == 1)) return 0;
  if (is_alone_) return 1;
  const std::int64_t room = config_.width() - std::ssize(held_);
  return record_.task_limit == 0 ? room : std::min(room, record_.task_limit - record_.served);
}

Deadline WorkerExchange::SendBatchIfDue() {
  std::int64_t count = 0;
  std::int64_t bytes = 0;
  bool is_due = context_.clock.Now() >= batch_deadline_ || slots_.is_thread_wanted();
  for (auto next = queue_.begin(); next != queue_.end() && count < CountRoom(); ++next, ++count) {
    const Attempt& attempt = *next->attempt;
    bytes += std::ssize(attempt.payload);
    is_due |= bytes >= attempt.limits.payload_size || attempt.stop.stop_requested();
    if (count > 0 && bytes > attempt.limits.payload_size) break;
    if (!is_due && count == std::ssize(batch_stops_)) {
      batch_stops_.emplace_back(attempt.stop, [this] { channel_.Wake(); });
    }
  }
  if (!is_due && count < CountRoom()) return batch_deadline_;

  slots_.Offer(0, nullptr);
  batch_stops_.clear();
  std::vector<const Attempt*> batch;
  batch.reserve(count);
  for (; count > 0; --count) {
    if (const Attempt* attempt = HoldNext()) batch.push_back(attempt);
  }
  if (batch.empty()) return Deadline();
  channel_.SendBatch(batch);
  context_.workers->batch_sizes.Observe(static_cast<double>(batch.size()));
  return kNever;
}

const Attempt* WorkerExchange::HoldNext(bool is_ahead) {
  const UnsentAttempts::Entry entry = queue_.front();
  const Attempt& attempt = *entry.attempt;
  queue_.pop_front();
  if (!channel_.Serves(attempt)) {
    Retire();  // Otherwise the task could come to this worker's slots again and again.
    slots_.Finish(attempt, {.is_unserved = true});
    return nullptr;
  }
  // A durable task whose lease was lost can come back while the worker still has it.
  if (attempt.stop.stop_requested() || held_.contains(attempt.task_id)) {
    slots_.Finish(attempt, attempt.stop.stop_requested()
                               ? Stopped()
                               : StartFailed(absl::UnavailableError(
                                     "the worker still holds an earlier attempt at this task")));
    return nullptr;
  }
  auto held = std::make_unique<Held>(entry, [this] {
    any_stopping_ = true;
    channel_.Wake();
  });
  held->number = sent_++;
  held_[attempt.task_id] = std::move(held);
  ++record_.served;
  is_ahead ? ahead_.push_back(&attempt) : attempt.on_start();
  return &attempt;
}

std::unique_ptr<WorkerExchange::Held> WorkerExchange::Release(const std::string& id) {
  std::unique_ptr<Held> held = std::move(held_.extract(id).mapped());
  channel_.Release(*held->entry.attempt);
  return held;
}

absl::Status WorkerExchange::OnMessage(WorkerMessage message) {
  if (!channel_.has_ids()) RETURN_IF_ERROR(message.fault);
  const auto found = channel_.has_ids() ? held_.find(message.id) : held_.begin();
  if (found == held_.end()) return OnStrayMessage(message);

  Held& held = *found->second;
  const Attempt& attempt = *held.entry.attempt;
  if (!ahead_.empty() && held.number >= held_.at(ahead_.front()->task_id)->number)
    return Invalid("answered a task before one that it was sent earlier");
  if (!message.fault.ok()) message.result = Failed(BrokeProtocol(message.fault));
  if (message.is_final) {
    record_.has_failed = message.result.failure.has_value();
    record_.has_succeeded |= !record_.has_failed;
    record_.asks_to_retire |= message.retires;
    record_.retires_with_error |= message.retires && record_.has_failed;
    if (message.retires) TakeBack();
    const std::optional<Failure> failure = Release(attempt.task_id)->failure;
    slots_.Finish(attempt, failure ? Failed(*failure) : std::move(message.result));
    ++answers_;
    if (!ahead_.empty()) {
      ahead_.front()->on_start();
      ahead_.pop_front();
    }
    return absl::OkStatus();
  }
  if (message.log) attempt.output.AppendLog(*message.log);
  if (message.progress) attempt.output.SetProgress(*std::move(message.progress));
  if (held.grace.begun()) return absl::OkStatus();
  held.failure = std::move(message.result.failure);
  if (message.chunk && !held.failure) held.failure = attempt.Write(*message.chunk);
  if (held.failure) {
    held.grace.Force();
    any_stopping_ = true;
    channel_.SendCancel(attempt);
  }
  return absl::OkStatus();
}

absl::Status WorkerExchange::OnStrayMessage(const WorkerMessage& message) {
  const std::string what = "sent a line for a task that it does not hold: " + Quoted(message.id);
  has_stray_answer_ = message.is_final || message.chunk;
  if (has_stray_answer_) return Invalid(what);
  if (!std::exchange(record_.has_sent_late_message, true)) {
    Log(Level::kWarning, "ignoring a worker's late lines",
        {{"handler", context_.name}, {"error", "the worker " + what}});
  }
  return absl::OkStatus();
}

void WorkerExchange::OnClosed(Failure failure) {
  // The message quotes the worker's line, which may be about any task that it has had.
  const bool has_named_client = std::ranges::any_of(
      held_, [](const auto& held) { return !held.second->entry.attempt->client.empty(); });
  if (has_named_client && failure.reason == FailureReason::kWorkerProtocol)
    failure.message = "the worker broke the protocol; the server's log says how";
  slots_.Offer(0, nullptr);
  std::map<std::int64_t, UnsentAttempts::Entry> in_order;
  int suspects = 0;
  for (const auto& [id, held] : held_) {
    in_order.emplace(held->number, held->entry);
    suspects += channel_.MayHaveRead(*held->entry.attempt) ? 1 : 0;
  }
  const bool may_be_earlier_task = has_stray_answer_ && record_.served > 1;
  const Failure death = {FailureReason::kWorkerDied, failure.message, failure.code};
  for (auto& [number, entry] : in_order) {
    const Attempt& attempt = *entry.attempt;
    const bool was_read = channel_.MayHaveRead(attempt);
    const std::optional<Failure> earlier = Release(attempt.task_id)->failure;
    if (was_read) record_.lost_tasks.push_back(attempt.task_id);
    if (earlier || attempt.stop.stop_requested()) {
      slots_.Finish(attempt, earlier ? Failed(*earlier) : Stopped());
    } else if (!was_read) {  // So it was no attempt.
      --record_.served;
      attempt.on_withdraw(std::nullopt);
      queue_.push_back(entry);
    } else if (suspects == 1 && (!may_be_earlier_task || entry.reruns >= kMostBlamelessReruns)) {
      slots_.Finish(attempt, Failed(failure));
    } else if (attempt.retry_neighbours) {
      ++entry.reruns;
      attempt.on_withdraw(death);
      unsent_.alone.push_back(entry);
    } else {
      slots_.Finish(attempt, Failed(death));
    }
  }
}

}  // namespace threadmill::service
