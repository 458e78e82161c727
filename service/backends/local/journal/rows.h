// What the journal holds about a task or a schedule.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "service/model/task_selection.h"

namespace threadmill::service::journal {

// A larger payload or output is a file of its own.
inline constexpr std::int64_t kLargestInRow = 256 * kKiB;

// These two give 0 if the bytes belong in the task's row.
inline std::int64_t PayloadFileSize(const Request& request) {
  if (request.payload_file) return request.payload_file->file->size();
  return std::ssize(request.payload) > kLargestInRow ? std::ssize(request.payload) : 0;
}
inline std::int64_t OutputFileSize(TaskState state, std::int64_t output_size) {
  return state == TaskState::kSucceeded && output_size > kLargestInRow ? output_size : 0;
}

// Enough to retain a result, and to find it by its id or its `request_id`.
struct Summary {
  bool has_files() const { return payload_file_size > 0 || output_file_size > 0; }

  std::uint64_t number = 0;
  std::string instance = {};
  TaskState state = TaskState::kQueued;
  bool owes_follow_up = false;
  std::string pool = {};
  std::string handler = {};
  std::string client = {};
  std::string request_id = {};
  std::string fingerprint = {};
  absl::Time create_time = {};
  std::optional<absl::Time> end_time = {};
  std::int64_t size = 0;  // Against `retention.disk_size`.
  bool is_evicted = false;
  bool was_rerun = false;
  std::int64_t payload_file_size = 0;
  std::int64_t output_file_size = 0;
  std::shared_ptr<const Lineage> lineage = {};  // Null for most tasks.
  std::int64_t output_size = 0;
  bool has_forked = false;
};

// All that changes in a task's life, but for its output's bytes.
struct TaskStatus {
  // Its `due_time` is when the latest delay or back-off ended or ends, in any state.
  TaskHandle::Snapshot snapshot = {};
  std::string log = {};
  bool is_cancelling = false;
  bool owes_follow_up = false;
  std::int64_t size = 0;
};

// A payload or an output that is a file is left out.
struct TaskRow {
  Summary summary;
  Request request;
  bool is_upload = false;  // Its request had a `payload_file`.
  TaskStatus status;
  std::string output;
  std::string plan = {};  // As in `TaskOutput`. It is read with the payload.
};

struct TickRow {
  SettledTick tick;
  std::optional<MadeTask> last_task = {};
  std::optional<MadeTask> last_run = {};  // Writing none keeps the one that is stored.
};

}  // namespace threadmill::service::journal
