#include "service/backends/postgres/store/task_row.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "service/model/attempt_history.h"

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

TaskKey TaskKey::Read(const Row& row) {
  return {row.Bigint("number"), row.Time("create_time").value_or(absl::Time())};
}

TaskState ReadState(const Row& row) {
  const std::string_view name = row.View("state");
  for (const auto& [state, known] : kTaskStates) {
    if (name == known) return state;
  }
  return TaskState::kScheduled;
}

TaskRow TaskRow::Read(const Row& row) {
  TaskRow task = {.key = TaskKey::Read(row),
                  .pool = row.Bytes("pool"),
                  .request = {.handler = row.Bytes("handler"),
                              .payload = row.Bytes("payload"),
                              .params = DecodeParams(row.View("params")),
                              .request_id = row.Bytes("request_id"),
                              .key = row.Bytes("key"),
                              .content_type = row.Bytes("content_type"),
                              .timeout = row.Interval("timeout"),
                              .queue_timeout = row.Interval("queue_timeout"),
                              .priority = row.Integer("priority")},
                  .snapshot = {.state = ReadState(row),
                               .start_time = row.Time("start_time"),
                               .end_time = row.Time("end_time"),
                               .attempt_count = row.Integer("attempt_count"),
                               .thread_name = row.Bytes("thread_name"),
                               .is_evicted = row.Boolean("is_evicted")},
                  .output = row.Bytes("output"),
                  .log = row.Bytes("log"),
                  .lacks_result = row.Boolean("lacks_result"),
                  .lacks_params = row.Boolean("lacks_params"),
                  .due_time = row.Time("due_time").value_or(absl::Time()),
                  .expire_time = row.Time("expire_time"),
                  .size = row.Bigint("size"),
                  .lease = row.Bigint("lease"),
                  .lost_lease_count = row.Integer("lost_lease_count"),
                  .is_submitted = row.View("state") == "submitted",
                  .is_unsent = row.Has("worker_connection") && row.Bigint("worker_connection") == 0,
                  .is_waiting_parent = row.Has("lease") && row.Bigint("lease") == 0,
                  .is_cancelling = row.Boolean("is_cancelling"),
                  .is_awaited = row.Boolean("is_awaited"),
                  .is_fair = row.Boolean("is_fair")};
  task.request.SetClient(row.Bytes("client"));
  if (row.Has("has_follow_up")) task.has_follow_up = row.Boolean("has_follow_up");
  if (std::string id = row.Bytes("rerun_of"); !id.empty())
    task.request.origin = std::make_shared<Origin>(Origin{std::move(id)});
  task.request.SetTrace(TraceContext::Parse(row.Bytes("traceparent")));
  if (const std::string_view lineage = row.View("lineage"); !lineage.empty())
    task.request.SetLineage(Lineage::Decode(lineage));

  TaskHandle::Snapshot& snapshot = task.snapshot;
  snapshot.was_rerun = row.Boolean("was_rerun");
  if (snapshot.state == TaskState::kScheduled) snapshot.due_time = task.due_time;
  if (snapshot.state == TaskState::kCancelled) {
    snapshot.failure = Cancelled();
  } else if (snapshot.state == TaskState::kExpired) {
    snapshot.failure = WaitedTooLong(task.request.queue_timeout);
  } else if (std::string reason = row.Bytes("failure_reason"); !reason.empty()) {
    snapshot.failure = Failure::FromStored(std::move(reason), row.Bytes("failure_message"),
                                           row.Integer("failure_code"));
  }

  OutputExtent& extent = snapshot.output;
  extent.log_end = row.Bigint("log_end");
  extent.history = DecodeHistory(row.Bytes("history"));
  extent.children = Children::Decode(row.Bytes("children"));
  if (row.Has("progress"))
    extent.progress = {std::bit_cast<double>(row.Bigint("progress")),
                       row.Bytes("progress_message")};
  extent.attempt = task.attempt_number();
  extent.size = row.Has("chunk_attempt") && row.Integer("chunk_attempt") == extent.attempt
                    ? row.Bigint("chunks_end")
                    : row.Bigint("output_size");
  return task;
}

int TaskRow::attempt_number() const {
  const AttemptHistory& history = snapshot.output.history;
  const int running = state() == TaskState::kRunning && !snapshot.output.children ? 1 : 0;
  return std::max(snapshot.attempt_count, history ? history->back().number + running : 0);
}

}  // namespace threadmill::service::postgres
