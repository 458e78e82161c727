// A call that sends a task's events until the task has ended.

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "service/api/call.h"
#include "service/api/disk_job.h"
#include "service/api/wire.h"

namespace threadmill::service {

// It keeps only its place in the task's output and log, and a few events that are about to be sent.
class FollowingCall : public Call {
 public:
  using Call::Call;

  void OnSent(bool ok) override;

 protected:
  // A place in a task's output.
  struct Position {
    int attempt = 0;
    std::int64_t offset = 0;
  };

  // The events begin once the task has got as far as `first`. With `kAdmitted`, the call counts as
  // the task's submitter.
  void Follow(TaskRef task, TaskHandle::Until first, Position from);
  bool is_following() const { return task_ != nullptr; }

  void Resume() override;
  void OnOver(bool aborted) override;

  virtual void SendEvent(v1::TaskEvent event) = 0;

  // Has the call woken when it may have to end.
  void Subscribe();
  // An error if the token has been revoked, or the server is exiting.
  absl::Status CheckMayGoOn() const;

 private:
  struct Unsent {
    v1::TaskEvent event;
    Budget::Charge charge = {};
  };

  void OnReached();
  absl::Status CollectEvents();
  absl::Status CollectOutput(const OutputExtent& extent);
  void AddChunk(std::string bytes);

  std::optional<EventBus::Subscription> subscription_;
  TaskRef task_;
  bool is_submitter_ = false;
  std::optional<TaskHandle::WatchId> watch_;
  const std::shared_ptr<std::atomic<bool>> reached_ = std::make_shared<std::atomic<bool>>();
  const std::shared_ptr<std::atomic<bool>> changed_ = std::make_shared<std::atomic<bool>>();
  ChangeListener listener_;
  std::optional<Budget::Charge> result_charge_;

  // What has been sent, or is about to be.
  std::optional<std::pair<TaskState, int>> state_;  // With the attempt count.
  Position position_;
  std::int64_t log_end_ = 0;
  std::optional<Progress> progress_;
  bool ends_with_state_ = false;
  bool has_all_ = false;

  DiskJob<absl::StatusOr<std::string>> reading_;
  std::deque<Unsent> unsent_;
  Budget::Charge sending_;
  bool writing_ = false;
};

}  // namespace threadmill::service
