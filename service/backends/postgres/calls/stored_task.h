// What one call knows of a task in the database.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "service/backends/postgres/store/task_row.h"
#include "service/base/mutex.h"
#include "service/model/limits.h"
#include "service/model/refusal.h"
#include "service/model/task_handle.h"

namespace threadmill::service::postgres {

inline absl::Status StoreUnavailable(const char* consequence = "try again") {
  return Refuse(Reason::kStoreUnavailable, "the database is unavailable; ", consequence);
}

// Each call has its own, so there is one watcher at a time.
class StoredTask final : public TaskHandle, public std::enable_shared_from_this<StoredTask> {
 public:
  struct Options {
    bool follow = false;  // It is to be shown the task until that ends.
    bool is_cancel = false;
    bool has_no_request_id = false;  // For a submission.
    std::function<void(std::shared_ptr<StoredTask>)> on_abandon = nullptr;
  };

  explicit StoredTask(Options options) : options_(std::move(options)) {}

  // These change nothing once it has ended or been refused. `charge` is for the row's result.
  void Update(std::shared_ptr<const TaskRow> row, std::optional<Budget::Charge> charge = {}) {
    Change([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      if (!latest_) first_ = row;
      latest_ = std::move(row);
      charge_ = std::move(charge);
    });
  }
  void Refuse(absl::Status refusal, bool may_be_stored = false) {
    Change([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      if (first_) refusal = WithTaskId(refusal, id());
      if ((first_ || may_be_stored) && options_.has_no_request_id) {
        refusal = UnsafeToRepeat(refusal);
      }
      refusal_ = std::move(refusal);
    });
  }

  bool wants_more() const {
    const Lock lock(mutex_);
    return options_.follow && !Reached(Until::kEnded);
  }
  bool is_cancel() const { return options_.is_cancel; }
  bool is_held() const { return held_; }
  // Null until it has been shown the task.
  std::shared_ptr<const TaskRow> latest() const {
    const Lock lock(mutex_);
    return latest_;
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
  void Abandon(WatchId id) override {
    Unwatch(id);
    const std::shared_ptr<const TaskRow> row = latest();
    if (options_.on_abandon && !(row && IsFinal(row->snapshot.state)))
      options_.on_abandon(shared_from_this());
  }
  void SetHeld(bool held) override { held_ = held; }

  bool is_durable() const override { return true; }
  bool is_charged() const override {
    const Lock lock(mutex_);
    return charge_.has_value();
  }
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
    return refusal_.ok() ? latest_->snapshot.state : TaskState::kRefused;
  }
  Snapshot snapshot() const override {
    const std::shared_ptr<const TaskRow> row = latest();
    Snapshot snapshot = row->snapshot;
    snapshot.output.size = std::max(snapshot.output.size, std::ssize(row->output));
    return snapshot;
  }
  LogTail ReadLog(std::int64_t offset) const override {
    const std::shared_ptr<const TaskRow> row = latest();
    return LogTail::After(offset, row->log, row->snapshot.output.log_end);
  }
  // Only a task that has succeeded has any.
  absl::StatusOr<std::string> ReadOutput(int /*attempt*/, std::int64_t offset,
                                         std::int64_t most) const override {
    const std::shared_ptr<const TaskRow> row = latest();
    return row->output.substr(std::min<std::size_t>(offset, row->output.size()), most);
  }
  void Follow(const ChangeListener& listener) override {
    const Lock lock(mutex_);
    listener_ = listener;
  }
  std::int64_t size() const override {
    const std::shared_ptr<const TaskRow> row = latest();
    return std::ssize(row->output) + std::ssize(row->log);
  }

 private:
  bool Reached(Until until) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!refusal_.ok()) return true;
    return latest_ && (until != Until::kEnded || IsFinal(latest_->snapshot.state));
  }

  template <typename F>
  void Change(F change) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::function<void()> wake;
    {
      const Lock lock(mutex_);
      if (Reached(Until::kEnded)) return;
      change();
      if (Reached(until_)) wake.swap(wake_);
      if (const ChangeListener listener = listener_.lock()) (*listener)();
    }
    if (wake) wake();
  }

  const Options options_;
  std::atomic<bool> held_ = false;
  // Written once, before anyone may read it.
  std::shared_ptr<const TaskRow> first_;

  mutable Mutex mutex_;
  std::shared_ptr<const TaskRow> latest_ ABSL_GUARDED_BY(mutex_);
  std::optional<Budget::Charge> charge_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
  Until until_ ABSL_GUARDED_BY(mutex_) = Until::kEnded;
  ChangeListener::weak_type listener_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
