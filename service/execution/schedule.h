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

// It outlasts a reload that keeps the schedule's name. Thread-safe.
class ScheduleState {
 public:
  struct Figures {
    std::optional<absl::Time> last_tick;  // No earlier one is due.
    std::optional<MadeTask> last_task;
    // Of the ticks that this replica has dealt with.
    std::int64_t submitted = 0;
    std::int64_t skipped = 0;
    std::int64_t missed = 0;
    bool is_refused = false;  // The latest tick's task is, so far.
  };

  explicit ScheduleState(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  Figures figures() const ABSL_LOCKS_EXCLUDED(mutex_);
  // From where they are kept.
  void SetLast(absl::Time tick, std::optional<MadeTask> task) ABSL_LOCKS_EXCLUDED(mutex_);

  // A tick has a task, or was skipped if it has none.
  void OnTick(const Timetable::Due& due, const std::optional<MadeTask>& task)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // The tick stays due, until it has a task or the next one comes.
  void OnRefused(const absl::Status& refusal) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  const std::string name_;
  mutable Mutex mutex_;
  Figures figures_ ABSL_GUARDED_BY(mutex_);
};

struct Schedule {
  ScheduleConfig config;
  std::shared_ptr<ScheduleState> state;
};

}  // namespace threadmill::service
