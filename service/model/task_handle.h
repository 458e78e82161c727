// A task as a caller sees it, wherever it is kept.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "service/model/outcome.h"
#include "service/model/request.h"
#include "service/model/task_output.h"

namespace threadmill::service {

// Watch it first; once it is admitted, and unless it was refused, read it. A durable task is
// admitted when it has been committed or loaded. Thread-safe, and nothing but `ReadOutput` blocks.
class TaskHandle {
 public:
  enum class Until : std::uint8_t {
    kKnown,     // For a task that was looked up: it can be read.
    kAdmitted,  // Its submitter can be answered, which under `caller_runs` is when it has ended.
    kEnded,
  };
  using WatchId = std::uint64_t;

  // All that changes, at one instant.
  struct Snapshot {
    TaskState state = TaskState::kQueued;
    std::optional<Failure> failure = {};
    std::optional<absl::Time> start_time = {};  // Of the latest attempt.
    std::optional<absl::Time> end_time = {};
    std::optional<absl::Time> due_time = {};  // If it is SCHEDULED.
    int attempt_count = 0;
    std::string thread_name = {};
    OutputExtent output = {};
    bool is_evicted = false;  // It was found by its `request_id`, and has no result any more.
    bool was_rerun = false;
  };

  // Who stops watching. The call that submitted the task may take the task with it.
  enum class Leaver : std::uint8_t { kObserver, kSubmitter };

  virtual ~TaskHandle() = default;

  // Offers a task that was just submitted to its pool. It is a step of its own so that many can be
  // offered in a row, which wakes the pool's threads once. It does nothing for any other task.
  virtual void Start() {}

  // Has `wake` called once, on any thread, when the task gets that far, ends or is refused; it must
  // not block. If the task is there already, it is not called and the result is empty.
  virtual std::optional<WatchId> Watch(Until until, std::function<void()> wake) = 0;
  // `wake` may still be called, if it is on its way.
  virtual void Unwatch(WatchId id, Leaver leaver) = 0;
  // For a watcher that has no room for more results. While held, a queued task does not start, and
  // a large result stays in the database. That ends when the submitter leaves.
  virtual void SetHeld(bool held) = 0;

  // OK unless the caller is to get this error in place of the task.
  virtual absl::Status refusal() const = 0;
  virtual std::string id() const = 0;
  virtual Snapshot snapshot() const = 0;
  // As in `TaskOutput`.
  virtual LogTail ReadLog(std::int64_t offset) const = 0;
  virtual absl::StatusOr<std::string> ReadOutput(int attempt, std::int64_t offset,
                                                 std::int64_t most) const = 0;
  virtual void Follow(const ChangeListener& listener) = 0;
  // The bytes of its result that are in memory. Read this only in a final state.
  virtual std::int64_t size() const = 0;

  const std::string& pool_name() const { return *pool_name_.load(); }
  absl::Time create_time() const { return create_time_; }
  // Read more than its handler and request_id only in state RETURNED.
  const Request& request() const { return request_; }
  TaskState state() const { return state_; }
  // Whether it outlives this process.
  bool is_durable() const { return is_durable_; }
  // Whether this handle counts its result against the `Budget`.
  bool is_charged() const { return is_charged_; }

 protected:
  TaskHandle(Request&& request, const std::string* pool_name, absl::Time create_time)
      : request_(std::move(request)), pool_name_(pool_name), create_time_(create_time) {}

  // These three are set before anyone may read them.
  Request request_;
  std::atomic<const std::string*> pool_name_;  // A stored task follows its handler to a new pool.
  absl::Time create_time_;

  std::atomic<bool> is_durable_ = false;  // A task that forks becomes so.
  std::atomic<bool> is_charged_ = false;
  std::atomic<TaskState> state_ = TaskState::kQueued;
};

using TaskRef = std::shared_ptr<TaskHandle>;
using Tasks = std::vector<TaskRef>;

}  // namespace threadmill::service
