// A call that sends a task's events until the task has ended.

#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "service/api/call.h"
#include "service/api/disk_job.h"
#include "service/api/wire.h"

namespace threadmill::service {

// Which events a call sends.
enum class Delivery : std::uint8_t {
  kLive,  // All, as they happen.
  // The task, with its log, and then its output if it has succeeded. A submitter waits for the end.
  kResult,
  kAdmission,  // The task, once it is admitted. It goes on without the call.
};

// It keeps only its place in the task's output and log, and a few events that are about to be sent.
class FollowingCall : public Call {
 public:
  FollowingCall(const CallContext& context, Delivery delivery)
      : Call(context), delivery_(delivery) {}

  void OnSent(bool ok) override;
  // For `kResult`, while its first event is being sent: where the output is to begin.
  void SkipOutput(std::int64_t count) { position_.offset = count; }

 protected:
  // A place in a task's output and log.
  struct Position {
    int attempt = 0;
    std::int64_t offset = 0;
    std::int64_t log_offset = 0;
  };

  // The events begin once the task has got as far as `first`. With `kAdmitted`, the call counts as
  // the task's submitter.
  void Follow(TaskRef task, TaskHandle::Until first, Position from);
  Delivery delivery() const { return delivery_; }
  bool is_following() const { return task_ != nullptr; }

  void Resume() override;
  void OnOver(bool aborted) override;

  virtual void SendEvent(v1::TaskEvent event) = 0;

  // Has the call woken when it may have to end.
  void Subscribe() { WakeOn({Event::kClosing, Event::kConfigApplied}); }
  // An error if the token has been revoked, or the server is exiting.
  absl::Status CheckMayGoOn();

 private:
  struct Unsent {
    v1::TaskEvent event;
    Budget::Charge charge = {};
  };

  // What other threads tell it.
  struct Signals {
    std::atomic<bool> reached = false;  // The task has got far enough for the events to begin.
    std::atomic<bool> changed = false;
  };

  void OnReached();
  absl::Status CollectEvents();
  absl::Status CollectLive(const TaskHandle::Snapshot& now);
  absl::Status CollectResult(const TaskHandle::Snapshot& now);
  absl::Status CollectOutput(const OutputExtent& extent);
  void AddChunk(std::string bytes);

  const Delivery delivery_;
  TaskRef task_;
  bool is_submitter_ = false;
  std::optional<TaskHandle::WatchId> watch_;
  const std::shared_ptr<Signals> signals_ = std::make_shared<Signals>();
  bool has_begun_ = false;
  ChangeListener listener_;
  std::optional<Budget::Charge> result_charge_;

  // What has been sent, or is about to be.
  std::optional<std::pair<TaskState, int>> state_;  // With the attempt count.
  Position position_;
  std::int64_t log_end_ = 0;
  std::optional<Progress> progress_;
  bool ends_with_state_ = false;
  bool has_all_ = false;

  bool is_on_disk_ = false;  // The output.
  DiskJob<absl::StatusOr<std::string>> reading_;
  std::list<Unsent> unsent_;
  Budget::Charge sending_;
  bool writing_ = false;
};

}  // namespace threadmill::service
