#include "service/backends/local/recovery.h"

#include <algorithm>
#include <set>

namespace threadmill::service {

void Recovery::NoteInstance(const journal::Summary& task) {
  std::uint64_t& first = first_numbers_.try_emplace(task.instance, task.number).first->second;
  first = std::min(first, task.number);
}

void Recovery::AddResult(journal::Summary result) {
  NoteInstance(result);
  results_.push_back(std::move(result));
}

// A task was queued when it was made or, if it was ever scheduled, when it fell due. Numbers keep
// their order even if the time of day was set back.
void Recovery::AddUnfinished(journal::TaskRow& task, std::shared_ptr<SpoolFile> output) {
  NoteInstance(task.summary);
  latest_creation_ = std::max(latest_creation_, task.summary.create_time);
  const absl::Time queued = task.status.snapshot.due_time.value_or(latest_creation_);
  unfinished_.emplace_back(queued, std::make_shared<LocalTask>(task, std::move(output), backend_));
  backend_.tasks().RestoreTask(unfinished_.back().second, task.summary);
  if (unfinished_.back().second->is_waiting_parent())
    backend_.tasks().PinChildren(task.summary.number);
}

bool Recovery::AddTick(const journal::TickRow& tick) {
  const bool is_configured = config_.schedules.contains(tick.tick.schedule);
  if (is_configured) backend_.job_store().RestoreTick(tick);
  return is_configured;
}

void Recovery::RestoreForks() {
  std::set<std::int64_t> parents;
  std::vector<std::pair<absl::Time, ForkStore::Child>> children;  // With their ends.
  for (const auto& [queued, task] : unfinished_) {
    if (task->request().lineage().has_parent()) {
      children.emplace_back(task->snapshot().end_time.value_or(absl::InfiniteFuture()),
                            task->AsChild());
    }
    if (!task->is_waiting_parent()) continue;
    parents.insert(static_cast<std::int64_t>(task->number()));
    backend_.fork_store().OnForked(task);
  }
  for (const journal::Summary& task : results_) {
    if (!task.lineage || !parents.contains(task.lineage->parent_number())) continue;
    children.emplace_back(*task.end_time,
                          ForkStore::Child{.parent = task.lineage->parent_number(),
                                           .position = task.lineage->position,
                                           .number = static_cast<std::int64_t>(task.number),
                                           .state = task.state,
                                           .has_forked = task.has_forked,
                                           .output_size = task.output_size});
  }
  std::ranges::sort(children, {}, [](const auto& child) { return child.first; });
  for (const auto& [end_time, child] : children) backend_.fork_store().OnChildChanged(child);
}

std::vector<std::shared_ptr<LocalTask>> Recovery::Finish() {
  std::ranges::sort(results_, {}, [](const journal::Summary& task) {
    return std::pair(task.end_time, task.number);
  });
  for (const journal::Summary& result : results_)
    backend_.tasks().RestoreResult(result, backend_.Intern(result.pool));
  backend_.tasks().UseJournal(*backend_.journal(), first_numbers_);
  // Only now do the tasks of earlier processes have their ids.
  RestoreForks();

  const auto place_of = [](const auto& task) {
    return std::pair(task.first, task.second->number());
  };
  if (!std::ranges::is_sorted(unfinished_, {}, place_of))
    std::ranges::sort(unfinished_, {}, place_of);
  std::vector<std::shared_ptr<LocalTask>> tasks;
  tasks.reserve(unfinished_.size());
  for (auto& [queued, task] : unfinished_) tasks.push_back(std::move(task));
  return tasks;
}

}  // namespace threadmill::service
