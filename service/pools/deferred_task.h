// A handle for a request that has yet to be made a task.

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "service/base/mutex.h"
#include "service/model/task_handle.h"

namespace threadmill::service {

// It waits for a look-up, and from then on stands for the task that `decide` gives. It has one
// watcher at a time.
class DeferredTask final : public TaskHandle {
 public:
  // Called once, with the look-up's answer or, if the caller has left, with CANCELLED. It does not
  // block.
  using Decide = std::function<absl::StatusOr<TaskRef>(absl::StatusOr<TaskRef> found)>;

  static TaskRef Create(const TaskRef& lookup, Decide decide) {
    const auto task = std::make_shared<DeferredTask>();
    task->lookup_ = lookup;
    task->decide_ = std::move(decide);
    const auto resolve = [weak = std::weak_ptr(task)] {
      const std::shared_ptr<DeferredTask> self = weak.lock();
      if (self) self->Resolve(self->lookup_->refusal());
    };
    if (!lookup->Watch(Until::kAdmitted, resolve)) resolve();
    return task;
  }

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override {
    const Lock lock(mutex_);
    until_ = until;
    wake_ = std::move(wake);
    return decide_ || WatchTarget() ? std::optional<WatchId>(0) : std::nullopt;
  }
  void Unwatch(WatchId /*id*/) override { Leave(&TaskHandle::Unwatch); }
  void Abandon(WatchId /*id*/) override {
    Resolve(absl::CancelledError());
    Leave(&TaskHandle::Abandon);
  }
  void SetHeld(bool held) override {
    const Lock lock(mutex_);
    held_ = held;
    if (target_) target_->SetHeld(held);
  }

  bool is_durable() const override { return false; }
  bool is_charged() const override { return target_->is_charged(); }
  absl::Status refusal() const override { return target_ ? target_->refusal() : refusal_; }
  std::string id() const override { return target_->id(); }
  const std::string& pool_name() const override { return target_->pool_name(); }
  absl::Time create_time() const override { return target_->create_time(); }
  const Request& request() const override { return target_->request(); }
  TaskState state() const override { return target_ ? target_->state() : TaskState::kRefused; }
  Snapshot snapshot() const override { return target_->snapshot(); }
  LogTail ReadLog(std::int64_t offset) const override { return target_->ReadLog(offset); }
  absl::StatusOr<std::string> ReadOutput(int attempt, std::int64_t offset,
                                         std::int64_t most) const override {
    return target_->ReadOutput(attempt, offset, most);
  }
  void Follow(const ChangeListener& listener) override { target_->Follow(listener); }
  std::int64_t size() const override { return target_->size(); }

 private:
  void Resolve(const absl::Status& answer) {
    const Lock lock(mutex_);
    if (!decide_) return;
    using Found = absl::StatusOr<TaskRef>;
    Found task = std::exchange(decide_, nullptr)(answer.ok() ? Found(lookup_) : Found(answer));
    refusal_ = task.status();
    target_ = std::move(task).value_or(nullptr);
    if (wake_ && !WatchTarget()) wake_();
    if (!target_) return;
    if (held_) target_->SetHeld(true);
    target_->Start();
  }

  bool WatchTarget() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    watch_ = target_ ? target_->Watch(until_, wake_) : std::nullopt;
    return watch_.has_value();
  }

  void Leave(void (TaskHandle::*leave)(WatchId)) {
    const Lock lock(mutex_);
    wake_ = nullptr;
    if (watch_) (*target_.*leave)(*watch_);
  }

  TaskRef lookup_;
  // Written once, before the watcher is woken.
  TaskRef target_;
  absl::Status refusal_;

  Mutex mutex_;
  Decide decide_;
  Until until_ ABSL_GUARDED_BY(mutex_) = Until::kAdmitted;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
  std::optional<WatchId> watch_ ABSL_GUARDED_BY(mutex_);
  bool held_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service
