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
  // Of the ticks that this replica has dealt with.
  std::int64_t submitted = 0;
  std::int64_t skipped = 0;
  std::int64_t missed = 0;
  bool is_refused = false;  // Whether the pool has so far refused the latest tick's task.
};

struct Schedule {
  std::string name;
  ScheduleConfig config;
  // It outlasts a reload that keeps the schedule's name. Only `Tick` sets it.
  std::shared_ptr<AtomicSnapshot<ScheduleState>> state =
      std::make_shared<AtomicSnapshot<ScheduleState>>();
};

}  // namespace threadmill::service
