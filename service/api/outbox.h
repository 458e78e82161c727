// A stream's results, from when they are known until they are sent.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <utility>

#include "google/protobuf/arena.h"
#include "service/api/api.h"
#include "service/api/door.h"
#include "service/api/wire.h"
#include "service/base/status.h"
#include "service/model/limits.h"
#include "service/model/task_handle.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

class Outbox {
 public:
  explicit Outbox(const Api& api) : api_(api) {}

  void Add(std::int64_t index, absl::StatusOr<TaskRef> outcome) {
    const absl::Status refusal = outcome.ok() ? (*outcome)->refusal() : outcome.status();
    Result& result = results_.emplace_back(Result{.index = index});
    if (refusal.ok() && IsFinal((*outcome)->state())) {
      result.ended = *std::move(outcome);
      result.size = SizeOf(*result.ended);
      // In the place that the task has given up.
      if (!result.ended->is_charged()) result.charge = api_.budget.Hold(result.size);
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

  // Sends a SubmitStreamResponse with all that fits in one batch; or one result, however large.
  // They go on counting until `OnSent`.
  void SendBatch(Transport& transport) {
    google::protobuf::Arena arena;
    auto& batch = *v1::SubmitStreamResponse::default_instance().New(&arena);
    std::size_t bytes = 0;
    for (sending_ = 0; sending_ < results_.size(); ++sending_) {
      const Result& result = results_[sending_];
      v1::SubmitResult& message = *batch.add_results();
      if (!result.ended) {
        message = *result.copy;
      } else if (const absl::Status read = ToWire(*result.ended, api_.LargestOutput(*result.ended),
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
    transport.Send(batch);
  }

  void OnSent() {
    for (; sending_ > 0; --sending_) {
      bytes_ -= results_.front().size;
      results_.pop_front();
    }
  }

  std::size_t count() const { return results_.size(); }
  std::int64_t bytes() const { return bytes_; }

 private:
  // It has one of the two. A task that has not ended is copied, or its output would later be held
  // here uncounted.
  struct Result {
    std::int64_t index = 0;
    TaskRef ended = {};
    std::unique_ptr<v1::SubmitResult> copy = {};
    std::int64_t size = 0;
    Budget::Charge charge = {};
  };

  // A repeat may get a task whose output is on disk.
  std::int64_t SizeOf(const TaskHandle& task) const {
    if (!task.request().streamed) return task.size();
    return std::max(task.size(), std::min(task.snapshot().output.size, api_.LargestOutput(task)));
  }

  const Api& api_;
  std::deque<Result> results_;
  std::size_t sending_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace threadmill::service
