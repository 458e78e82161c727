// A stream's results, from when they are known until they are sent.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "service/api/call.h"
#include "service/model/limits.h"
#include "service/model/task_handle.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

class Outbox {
 public:
  explicit Outbox(const Call& call) : call_(call) {}

  void Add(std::int64_t index, absl::StatusOr<TaskRef> outcome);
  // Counts the results that were added against the budget, which all calls share.
  void Charge();

  // Sends a SubmitStreamResponse with all that fits in one batch; or one result, however large.
  // They go on counting until `OnSent`.
  void SendBatch(absl::FunctionRef<void(v1::SubmitStreamResponse&)> send);
  void OnSent();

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
    bool needs_charge = false;  // It takes the place in the budget that its task has given up.
  };

  // A repeat may get a task whose output is on disk.
  std::int64_t SizeOf(const TaskHandle& task) const;

  const Call& call_;
  std::deque<Result> results_;
  std::size_t sending_ = 0;
  std::int64_t bytes_ = 0;
  Budget::Amount owed_;  // For the results that need a charge.
  std::optional<Budget::Charge> charge_;
};

}  // namespace threadmill::service
