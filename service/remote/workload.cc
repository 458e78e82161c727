// An attempt's way from a slot to its end.
#include "service/remote/workload.h"

#include <algorithm>
#include <utility>

#include "service/remote/messages.h"
#include "service/remote/remote_handler.h"

namespace threadmill::service {

Workload::AttemptRef Workload::Start(Task entry) {
  SlotAttempt slot(std::move(entry), worker_);
  if (slot.attempt() == nullptr) {
    context_.ended.push_back({std::move(slot), nullptr});
    return nullptr;
  }
  auto attempt = std::make_shared<RemoteAttempt>(
      std::move(slot), [this] { post_([](Workload& workload) { workload.has_stops_ = true; }); });
  attempt->taken_at = context_.clock.Now();
  attempt->is_slow = !RemoteHandler::IsQuick(attempt->slot().route());
  CountOpen(*attempt, +1);
  return attempt;
}

void Workload::CountOpen(const RemoteAttempt& attempt, int change) {
  const bool was_busy = open_count_ > 0;
  open_count_ += change;
  if (attempt.is_slow) slow_count_ += change;
  context_.running += change;
  if (was_busy != (open_count_ > 0)) context_.busy_workers += change;
}

void Workload::Take(Task entry, const Declaration* declared) {
  const AttemptRef attempt = Start(std::move(entry));
  if (!attempt) return;
  const bool is_stored = attempt->slot().is_stored();
  if (declared == nullptr || !declared->Has(attempt->attempt().handler) ||
      (is_stored && context_.is_exiting())) {
    return End(attempt, {.is_unserved = true});
  }
  // An attempt that needs no record must not overtake one that does.
  if (is_stored || !unrecorded_.empty()) return unrecorded_.push_back(attempt);
  unsent_.push_back(attempt);
}

void Workload::ListUnrecorded(std::int64_t connection,
                              std::vector<AttemptStore::Holding>& holdings) const {
  for (const AttemptRef& attempt : unrecorded_) {
    if (attempt->slot().is_stored())
      holdings.push_back({&attempt->slot().pending(), &worker_, connection});
  }
}

void Workload::OnRecorded(std::vector<bool>::const_iterator& recorded) {
  for (const AttemptRef& attempt : std::exchange(unrecorded_, {})) {
    if (!attempt->slot().is_stored() || *recorded++) {
      unsent_.push_back(attempt);
    } else {
      End(attempt, {.is_unserved = true});
    }
  }
}

void Workload::Resume(Task entry) {
  const AttemptRef attempt = Start(std::move(entry));
  attempt->StartClock();
  sent_[attempt->handle = ++last_handle_] = attempt;
  ++in_slots_;
}

void Workload::Return(Task entry) { End(Start(std::move(entry)), {.is_unserved = true}); }

void Workload::Reconcile(const v1::Hello& hello, v1::Welcome& welcome) {
  std::multimap<std::string, AttemptRef> known;
  for (auto& [handle, attempt] : std::exchange(sent_, {}))
    known.emplace(attempt->task_id(), attempt);
  ahead_.clear();
  uploading_.clear();
  notices_.Clear();
  for (const v1::HeldAttempt& held : hello.attempts()) {
    const auto [first, last] = known.equal_range(held.task_id());
    const auto found =
        std::find_if(first, last, [&held](const auto& each) { return each.second->Is(held); });
    const AttemptRef attempt =
        found != last ? known.extract(found).mapped() : std::make_shared<RemoteAttempt>(held);
    sent_[attempt->handle = held.handle()] = attempt;
    last_handle_ = std::max<std::uint64_t>(last_handle_, held.handle());
    attempt->is_ahead = attempt->has_worker_ended = false;
    if (!attempt->is_open()) continue;
    attempt->StartClock();
    attempt->give_up_at = kNever;  // So that a cancel is sent again.
    v1::KeptAttempt& kept = *welcome.add_kept();
    kept.set_handle(held.handle());
    kept.set_output_offset(attempt->received_size());
    kept.set_log_offset(attempt->attempt().output.extent().log_end);
  }
  in_slots_ = std::ssize(sent_);
  has_lone_attempt_ &= in_slots_ > 0;
  has_stops_ = true;
  for (const auto& [id, attempt] : known) {
    attempt->handle = 0;
    if (attempt->is_open()) End(attempt, {.is_unserved = true});
  }
}

void Workload::SetSlots(const v1::Slots& slots) {
  slots_ = slots.count();
  most_ahead_ = slots.prefetch();
  prefetch_.Reset();
}

absl::Status Workload::OnReport(const v1::Report& report) {
  const auto found = sent_.find(report.handle());
  if (found == sent_.end() || found->second->has_worker_ended)
    return Invalid("reported on attempt ", report.handle(), ", which it does not hold");
  if (!v1::AttemptEnd_IsValid(report.end()))
    return Invalid("sent end ", report.end(), ", which is not an AttemptEnd");
  const AttemptRef attempt = found->second;
  if (attempt->is_open()) attempt->Update(report);
  if (report.end() != v1::ATTEMPT_END_UNSPECIFIED) {
    OnWorkerEnded(attempt, report);
  } else if (attempt->is_open() && attempt->must_stop()) {
    has_stops_ = true;
  }
  return absl::OkStatus();
}

void Workload::OnWorkerEnded(const AttemptRef& attempt, const v1::Report& report) {
  ReleaseSlot(*attempt);
  if (report.end() == v1::ATTEMPT_END_RETURNED) {
    // Otherwise a worker that returns all it gets could be sent the same task without a pause.
    if (slots_ > 0 && !attempt->is_recalled && attempt->give_up_at == kNever)
      rests_until_ = context_.clock.After(PrefetchLimit::kLongestWait);
    sent_.erase(std::exchange(attempt->handle, 0));
    if (attempt->is_open()) End(attempt, {.is_unserved = true});
    return;
  }
  attempt->has_worker_ended = true;
  if (!attempt->is_open()) return AcknowledgeIfSettled(*attempt);

  AttemptResult result;
  if (report.end() == v1::ATTEMPT_END_FAILED) result.failure = FromWire(report.error());
  if (result.failure && result.failure->reason == FailureReason::kWorkerDied &&
      report.error().has_neighbours() && attempt->attempt().retry_neighbours &&
      !attempt->is_alone && !attempt->must_stop()) {
    notices_.add_acknowledged(attempt->handle);
    sent_.erase(attempt->handle);
    attempt->has_worker_ended = false;
    attempt->taken_at = context_.clock.Now();
    attempt->Withdraw(*result.failure);
    unsent_.insert(std::ranges::find(unsent_, false, &RemoteAttempt::is_alone), attempt);
    return;
  }
  const Route& route = attempt->slot().route();
  RemoteHandler& handler = RemoteHandler::Of(route);
  handler.CountRunTime(std::chrono::microseconds(
      std::clamp<std::int64_t>(report.run_microseconds(), 0, std::int64_t{1} << 40)));
  if (RemoteHandler::IsQuick(route)) prefetch_.CountQuickEnd(handler.usual_run_time(), slots_);
  End(attempt, std::move(result));
}

// The worker starts those that wait in their order, so the first of them starts now.
void Workload::ReleaseSlot(RemoteAttempt& attempt) {
  --in_slots_;
  has_lone_attempt_ = false;
  if (std::exchange(attempt.is_ahead, false))
    ahead_.erase(std::ranges::find(ahead_, &attempt, &AttemptRef::get));
  for (; !ahead_.empty() && running_count() < slots_; ahead_.pop_front()) {
    ahead_.front()->is_ahead = false;
    if (ahead_.front()->is_open()) ahead_.front()->StartClock();
  }
}

void Workload::End(const AttemptRef& attempt, AttemptResult result) {
  const bool is_left = result.is_left;
  if (!is_left && !result.is_unserved) {
    ++completed_count_;
    ++context_.completed;
  }
  CountOpen(*attempt, -1);
  WorkloadContext::Ended ended = {attempt->End(std::move(result)), nullptr};
  if (!ended.slot.is_stored()) {
    attempt->is_settled = true;
    AcknowledgeIfSettled(*attempt);
  } else if (!is_left && attempt->handle != 0) {
    ++unsettled_count_;
    ended.on_stored = [post = post_, attempt] {
      post([attempt](Workload& workload) {
        --workload.unsettled_count_;
        attempt->is_settled = true;
        workload.AcknowledgeIfSettled(*attempt);
      });
    };
  }
  context_.ended.push_back(std::move(ended));
}

void Workload::AcknowledgeIfSettled(const RemoteAttempt& attempt) {
  const auto found = sent_.find(attempt.handle);
  if (!attempt.is_settled || !attempt.has_worker_ended || found == sent_.end() ||
      found->second.get() != &attempt) {
    return;
  }
  notices_.add_acknowledged(attempt.handle);
  sent_.erase(found);
}

void Workload::ReturnUnsent() {
  for (const AttemptRef& attempt : std::exchange(unsent_, {})) End(attempt, {.is_unserved = true});
  is_batch_closed_ = false;
}

std::int64_t Workload::EndAll(const AttemptResult& result) {
  ReturnUnsent();
  const std::int64_t count = open_count_;
  for (const auto& [handle, attempt] : std::map(sent_)) {
    if (attempt->is_open()) End(attempt, result);
  }
  return count;
}

void Workload::LeaveAll() {
  EndAll({.is_left = true});
  sent_.clear();
}

Deadline Workload::Advance(bool is_connected) {
  const Deadline now = context_.clock.Now();
  return std::min({CheckUnsent(now), CheckSent(now, is_connected), CheckAhead(now),
                   now < rests_until_ ? rests_until_ : kNever});
}

Deadline Workload::CheckUnsent(Deadline now) {
  if (unsent_.empty()) return kNever;
  Deadline next = kNever;
  const RemoteHandler* const batch = batch_handler();
  const bool has_slot = running_count() < slots_;
  std::erase_if(unsent_, [&](const AttemptRef& attempt) {
    // One that is to run alone waits for the worker's next process, or else it would meet its
    // neighbours again.
    const Duration patience = attempt->is_alone
                                  ? Duration(slots_ > 0 ? kLongestDuration : context_.lease)
                              : slots_ == 0 ? Duration()
                              : has_slot    ? Duration(kLongestDuration)
                                            : Duration(PrefetchLimit::kLongestWait);
    const Deadline give_back_at = After(patience, attempt->taken_at);
    const bool is_left = context_.is_exiting() && attempt->slot().is_stored();
    if (!is_left && !attempt->must_stop() && now < give_back_at) {
      next = std::min(next, give_back_at);
      return false;
    }
    End(attempt, {.is_unserved = true});
    return true;
  });
  if (batch_handler() != batch) is_batch_closed_ = false;
  if (batch_handler() == nullptr || is_batch_closed_) return next;
  const RemoteConfig& config = batch_handler()->config();
  if (std::ssize(unsent_) >= config.batch_size || unsent_.front()->is_alone) return now;
  return std::min(next, After(config.batch_wait, unsent_.front()->taken_at));
}

Deadline Workload::CheckSent(Deadline now, bool is_connected) {
  if (!std::exchange(has_stops_, false) && !context_.is_exiting()) return kNever;
  Deadline next = kNever;
  for (auto entry = sent_.begin(); entry != sent_.end();) {
    const auto [handle, attempt] = *entry++;  // `End` may erase this entry, and no other.
    if (!attempt->is_open()) continue;
    if (context_.is_exiting() && attempt->slot().is_stored()) {
      if (is_connected && now < context_.leave_at && !attempt->must_stop()) {
        next = std::min(next, context_.leave_at);
      } else {
        End(attempt, {.is_left = true});
      }
      continue;
    }
    if (!attempt->must_stop()) continue;
    // The worker kills its process after `kill_grace`, and then needs time to say so.
    if (attempt->give_up_at == kNever) {
      notices_.add_cancelled(handle);
      attempt->give_up_at = After(attempt->attempt().kill_grace + (context_.lease / 3), now);
    }
    if (is_connected && now < attempt->give_up_at) {
      has_stops_ = true;
      next = std::min(next, attempt->give_up_at);
    } else {
      End(attempt, Stopped());
    }
  }
  return next;
}

Deadline Workload::CheckAhead(Deadline now) {
  const auto first = std::ranges::find(ahead_, false, &RemoteAttempt::is_recalled);
  if (first == ahead_.end()) return kNever;
  const Deadline recall_at = After(PrefetchLimit::kLongestWait, (*first)->taken_at);
  if (now < recall_at && !context_.is_exiting()) return recall_at;
  prefetch_.Reset();
  for (const AttemptRef& attempt : std::ranges::subrange(first, ahead_.end())) {
    attempt->is_recalled = true;
    notices_.add_recalled(attempt->handle);
    if (attempt->is_open()) attempt->StartClock();  // It has started, unless it comes back.
  }
  return kNever;
}

}  // namespace threadmill::service
