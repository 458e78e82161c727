// What `retention.request_id_age` keeps of a task in memory.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "service/model/task_handle.h"

namespace threadmill::service {

class EvictedTask final : public TaskHandle {
 public:
  struct Remains {
    std::string handler;
    const std::string* pool = nullptr;
    TaskState state = TaskState::kQueued;
    absl::Time create_time;
    absl::Time end_time;
  };

  EvictedTask(std::string id, std::string request_id, Remains remains)
      : id_(std::move(id)),
        remains_(std::move(remains)),
        request_{.handler = remains_.handler, .request_id = std::move(request_id)} {}

  std::optional<WatchId> Watch(Until /*until*/, std::function<void()> /*wake*/) override {
    return std::nullopt;
  }
  void Unwatch(WatchId /*id*/) override {}
  void Abandon(WatchId /*id*/) override {}
  void SetHeld(bool /*held*/) override {}
  bool is_durable() const override { return false; }
  bool is_charged() const override { return false; }
  absl::Status refusal() const override { return absl::OkStatus(); }
  std::string id() const override { return id_; }
  const std::string& pool_name() const override { return *remains_.pool; }
  absl::Time create_time() const override { return remains_.create_time; }
  const Request& request() const override { return request_; }
  TaskState state() const override { return remains_.state; }
  Snapshot snapshot() const override {
    return {.state = remains_.state, .end_time = remains_.end_time, .is_evicted = true};
  }
  LogTail ReadLog(std::int64_t /*offset*/) const override { return {}; }
  absl::StatusOr<std::string> ReadOutput(int /*attempt*/, std::int64_t /*offset*/,
                                         std::int64_t /*most*/) const override {
    return "";
  }
  void Follow(const ChangeListener& /*listener*/) override {}
  std::int64_t size() const override { return 0; }

 private:
  const std::string id_;
  const Remains remains_;
  const Request request_;
};

}  // namespace threadmill::service
