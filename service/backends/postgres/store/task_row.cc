#include "service/backends/postgres/store/task_row.h"

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/backends/postgres/store/attempt_history.h"
#include "service/model/limits.h"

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
  task.request.key = row.Bytes();
  task.request.queue_timeout = std::chrono::microseconds(row.Integer());
  TaskHandle::Snapshot& snapshot = task.snapshot;
  snapshot.state = static_cast<TaskState>(row.Integer());
  snapshot.attempt_count = static_cast<int>(row.Integer());
  snapshot.start_time = row.Time();
  snapshot.end_time = row.Time();
  snapshot.thread_name = row.Bytes();
  std::string reason = row.Bytes();
  std::string message = row.Bytes();
  const auto code = static_cast<int>(row.Integer());
  snapshot.output = {.attempt = snapshot.attempt_count, .log_end = row.Integer()};
  Progress progress = {static_cast<double>(row.Integer()) / 1e6, row.Bytes()};
  if (progress.fraction >= 0) snapshot.output.progress = std::move(progress);
  snapshot.output.history = DecodeHistory(row.Bytes());
  const std::optional<absl::Time> alarm = row.Time();
  if (snapshot.state == TaskState::kScheduled) snapshot.due_time = alarm;
  if (std::string id = row.Bytes(); !id.empty())
    task.request.origin = std::make_shared<Origin>(Origin{std::move(id)});
  task.request.SetTrace(TraceContext::Parse(row.Bytes()));
  snapshot.is_evicted = row.Integer() == static_cast<int>(EvictionOrder::kEvicted);
  if (snapshot.state == TaskState::kCancelled) {
    snapshot.failure = Cancelled();
  } else if (snapshot.state == TaskState::kExpired) {
    snapshot.failure = WaitedTooLong(task.request.queue_timeout);
  } else if (!reason.empty()) {
    snapshot.failure = Failure::FromStored(std::move(reason), std::move(message), code);
  }
  return task;
}

void TaskRow::ReadRequest(Row& row) {
  request.timeout = std::chrono::microseconds(row.Integer());
  request.params = DecodeParams(row.Bytes());
  request.payload = row.Bytes();
  request.priority = static_cast<int>(row.Integer());
}

std::shared_ptr<TaskRow> TaskRow::ReadWithResult(Row& row) {
  auto task = std::make_shared<TaskRow>(Read(row));
  task->output = row.Bytes();
  task->log = row.Bytes();
  task->lacks_result = row.Integer() != 0;
  return task;
}

}  // namespace threadmill::service::postgres
