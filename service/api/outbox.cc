#include "service/api/outbox.h"

#include <algorithm>
#include <utility>

#include "google/protobuf/arena.h"
#include "service/api/wire.h"

namespace threadmill::service {

void Outbox::Add(std::int64_t index, absl::StatusOr<TaskRef> outcome) {
  const absl::Status refusal = outcome.ok() ? (*outcome)->refusal() : outcome.status();
  Result& result = results_.emplace_back(Result{.index = index});
  if (refusal.ok() && IsFinal((*outcome)->state())) {
    result.ended = *std::move(outcome);
    result.size = SizeOf(*result.ended);
    result.needs_charge = !result.ended->is_charged();
    if (result.needs_charge) owed_ = {owed_.count + 1, owed_.bytes + result.size};
  } else {
    result.copy = std::make_unique<v1::SubmitResult>();
    if (refusal.ok()) {
      ToWireWithoutOutput(**outcome, *result.copy->mutable_task());
    } else {
      ToWire(refusal, *result.copy->mutable_refusal());
    }
    result.size = static_cast<std::int64_t>(result.copy->ByteSizeLong());
  }
  bytes_ += result.size;
}

void Outbox::Charge() {
  if (!charge_) charge_ = call_.scope().Hold(0);
  charge_->Resize(owed_);
}

void Outbox::SendBatch(absl::FunctionRef<void(v1::SubmitStreamResponse&)> send) {
  google::protobuf::Arena arena;
  auto& batch = *v1::SubmitStreamResponse::default_instance().New(&arena);
  std::size_t bytes = 0;
  for (sending_ = 0; sending_ < results_.size(); ++sending_) {
    const Result& result = results_[sending_];
    v1::SubmitResult& message = *batch.add_results();
    if (!result.ended) {
      message = *result.copy;
    } else if (const absl::Status read =
                   ToWire(*result.ended, call_.api().LargestOutput(*result.ended),
                          *message.mutable_task());
               !read.ok()) {
      ToWire(read, *message.mutable_refusal());
    }
    message.set_index(result.index);
    bytes += message.ByteSizeLong();
    if (bytes > kBatchSize && sending_ > 0) {
      batch.mutable_results()->RemoveLast();
      break;
    }
  }
  send(batch);
}

void Outbox::OnSent() {
  for (; sending_ > 0; --sending_) {
    const Result& result = results_.front();
    bytes_ -= result.size;
    if (result.needs_charge) owed_ = {owed_.count - 1, owed_.bytes - result.size};
    results_.pop_front();
  }
  Charge();
}

std::int64_t Outbox::SizeOf(const TaskHandle& task) const {
  if (!task.request().streamed) return task.size();
  return std::max(task.size(),
                  std::min(task.snapshot().output.size, call_.api().LargestOutput(task)));
}

}  // namespace threadmill::service
