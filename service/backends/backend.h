// Where tasks are kept: on this server, or in PostgreSQL.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/backends/pool.h"
#include "service/base/clock.h"
#include "service/model/events.h"
#include "service/model/task_selection.h"

namespace threadmill::service {

// What these refer to outlives the backend.
struct BackendContext {
  ServiceClock& clock;
  EventBus& events;
  Budget& budget;
  Spool& spool;
  const std::string instance;  // Names this process.
  // A task as a JSON object, with an empty `output` and no `request`.
  std::string (*const describe)(const TaskHandle&);
  Tracer* const tracer;  // Null without tracing.
};

struct JournalFigures {
  bool is_up = true;
  std::int64_t commits = 0;
  std::int64_t errors = 0;
  std::int64_t bytes = 0;         // Of all its files.
  std::int64_t result_bytes = 0;  // What counts against `retention.disk_size`.
  std::int64_t orphaned_tasks = 0;
};

// What another replica last said of itself.
struct ReplicaReport {
  std::string bytes;
  Duration age;
};

// Thread-safe; only `List`, `ApplyToAll`, `Rerun` and `FindRequest` block. A refusal comes at once,
// or later through the task's handle.
class Backend {
 public:
  // Its pools must have been shut down, and their threads must have ended.
  virtual ~Backend() = default;

  virtual absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                           const PoolConfig& config) = 0;
  // After each load of the configuration. `pools` are those of every backend.
  virtual void Configure(const Config& config, const Pools& pools) = 0;

  // The task that `request` repeats; REQUEST_ID_REUSED if another request has its `request_id`; or
  // else the error `otherwise`. It leaves `request` as it is, unless it returns a handle.
  virtual absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) = 0;

  // Whether `id` has the form of this backend's.
  virtual bool Owns(const std::string& id) const = 0;
  // These two take another's task for an unknown one, by `MaySee` for `caller`. The handle may be
  // watched as far as `until`.
  virtual absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until,
                                       const std::string& caller) = 0;
  virtual absl::StatusOr<TaskRef> Cancel(const std::string& id, const std::string& caller) = 0;
  // Cancels the unfinished tasks that match, newest first so that none starts in the place of
  // another; or wakes the SCHEDULED ones. Returns how many; with `count_only`, how many it would.
  virtual absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                                  bool count_only) = 0;
  // Submits again those that match and have ended without success, oldest first, and each once at
  // most. It adds to `result`.
  virtual absl::Status Rerun(const TaskSelection& selection, bool count_only,
                             RerunResult& result) = 0;
  // Nothing if the task has succeeded, or is gone.
  virtual absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) = 0;

  // The next few admitted tasks after the one whose id is `after`, or from the first if that is
  // empty. None means that there are no more. FAILED_PRECONDITION if `after` is a task that only
  // another replica had.
  virtual absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) = 0;

  // The server has begun to exit, and stops every attempt at `deadline`. Call it before the pools
  // are shut down. What is stored and has not run by then stays stored.
  virtual void BeginExit(Deadline /*deadline*/) {}

  // Nothing if it has no journal. It may block.
  virtual std::optional<JournalFigures> journal_figures() const { return std::nullopt; }
  // Those of the other replicas that share its tasks. It blocks.
  virtual absl::StatusOr<std::vector<ReplicaReport>> ReadReports() {
    return std::vector<ReplicaReport>();
  }
  // Whether the latest attempt to reach the tasks worked.
  virtual bool IsUp() const = 0;
  virtual std::int64_t evictions() const = 0;
};

}  // namespace threadmill::service
