#include "service/cli/work/stream.h"

#include <utility>

#include "service/base/poll.h"

namespace threadmill::service::work {

WakeableQueue::~WakeableQueue() {
  queue_.Shutdown();
  for (Completion left; queue_.Next(&left.tag, &left.ok);) {
  }
}

void WakeableQueue::Wake() {
  const Lock lock(mutex_);
  if (!std::exchange(is_alarm_set_, true))
    alarm_.Set(&queue_, gpr_time_0(GPR_CLOCK_MONOTONIC), this);
}

WakeableQueue::Completion WakeableQueue::Next(Deadline deadline) {
  Completion completion;
  queue_.AsyncNext(&completion.tag, &completion.ok,
                   gpr_time_from_millis(MillisecondsUntil(deadline), GPR_TIMESPAN));
  if (completion.tag != this) return completion;
  const Lock lock(mutex_);
  is_alarm_set_ = false;
  return {};
}

Stream::Stream(const Connection& connection, WakeableQueue& queue)
    : queue_(queue), stub_(connection.channel) {
  if (!connection.token.empty())
    context_.AddMetadata("authorization", "Bearer " + connection.token);
  call_ = stub_.AsyncWork(&context_, queue_.get(), Track(&can_write_));
  call_->Read(&response_, Track(&response_));
}

Stream::~Stream() {
  context_.TryCancel();
  while (in_flight_ > 0) Wait(kNever);
}

void* Stream::Track(void* tag) {
  ++in_flight_;
  return tag;
}

std::optional<v1::WorkResponse> Stream::Wait(Deadline deadline) {
  const auto [tag, ok] = queue_.Next(deadline);
  if (tag != nullptr) --in_flight_;
  if (tag == &can_write_) can_write_ = ok;
  if (tag == &status_) end_ = status_;
  if (tag != &response_) return std::nullopt;
  if (!ok) {
    call_->Finish(&status_, Track(&status_));
    return std::nullopt;
  }
  v1::WorkResponse response = std::exchange(response_, {});
  call_->Read(&response_, Track(&response_));
  return response;
}

void Stream::Write(const v1::WorkRequest& request) {
  can_write_ = false;
  call_->Write(request, Track(&can_write_));
}

void Stream::HalfClose() {
  can_write_ = false;
  call_->WritesDone(Track(this));
}

}  // namespace threadmill::service::work
