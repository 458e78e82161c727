// A schedule, and what its ticks have come to, in either backend.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "service/base/mutex.h"
#include "service/config/config.h"
#include "service/model/task_selection.h"

namespace threadmill::service {

struct ScheduleState {
  std::string times = {};  // The text of the timetable that `last_tick` belongs to.
  absl::Time last_tick = {};
  std::optional<MadeTask> last_task = {};
  // The latest task that RunSchedule made. Each replica learns of the others' through the store.
  std::optional<MadeTask> last_run = {};
  // Of the ticks that this replica has dealt with.
  std::int64_t submitted = 0;
  std::int64_t skipped = 0;
  std::int64_t missed = 0;
  bool is_refused = false;  // Whether the pool has so far refused the latest tick's task.
};

// Only `Tick` sets the state.
struct LiveScheduleState : AtomicSnapshot<ScheduleState> {
  // The latest task of a tick or of RunSchedule.
  std::optional<MadeTask> LastTask() const {
    const std::shared_ptr<const ScheduleState> state = Get();
    return Later(Later(state->last_task, state->last_run), *own_run.Get());
  }

  // The latest task that RunSchedule made on this replica. `Tick` stores it.
  AtomicSnapshot<std::optional<MadeTask>> own_run;
};

struct Schedule {
  std::string name;
  ScheduleConfig config;
  // It outlasts a reload that keeps the schedule's name.
  std::shared_ptr<LiveScheduleState> state = std::make_shared<LiveScheduleState>();
};

}  // namespace threadmill::service
