#include "service/backends/postgres/calls/result_reader.h"

#include <algorithm>
#include <set>

#include "service/backends/postgres/store/result_queries.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::chrono::milliseconds kRoomCheckInterval(5);

}  // namespace

absl::Status UnknownTask(const std::string& id) {
  return Refuse(Reason::kUnknownTask, "task ", Quoted(id),
                " is not in the database; its result is not retained, or it was never accepted");
}

void ResultReader::Show(const std::shared_ptr<StoredTask>& task,
                        const std::shared_ptr<const TaskRow>& row) {
  if (row->lacks_result || !TryShow(*task, row))
    unread_.push_back({task, row->key, row->request.client()});
}

bool ResultReader::TryShow(StoredTask& task, const std::shared_ptr<const TaskRow>& row) {
  const std::int64_t size = std::ssize(row->output) + std::ssize(row->log);
  if (size <= kSmallResult || !IsFinal(row->snapshot.state)) {
    task.Update(row);
  } else if (!task.is_held() && HasRoom(row->request.client())) {
    task.Update(row, context_.budget.Hold(size, row->request.client()));
  } else {
    return false;
  }
  return true;
}

bool ResultReader::HasRoom(const std::string& client) const {
  return context_.budget.room(context_.replica.Get()->limits, client) >= 0;
}

Deadline ResultReader::Step() {
  unread_.remove_if([](const Unread& unread) { return unread.task.expired(); });
  std::set<std::string> full;  // The clients that have no room.
  const auto next = std::ranges::find_if(unread_, [&](const Unread& unread) {
    const std::shared_ptr<StoredTask> task = unread.task.lock();
    if (!task || task->is_held() || full.contains(unread.client)) return false;
    if (HasRoom(unread.client)) return true;
    full.insert(unread.client);
    return false;
  });
  const bool reads = next != unread_.end();
  if (reads) Read(next->key);
  if (unread_.empty()) return kNever;
  if (Clock::now() >= next_keep_) {
    next_keep_ = After(std::chrono::seconds(1));
    std::vector<std::int64_t> numbers;
    for (const Unread& unread : unread_) numbers.push_back(unread.key.number);
    KeepResults(connection_, numbers);
    connection_.Flush().IgnoreError();
  }
  return reads && connection_.is_open() ? Clock::now() : After(kRoomCheckInterval);
}

void ResultReader::Read(TaskKey key) {
  std::shared_ptr<const TaskRow> result;
  auto rows = ReadTasks(connection_, {&key.number, 1}, kNoLimit).Get();
  if (rows.ok() && !rows->empty() && rows->front().key.create_time == key.create_time)
    result = std::make_shared<TaskRow>(std::move(rows->front()));
  const absl::Status error = rows.ok() ? UnknownTask(key.ToId()) : StoreUnavailable();
  unread_.remove_if([&](const Unread& unread) {
    const std::shared_ptr<StoredTask> task =
        unread.key.number == key.number ? unread.task.lock() : nullptr;
    if (!task) return false;
    if (result) return TryShow(*task, result);
    if (absl::IsUnavailable(error) && task->latest()) return false;  // It waits through an outage.
    task->Refuse(error);
    return true;
  });
}

}  // namespace threadmill::service::postgres
