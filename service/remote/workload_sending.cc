// How many more attempts a worker would take, and which of them it is sent.
#include <algorithm>
#include <utility>

#include "service/remote/workload.h"

namespace threadmill::service {
namespace {

// The payloads' bytes in one message.
constexpr std::int64_t kMostPayloadBytes = kMiB;
// A larger payload stays on the server until the worker has a slot for it.
constexpr std::int64_t kLargestPayloadAhead = 16 * kKiB;

}  // namespace

const RemoteAttempt& Workload::first_waiting() const {
  return unsent_.empty() ? *unrecorded_.front() : *unsent_.front();
}

// A worker with several slots gathers its own batches.
const RemoteHandler* Workload::batch_handler() const {
  if (slots_ != 1 || (unsent_.empty() && unrecorded_.empty())) return nullptr;
  const RemoteHandler& handler = RemoteHandler::Of(first_waiting().slot().route());
  return handler.config().batch_size > 0 ? &handler : nullptr;
}

WorkerRoom Workload::PlanRoom(bool is_wanted) {
  const std::int64_t waiting = std::ssize(unsent_) + std::ssize(unrecorded_);
  if (const RemoteHandler* const handler = batch_handler()) {
    const RemoteAttempt& first = first_waiting();
    const std::int64_t left = handler->config().batch_size - waiting;
    is_batch_closed_ |= left <= 0 || is_wanted || first.is_alone || in_slots_ > 0 ||
                        context_.clock.Now() >= After(handler->config().batch_wait, first.taken_at);
    return is_batch_closed_ ? WorkerRoom() : WorkerRoom{.batch = left, .batch_handler = handler};
  }
  if (slots_ == 0 || (!unsent_.empty() && unsent_.front()->is_alone) || has_lone_attempt_)
    return {};
  if (context_.clock.Now() < rests_until_) return {};
  const std::int64_t held = in_slots_ + waiting;
  WorkerRoom room = {.free = std::max<std::int64_t>(slots_ - held, 0),
                     .takes_batches = slots_ == 1};
  if (!context_.allows_prefetch || slow_count_ > 0) return room;
  const std::int64_t most = slots_ + std::min(prefetch_.count(), most_ahead_);
  room.ahead = std::max<std::int64_t>(most - held - room.free, 0);
  return room;
}

bool Workload::Fill(v1::WorkResponse& message) {
  message.Swap(&notices_);
  std::int64_t room = kMostPayloadBytes;
  SendPayloads(room, message);
  while (room > 0 && !unsent_.empty() && MaySend(*unsent_.front())) {
    if (batch_handler() != nullptr) {
      SendBatch(room, message);
    } else {
      SendNext(/*batch=*/0, room, message);
    }
  }
  return message.acknowledged_size() + message.assignments_size() + message.payloads_size() +
             message.cancelled_size() + message.recalled_size() >
         0;
}

bool Workload::MaySend(const RemoteAttempt& next) const {
  if (slots_ == 0 || has_lone_attempt_) return false;
  if (batch_handler() != nullptr) return in_slots_ == 0 && is_batch_closed_;
  if (next.is_alone) return in_slots_ == 0;
  return in_slots_ < slots_ || next.payload_size() <= kLargestPayloadAhead;
}

void Workload::SendNext(std::uint64_t batch, std::int64_t& room, v1::WorkResponse& message) {
  const AttemptRef attempt = std::move(unsent_.front());
  unsent_.pop_front();
  sent_[attempt->handle = ++last_handle_] = attempt;
  attempt->is_ahead = batch == 0 && in_slots_ >= slots_;
  has_lone_attempt_ = attempt->is_alone;
  ++in_slots_;
  if (attempt->is_ahead) {
    ahead_.push_back(attempt);
  } else {
    attempt->StartClock();
  }
  v1::Assignment& assignment = *message.add_assignments();
  room -= attempt->Assign(room, assignment);
  assignment.set_batch(batch);
  if (attempt->has_unsent_payload()) uploading_.push_back(attempt);
  has_stops_ |= attempt->must_stop();
}

// Together its payloads are at most `limits.payload_size`, as in a local worker's batch.
void Workload::SendBatch(std::int64_t& room, v1::WorkResponse& message) {
  const RemoteHandler* const handler = batch_handler();
  const Route& route = unsent_.front()->slot().route();
  const std::uint64_t batch = last_handle_ + 1;
  int count = 0;
  std::int64_t bytes = 0;
  do {
    bytes += unsent_.front()->payload_size();
    SendNext(batch, room, message);
    ++count;
  } while (!has_lone_attempt_ && count < handler->config().batch_size &&
           batch_handler() == handler &&
           bytes + unsent_.front()->payload_size() <= route.limits.payload_size);
  route.counters->workers()->batch_sizes.Observe(count);
  is_batch_closed_ = false;
}

void Workload::SendPayloads(std::int64_t& room, v1::WorkResponse& message) {
  while (room > 0 && !uploading_.empty()) {
    RemoteAttempt& attempt = *uploading_.front();
    if (!attempt.is_open() || attempt.handle == 0 || !attempt.has_unsent_payload()) {
      uploading_.pop_front();
      continue;
    }
    v1::PayloadPiece& piece = *message.add_payloads();
    piece.set_handle(attempt.handle);
    room -= attempt.NextPiece(room, *piece.mutable_data());
    has_stops_ |= attempt.must_stop();
  }
}

}  // namespace threadmill::service
