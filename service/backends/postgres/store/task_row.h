// A task as it stood in the database at one instant.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "service/backends/postgres/store/values.h"
#include "service/execution/task_log.h"
#include "service/model/request.h"
#include "service/model/task_handle.h"

namespace threadmill::service::postgres {

// The time keeps an id from naming another task in a database that was emptied or restored.
struct TaskKey {
  static constexpr const char* kPrefix = "pg-";
  static std::optional<TaskKey> Parse(const std::string& id);
  std::string ToId() const;

  std::int64_t number = 0;
  absl::Time create_time = {};
};

struct TaskRow {
  static constexpr const char* kColumns =
      "number, create_time, pool, handler, coalesce(request_id, sql_request_id) AS request_id, "
      "key, queue_timeout_us, state, attempts, "
      "start_time, end_time, thread_name, failure_reason, failure_message, failure_code, "
      "log_end, coalesce(progress, -1) AS progress, progress_message, history, alarm, rerun_of, "
      "traceparent, worth";
  // Only a pool in priority order keeps a task's priority.
  static constexpr const char* kRequestColumns =
      "timeout_us, params, payload, CASE WHEN rank < -4294967296 THEN 0 ELSE -rank END";
  // As it is stored; -1 is none.
  static std::int64_t Millionths(const std::optional<Progress>& progress) {
    return progress ? std::llround(progress->fraction * 1e6) : -1;
  }

  // An earlier version stores a log without saying where it ends.
  std::int64_t log_end() const { return std::max(snapshot.output.log_end, std::ssize(log)); }

  // Reads `kColumns`.
  static TaskRow Read(Row& row);
  // Reads `kColumns`, output, log, and whether those two were left out.
  static std::shared_ptr<TaskRow> ReadWithResult(Row& row);

  // Reads `kRequestColumns`, which follow the others.
  void ReadRequest(Row& row);

  // For the replica that has committed its end.
  void LogIfUnsuccessful() const {
    if (snapshot.failure) LogUnsuccessful(key.ToId(), request, snapshot.state, *snapshot.failure);
  }

  TaskKey key = {};
  std::string pool = {};
  Request request = {};  // Its handler, request_id, key and queue_timeout.
  TaskHandle::Snapshot snapshot = {};
  std::string output = {};
  std::string log = {};
  bool lacks_result = false;  // It has a large one, which was not read.
};

}  // namespace threadmill::service::postgres
