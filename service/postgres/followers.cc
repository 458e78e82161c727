#include "service/postgres/followers.h"

#include <utility>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {

absl::Status UnknownTask(const std::string& id) {
  return Refuse(Reason::kUnknownTask, "task ", Quoted(id),
                " is not in the database; its result is not retained, or it was never accepted");
}

void Followers::Show(const std::shared_ptr<StoredTask>& task,
                     const std::shared_ptr<const TaskRow>& row) {
  task->Show(row);
  if (!task->wants_more()) return;
  Followed& followed = followed_[row->key.number];
  if (!followed.row) followed.row = row;  // The oldest that any of them has seen.
  followed.tasks.push_back(task);
}

void Followers::Load(std::span<const Lookup> lookups) {
  std::vector<std::int64_t> numbers;
  for (const Lookup& lookup : lookups) numbers.push_back(lookup.key.number);
  absl::StatusOr<RowsByNumber> rows = Read(numbers);
  for (const auto& [task, key] : lookups) {
    if (!rows.ok()) {
      task->Refuse(StoreUnavailable());
    } else if (const auto& row = (*rows)[key.number];
               row && row->key.create_time == key.create_time) {
      Show(task, row);
    } else {
      task->Refuse(UnknownTask(key.ToId()));
    }
  }
}

void Followers::Update(const std::shared_ptr<const TaskRow>& row) {
  const auto found = followed_.find(row->key.number);
  if (found == followed_.end()) return;
  const TaskKey key = std::exchange(found->second.row, row)->key;
  if (key.create_time != row->key.create_time) return Refuse(key.number, UnknownTask(key.ToId()));
  for (const std::weak_ptr<StoredTask>& follower : found->second.tasks) {
    if (const std::shared_ptr<StoredTask> task = follower.lock()) task->Show(row);
  }
  if (IsFinal(row->progress.state)) followed_.erase(found);
}

void Followers::Refresh(const std::vector<std::int64_t>& numbers) {
  std::vector<std::int64_t> wanted = numbers;
  std::erase_if(wanted, [this](std::int64_t number) { return !followed_.contains(number); });
  absl::StatusOr<RowsByNumber> rows = Read(wanted);
  if (!rows.ok()) return;
  for (const std::int64_t number : wanted) {
    if (const std::shared_ptr<const TaskRow>& row = (*rows)[number]) {
      Update(row);
    } else if (followed_.contains(number)) {
      Refuse(number, UnknownTask(followed_[number].row->key.ToId()));
    }
  }
}

absl::Status Followers::Poll() {
  absl::erase_if(followed_, [](auto& entry) {
    std::erase_if(entry.second.tasks, [](const auto& task) { return task.expired(); });
    return entry.second.tasks.empty();
  });
  // A running task is always read again, for its log.
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(
                       R"(SELECT number FROM unnest($1, $2, $3) AS seen (number, state, attempts)
             WHERE (SELECT t.state < 3 AND t.state = seen.state AND t.attempts = seen.attempts
                    FROM threadmill_tasks t WHERE t.number = seen.number) IS NOT TRUE)",
                       Bigints(followed_, [](const auto& entry) { return entry.first; }),
                       Bigints(followed_,
                               [](const auto& entry) {
                                 return static_cast<int>(entry.second.row->progress.state);
                               }),
                       Bigints(followed_, [](const auto& entry) {
                         return entry.second.row->progress.attempt_count;
                       })));
  std::vector<std::int64_t> changed(rows.size());
  for (int i = 0; i < rows.size(); ++i) changed[i] = rows[i].Integer();
  Refresh(changed);
  return absl::OkStatus();
}

void Followers::Dismiss(const std::function<bool(const TaskRow&)>& hopeless) {
  std::vector<std::int64_t> numbers;
  for (const auto& [number, followed] : followed_) {
    if (hopeless(*followed.row)) numbers.push_back(number);
  }
  Refresh(numbers);  // Some may just have ended.
  for (const std::int64_t number : numbers) {
    if (!followed_.contains(number)) continue;
    const TaskRow& row = *followed_[number].row;
    Refuse(number, service::Refuse(Reason::kPoolShutDown, "pool \"", row.pool,
                                   "\" is shut down on this replica; task ", row.key.ToId(),
                                   " is stored, and any replica can answer for it"));
  }
}

absl::StatusOr<Followers::RowsByNumber> Followers::Read(const std::vector<std::int64_t>& numbers) {
  RowsByNumber tasks;
  if (numbers.empty()) return tasks;
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run("SELECT" TASK_COLUMNS ", output, log FROM threadmill_tasks "
                                   "WHERE number = ANY ($1)",
                                   Bigints(numbers)));
  for (int i = 0; i < rows.size(); ++i) {
    Row row = rows[i];
    const auto task = std::make_shared<TaskRow>(TaskRow::Read(row));
    task->output = row.Bytes();
    task->log = row.Bytes();
    tasks[task->key.number] = task;
  }
  return tasks;
}

void Followers::Refuse(std::int64_t number, const absl::Status& refusal) {
  const auto entry = followed_.extract(number);
  for (const std::weak_ptr<StoredTask>& follower : entry.mapped().tasks) {
    if (const std::shared_ptr<StoredTask> task = follower.lock()) task->Refuse(refusal);
  }
}

}  // namespace threadmill::service::postgres
