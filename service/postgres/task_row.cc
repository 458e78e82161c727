#include "service/postgres/task_row.h"

#include <openssl/sha.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "service/tasks/attempt.h"

namespace threadmill::service::postgres {
namespace {

constexpr int kLengthWidth = 4;

std::string TakeString(std::string_view& bytes) {
  const auto take = [&bytes](std::size_t size) {
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  return std::string(take(ReadBigEndian(take(kLengthWidth))));
}

std::string Sha256(const std::string& bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

}  // namespace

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
  Failure failure = {
      .reason = row.Bytes(), .message = row.Bytes(), .code = static_cast<int>(row.Integer())};
  if (progress.state == TaskState::kCancelled) {
    failure = Cancelled();
  } else if (progress.state == TaskState::kExpired) {
    failure = WaitedTooLong(task.request.queue_timeout);
  }
  if (!failure.reason.empty()) progress.failure = std::move(failure);
  return task;
}

std::shared_ptr<TaskRow> TaskRow::ReadWithResult(Row& row) {
  auto task = std::make_shared<TaskRow>(Read(row));
  task->output = row.Bytes();
  task->log = row.Bytes();
  return task;
}

std::string EncodeParams(const StringMap& params) {
  std::string bytes;
  for (const auto& [name, value] : params) {
    for (const std::string* text : {&name, &value}) {
      AppendBigEndian(bytes, text->size(), kLengthWidth);
      bytes += *text;
    }
  }
  return bytes;
}

StringMap DecodeParams(std::string_view bytes) {
  StringMap params;
  while (!bytes.empty()) {
    std::string& value = params[TakeString(bytes)];
    value = TakeString(bytes);
  }
  return params;
}

// It is stored, so it must never change.
std::string Fingerprint(const Request& request) {
  return Sha256(absl::StrCat(Sha256(request.payload), Sha256(EncodeParams(request.params)),
                             request.timeout.count(), " ", request.queue_timeout.count(), " ",
                             request.priority, " ", request.delay.count(), " ", request.handler));
}

void CountEnd(const Layout& layout, const TaskRow& task) {
  const auto route = layout.routes.find(task.request.handler);
  if (route == layout.routes.end() || route->second->config.pool != task.pool) return;
  ++route->second->counters->ended(task.progress.state);
}

}  // namespace threadmill::service::postgres
