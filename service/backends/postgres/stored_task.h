// What one call knows of a task in the database.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "service/backends/postgres/task_row.h"
#include "service/base/mutex.h"
#include "service/model/refusal.h"
#include "service/model/task_handle.h"

namespace threadmill::service::postgres {

inline absl::Status StoreUnavailable(const char* consequence = "try again") {
  return Refuse(Reason::kStoreUnavailable, "the database is unavailable; ", consequence);
}

// Each call has its own, so there is one watcher at a time.
class StoredTask final : public TaskHandle {
 public:
  // `follow` asks to be shown the task until it ends.
  explicit StoredTask(bool follow) : follow_(follow) {}

  // These change nothing once it has ended or been refused.
  void Update(std::shared_ptr<const TaskRow> row) {
    const Lock lock(mutex_);
    if (Reached(Until::kEnded)) return;
    if (!latest_) first_ = row;
    latest_ = std::move(row);
    WakeIfDue();
  }
  void Refuse(absl::Status refusal) {
    const Lock lock(mutex_);
    if (Reached(Until::kEnded)) return;
    refusal_ = std::move(refusal);
    WakeIfDue();
  }

  bool wants_more() const {
    const Lock lock(mutex_);
    return follow_ && !Reached(Until::kEnded);
  }

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override {
    const Lock lock(mutex_);
    if (Reached(until)) return std::nullopt;
    until_ = until;
    wake_ = std::move(wake);
    return 0;
  }
  void Unwatch(WatchId /*id*/) override {
    const Lock lock(mutex_);
    wake_ = nullptr;
  }
  // A stored task outlives its caller.
  void Abandon(WatchId id) override { Unwatch(id); }

  absl::Status refusal() const override {
    const Lock lock(mutex_);
    return refusal_;
  }
  std::string id() const override { return first_->key.ToId(); }
  const std::string& pool_name() const override { return first_->pool; }
  absl::Time create_time() const override { return first_->key.create_time; }
  const Request& request() const override { return first_->request; }
  TaskState state() const override {
    const Lock lock(mutex_);
    return refusal_.ok() ? latest_->progress.state : TaskState::kRefused;
  }
  Progress progress() const override { return latest()->progress; }
  std::string ReadLog() const override { return latest()->log; }
  const std::string& output() const override { return latest()->output; }
  std::int64_t size() const override { return std::ssize(output()) + std::ssize(latest()->log); }

 private:
  std::shared_ptr<const TaskRow> latest() const {
    const Lock lock(mutex_);
    return latest_;
  }

  bool Reached(Until until) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!refusal_.ok()) return true;
    return latest_ && (until != Until::kEnded || IsFinal(latest_->progress.state));
  }

  // Under the lock, since the store outlives the loops: after `Unwatch` no wake-up is on its way.
  void WakeIfDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (wake_ && Reached(until_)) std::exchange(wake_, nullptr)();
  }

  const bool follow_;
  // Written once, before anyone may read it.
  std::shared_ptr<const TaskRow> first_;

  mutable Mutex mutex_;
  std::shared_ptr<const TaskRow> latest_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  Until until_ ABSL_GUARDED_BY(mutex_) = Until::kEnded;
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
