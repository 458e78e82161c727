#include "service/execution/schedule.h"

#include <utility>

#include "service/base/log.h"

namespace threadmill::service {

ScheduleState::Figures ScheduleState::figures() const {
  const Lock lock(mutex_);
  return figures_;
}

void ScheduleState::SetLast(absl::Time tick, std::optional<MadeTask> task) {
  const Lock lock(mutex_);
  if (std::exchange(figures_.last_tick, tick) != tick) figures_.is_refused = false;
  figures_.last_task = std::move(task);
}

void ScheduleState::OnTick(const Timetable::Due& due, const std::optional<MadeTask>& task) {
  const Lock lock(mutex_);
  if (due.earlier > 0)
    Log(Level::kWarning, "ticks missed", {{"schedule", name_}, {"count", due.earlier}});
  if (!task)
    Log(Level::kWarning, "tick skipped",
        {{"schedule", name_}, {"unfinished", figures_.last_task->id}});
  figures_.missed += due.earlier;
  ++(task ? figures_.submitted : figures_.skipped);
  figures_.last_tick = due.latest;
  if (task) figures_.last_task = task;
  figures_.is_refused = false;
}

void ScheduleState::OnRefused(const absl::Status& refusal) {
  const Lock lock(mutex_);
  if (std::exchange(figures_.is_refused, true)) return;
  Log(Level::kWarning, "tick refused", {{"schedule", name_}, {"error", MessageOf(refusal)}});
}

}  // namespace threadmill::service
