#include "service/execution/slot_attempt.h"

#include <utility>

namespace threadmill::service {

SlotAttempt::SlotAttempt(Task entry, const std::string& worker)
    : dispatcher_(AttemptEntry::In(entry).dispatcher),
      pending_(std::move(AttemptEntry::In(entry).attempt)),
      started_(pending_->StartAttempt(dispatcher_->executor_->stop_token(), worker)),
      attempt_(started_.runner.Begin(started_.due, dispatcher_->may_start_more_)) {
  entry.Finish();
  if (started_.runner.is_resumed())
    reservation_ = dispatcher_->executor_->Reserve().value_or(Reservation());
}

void SlotAttempt::End(AttemptResult result) {
  dispatcher_->on_signal_(route(), started_.runner.End(std::move(result)));
}

void SlotAttempt::Complete(std::function<void()> on_stored) {
  if (!started_.runner.is_resumed()) dispatcher_->executor_->FinishInSlot();
  reservation_ = {};
  pending_->OnDone();
  if (on_stored) pending_->WhenStored(std::move(on_stored));
}

}  // namespace threadmill::service
