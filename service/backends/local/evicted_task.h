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

  EvictedTask(std::string id, std::string request_id, const std::string& client,
              const Remains& remains)
      : TaskHandle({.handler = remains.handler, .request_id = std::move(request_id)}, remains.pool,
                   remains.create_time),
        id_(std::move(id)),
        end_time_(remains.end_time) {
    state_ = remains.state;
    request_.SetClient(client);
  }

  std::optional<WatchId> Watch(Until /*until*/, std::function<void()> /*wake*/) override {
    return std::nullopt;
  }
  void Unwatch(WatchId /*id*/, Leaver /*leaver*/) override {}
  void SetHeld(bool /*held*/) override {}
  absl::Status refusal() const override { return absl::OkStatus(); }
  std::string id() const override { return id_; }
  Snapshot snapshot() const override {
    return {.state = state(), .end_time = end_time_, .is_evicted = true};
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
  const absl::Time end_time_;
};

}  // namespace threadmill::service
