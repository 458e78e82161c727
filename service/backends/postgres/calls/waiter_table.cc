#include "service/backends/postgres/calls/waiter_table.h"

#include <utility>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

constexpr const char* kReadTasks =
    "SELECT {TASK_COLUMNS}, {SMALL_RESULT} FROM threadmill_tasks WHERE number = ANY (@numbers)";

// A running task always counts as changed, since its log may have.
constexpr const char* kFindChanged = R"(
SELECT number FROM unnest(@numbers, @states, @attempts) AS seen (number, state, attempts)
WHERE (SELECT t.state < {RUNNING} AND t.state = seen.state AND t.attempts = seen.attempts
       FROM threadmill_tasks t WHERE t.number = seen.number) IS NOT TRUE)";

}  // namespace

void WaiterTable::Add(const std::shared_ptr<StoredTask>& task,
                      const std::shared_ptr<const TaskRow>& row) {
  results_.Show(task, row);
  if (IsFinal(row->snapshot.state) || !task->wants_more()) return;
  Entry& entry = entries_[row->key.number];
  if (!entry.row) entry.row = row;  // The oldest that any of them has seen.
  entry.tasks.push_back(task);
}

void WaiterTable::Load(std::span<const Lookup> lookups) {
  std::vector<std::int64_t> numbers;
  for (const Lookup& lookup : lookups) numbers.push_back(lookup.key.number);
  absl::StatusOr<RowsByNumber> rows = Read(numbers);
  for (const auto& [task, key] : lookups) {
    if (!rows.ok()) {
      task->Refuse(StoreUnavailable());
    } else if (const auto& row = (*rows)[key.number];
               row && row->key.create_time == key.create_time && !row->snapshot.is_evicted) {
      Add(task, row);
    } else {
      task->Refuse(UnknownTask(key.ToId()));
    }
  }
}

void WaiterTable::Update(const std::shared_ptr<const TaskRow>& row) {
  const auto found = entries_.find(row->key.number);
  if (found == entries_.end()) return;
  const TaskKey key = std::exchange(found->second.row, row)->key;
  if (key.create_time != row->key.create_time) return Refuse(key.number, UnknownTask(key.ToId()));
  for (const std::weak_ptr<StoredTask>& waiter : found->second.tasks) {
    if (const std::shared_ptr<StoredTask> task = waiter.lock()) results_.Show(task, row);
  }
  if (IsFinal(row->snapshot.state)) entries_.erase(found);
}

void WaiterTable::Refresh(const std::vector<std::int64_t>& numbers) {
  std::vector<std::int64_t> wanted = numbers;
  std::erase_if(wanted, [this](std::int64_t number) { return !entries_.contains(number); });
  absl::StatusOr<RowsByNumber> rows = Read(wanted);
  if (!rows.ok()) return;
  for (const std::int64_t number : wanted) {
    if (const std::shared_ptr<const TaskRow>& row = (*rows)[number]) {
      Update(row);
    } else if (entries_.contains(number)) {
      Refuse(number, UnknownTask(entries_[number].row->key.ToId()));
    }
  }
}

absl::Status WaiterTable::Poll() {
  absl::erase_if(entries_, [](auto& entry) {
    std::erase_if(entry.second.tasks, [](const auto& task) { return task.expired(); });
    return entry.second.tasks.empty();
  });
  const auto seen = [this](auto field) {
    return Bigints(entries_, [&](const auto& entry) { return field(*entry.second.row); });
  };
  const absl::StatusOr<Rows> rows = connection_.Run(
      kFindChanged,
      {{"numbers", seen([](const TaskRow& row) { return row.key.number; })},
       {"states", seen([](const TaskRow& row) { return static_cast<int>(row.snapshot.state); })},
       {"attempts", seen([](const TaskRow& row) { return row.snapshot.attempt_count; })}});
  RETURN_IF_ERROR(rows.status());
  std::vector<std::int64_t> changed;
  for (Row row : *rows) changed.push_back(row.Integer());
  Refresh(changed);
  return absl::OkStatus();
}

void WaiterTable::Dismiss(const std::function<bool(const TaskRow&)>& should_leave) {
  std::vector<std::int64_t> numbers;
  for (const auto& [number, entry] : entries_) {
    if (should_leave(*entry.row)) numbers.push_back(number);
  }
  Refresh(numbers);  // Some may just have ended.
  for (const std::int64_t number : numbers) {
    if (!entries_.contains(number)) continue;
    Entry& entry = entries_[number];
    const absl::Status refusal = service::Refuse(
        Reason::kPoolShutDown, "pool \"", entry.row->pool, "\" is shut down on this replica; task ",
        entry.row->key.ToId(), " is stored, and any replica can answer for it");
    std::erase_if(entry.tasks, [&](const std::weak_ptr<StoredTask>& waiter) {
      const std::shared_ptr<StoredTask> task = waiter.lock();
      if (task && task->is_cancel()) return false;
      if (task) task->Refuse(refusal);
      return true;
    });
  }
}

absl::StatusOr<WaiterTable::RowsByNumber> WaiterTable::Read(
    const std::vector<std::int64_t>& numbers) {
  RowsByNumber tasks;
  if (numbers.empty()) return tasks;
  ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kReadTasks, {{"numbers", Bigints(numbers)}}));
  for (Row row : rows) {
    const std::shared_ptr<TaskRow> task = TaskRow::ReadWithResult(row);
    tasks[task->key.number] = task;
  }
  return tasks;
}

void WaiterTable::Refuse(std::int64_t number, const absl::Status& refusal) {
  const auto entry = entries_.extract(number);
  for (const std::weak_ptr<StoredTask>& waiter : entry.mapped().tasks) {
    if (const std::shared_ptr<StoredTask> task = waiter.lock()) task->Refuse(refusal);
  }
}

}  // namespace threadmill::service::postgres
