#include "service/backends/postgres/task_row.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace threadmill::service::postgres {

std::optional<TaskKey> TaskKey::Parse(const std::string& id) {
  const std::vector<std::string> parts = absl::StrSplit(id, absl::MaxSplits('-', 2));
  TaskKey key;
  std::int64_t time = 0;
  if (parts.size() != 3 || !absl::SimpleHexAtoi(parts[1], &time) ||
      !absl::SimpleAtoi(parts[2], &key.number) || time >> 56 != 0) {  // Within PostgreSQL's range.
    return std::nullopt;
  }
  key.create_time = absl::FromUnixMicros(time);
  return key.ToId() == id ? std::optional(key) : std::nullopt;
}

std::string TaskKey::ToId() const {
  return absl::StrCat(kPrefix, absl::Hex(absl::ToUnixMicros(create_time)), "-", number);
}

TaskRow TaskRow::Read(Row& row) {
  TaskRow task = {.key = {.number = row.Integer(), .create_time = *row.Time()},
                  .pool = row.Bytes()};
  task.request.handler = row.Bytes();
  task.request.request_id = row.Bytes();
  task.request.queue_timeout = std::chrono::microseconds(row.Integer());
  TaskHandle::Progress& progress = task.progress;
  progress.state = static_cast<TaskState>(row.Integer());
  progress.attempt_count = static_cast<int>(row.Integer());
  progress.start_time = row.Time();
  progress.end_time = row.Time();
  progress.thread_name = row.Bytes();
  std::string reason = row.Bytes();
  std::string message = row.Bytes();
  const auto code = static_cast<int>(row.Integer());
  if (progress.state == TaskState::kCancelled) {
    progress.failure = Cancelled();
  } else if (progress.state == TaskState::kExpired) {
    progress.failure = WaitedTooLong(task.request.queue_timeout);
  } else if (!reason.empty()) {
    progress.failure = Failure::FromStored(std::move(reason), std::move(message), code);
  }
  return task;
}

std::shared_ptr<TaskRow> TaskRow::ReadWithResult(Row& row) {
  auto task = std::make_shared<TaskRow>(Read(row));
  task->output = row.Bytes();
  task->log = row.Bytes();
  task->lacks_result = row.Integer() != 0;
  return task;
}

}  // namespace threadmill::service::postgres
