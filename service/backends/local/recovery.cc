#include "service/backends/local/recovery.h"

#include <algorithm>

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
}

bool Recovery::AddTick(const journal::TickRow& tick) {
  const bool is_configured = config_.schedules.contains(tick.tick.schedule);
  if (is_configured) backend_.job_store().RestoreTick(tick);
  return is_configured;
}

std::vector<std::shared_ptr<LocalTask>> Recovery::Finish() {
  std::ranges::sort(results_, {}, [](const journal::Summary& task) {
    return std::pair(task.end_time, task.number);
  });
  for (const journal::Summary& result : results_)
    backend_.tasks().RestoreResult(result, backend_.Intern(result.pool));
  backend_.tasks().UseJournal(*backend_.journal(), first_numbers_);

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
