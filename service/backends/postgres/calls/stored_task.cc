#include "service/backends/postgres/calls/stored_task.h"

#include <algorithm>
#include <utility>

namespace threadmill::service::postgres {

StoredTask::StoredTask(Options options)
    : TaskHandle({}, nullptr, {}), options_(std::move(options)) {
  is_durable_ = true;
}

void StoredTask::Update(std::shared_ptr<const TaskRow> row, std::optional<Budget::Charge> charge) {
  Change([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!first_) {
      first_ = row;
      request_ = row->request;
      pool_name_ = &row->pool;
      create_time_ = row->key.create_time;
    }
    latest_ = std::move(row);
    charge_ = std::move(charge);
    is_charged_ = charge_.has_value();
    state_ = latest_->snapshot.state;
  });
}

void StoredTask::Refuse(absl::Status refusal, bool may_be_stored) {
  Change([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (first_) refusal = WithTaskId(refusal, id());
    if ((first_ || may_be_stored) && options_.has_no_request_id) refusal = UnsafeToRepeat(refusal);
    refusal_ = std::move(refusal);
    state_ = TaskState::kRefused;
  });
}

void StoredTask::Change(absl::FunctionRef<void()> change) {
  std::function<void()> wake;
  {
    const Lock lock(mutex_);
    if (IsFinal(state())) return;
    change();
    if (Reached(until_)) wake.swap(wake_);
    if (const ChangeListener listener = listener_.lock()) (*listener)();
  }
  if (wake) wake();
}

std::shared_ptr<const TaskRow> StoredTask::latest() const {
  const Lock lock(mutex_);
  return latest_;
}

std::optional<TaskHandle::WatchId> StoredTask::Watch(Until until, std::function<void()> wake) {
  const Lock lock(mutex_);
  if (Reached(until)) return std::nullopt;
  until_ = until;
  wake_ = std::move(wake);
  return 0;
}

void StoredTask::Unwatch(WatchId /*id*/, Leaver leaver) {
  {
    const Lock lock(mutex_);
    wake_ = nullptr;
    if (latest_ && IsFinal(latest_->snapshot.state)) return;
  }
  if (leaver == Leaver::kSubmitter && options_.on_abandon) options_.on_abandon(shared_from_this());
}

absl::Status StoredTask::refusal() const {
  const Lock lock(mutex_);
  return refusal_;
}

TaskHandle::Snapshot StoredTask::snapshot() const {
  const std::shared_ptr<const TaskRow> row = latest();
  Snapshot snapshot = row->snapshot;
  snapshot.output.size = std::max(snapshot.output.size, std::ssize(row->output));
  return snapshot;
}

LogTail StoredTask::ReadLog(std::int64_t offset) const {
  const std::shared_ptr<const TaskRow> row = latest();
  return LogTail::After(offset, row->log, row->snapshot.output.log_end);
}

// While the task runs, the first call for a place gives nothing. The listener hears when it is
// read.
absl::StatusOr<std::string> StoredTask::ReadOutput(int attempt, std::int64_t offset,
                                                   std::int64_t most) const {
  const std::shared_ptr<const TaskRow> row = latest();
  if (attempt != row->snapshot.output.attempt) return "";
  if (row->state() != TaskState::kRunning || !options_.read_chunk)
    return row->output.substr(std::min<std::size_t>(offset, row->output.size()), most);
  const OutputPlace place = {row->key.number, attempt, offset};
  {
    const Lock lock(mutex_);
    if (chunk_place_ == place && !chunk_.empty()) return std::exchange(chunk_, {}).substr(0, most);
    if (std::exchange(is_reading_, true)) return "";
  }
  options_.read_chunk(shared_from_this(), place);
  return "";
}

void StoredTask::SetChunk(OutputPlace place, std::string bytes) const {
  const Lock lock(mutex_);
  is_reading_ = false;
  chunk_place_ = place;
  chunk_ = std::move(bytes);
  if (const ChangeListener listener = listener_.lock(); listener && !chunk_.empty()) (*listener)();
}

bool StoredTask::is_watched() const {
  const Lock lock(mutex_);
  return !listener_.expired();
}

void StoredTask::Follow(const ChangeListener& listener) {
  const Lock lock(mutex_);
  listener_ = listener;
}

std::int64_t StoredTask::size() const {
  const std::shared_ptr<const TaskRow> row = latest();
  return std::ssize(row->output) + std::ssize(row->log);
}

TaskRef AsTask(std::shared_ptr<const TaskRow> row) {
  const auto task = std::make_shared<StoredTask>(StoredTask::Options());
  task->Update(std::move(row));
  return task;
}

JobStore::Ended AsEnded(const std::shared_ptr<const TaskRow>& row) {
  return {row->key.number, AsTask(row), row->request};
}

}  // namespace threadmill::service::postgres
