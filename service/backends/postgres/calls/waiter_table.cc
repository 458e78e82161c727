#include "service/backends/postgres/calls/waiter_table.h"

#include <algorithm>
#include <utility>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/store/claim_queries.h"

namespace threadmill::service::postgres {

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
  for (const auto& [task, key, is_repeat] : lookups) {
    if (!rows.ok()) {
      task->Refuse(StoreUnavailable());
    } else if (const auto& row = (*rows)[key.number];
               row && row->key.create_time == key.create_time && task->MayShow(*row) &&
               (is_repeat || !row->snapshot.is_evicted)) {
      Add(task, row);
    } else {
      task->Refuse(is_repeat ? RequestIdIsBusy() : UnknownTask(key.ToId()));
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

absl::StatusOr<bool> WaiterTable::Poll() {
  std::vector<const TaskRow*> seen;
  std::vector<std::int64_t> watched;
  absl::erase_if(entries_, [&](auto& entry) {
    bool is_watched = false;
    std::erase_if(entry.second.tasks, [&](const std::weak_ptr<StoredTask>& waiter) {
      const std::shared_ptr<StoredTask> task = waiter.lock();
      is_watched |= task && task->is_watched();
      return !task;
    });
    if (is_watched) watched.push_back(entry.first);
    // Most tasks end, with a hint, before their second poll.
    const bool is_due = !std::exchange(entry.second.is_new, false) || is_watched;
    if (is_due && !entry.second.tasks.empty()) seen.push_back(entry.second.row.get());
    return entry.second.tasks.empty();
  });
  ASSIGN_OR_RETURN(const std::vector<std::int64_t> changed, FindChanged(connection_, seen).Get());
  Refresh(changed);
  if (watched.empty()) return false;
  std::ranges::sort(watched);
  ASSIGN_OR_RETURN(const auto newly_watched, RenewWatches(connection_, watched).Get());
  return !newly_watched.empty();
}

void WaiterTable::Dismiss(const std::function<bool(const TaskRow&)>& should_leave) {
  std::vector<std::int64_t> numbers;
  for (const auto& [number, entry] : entries_) {
    if (should_leave(*entry.row)) numbers.push_back(number);
  }
  Refresh(numbers);  // Some may just have started or ended.
  for (const std::int64_t number : numbers) {
    if (!entries_.contains(number) || !should_leave(*entries_[number].row)) continue;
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
  ASSIGN_OR_RETURN(std::vector<TaskRow> rows, ReadTasks(connection_, numbers, kSmallResult).Get());
  for (TaskRow& row : rows) {
    const std::int64_t number = row.key.number;
    tasks[number] = std::make_shared<TaskRow>(std::move(row));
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
