// A task as it stood in the database at one instant.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "service/backends/postgres/store/values.h"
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
      "greatest(log_end, length(log)) AS log_end, "
      "coalesce(progress, -1) AS progress, progress_message, history, alarm, rerun_of, "
      "traceparent, worth";
  // Only a pool in priority order keeps a task's priority.
  static constexpr const char* kRequestColumns =
      "timeout_us, params, payload, CASE WHEN rank < -4294967296 THEN 0 ELSE -rank END";
  // As it is stored; -1 is none.
  static std::int64_t Millionths(const std::optional<Progress>& progress) {
    return progress ? std::llround(progress->fraction * 1e6) : -1;
  }

  // Reads `kColumns`.
  static TaskRow Read(Row& row);
  // Reads `kColumns`, output, log, and whether those two were left out.
  static std::shared_ptr<TaskRow> ReadWithResult(Row& row);

  // Reads `kRequestColumns`, which follow the others.
  void ReadRequest(Row& row);

  TaskKey key = {};
  std::string pool = {};
  Request request = {};  // Its handler, request_id, key and queue_timeout.
  TaskHandle::Snapshot snapshot = {};
  std::string output = {};
  std::string log = {};
  bool lacks_result = false;  // Its output and log were not read.
};

}  // namespace threadmill::service::postgres
