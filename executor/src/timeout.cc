#include "threadmill/timeout.h"

#include <mutex>

#include "threadmill/promise.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::internal {
namespace {

// Never destroyed, since its destructor would hold up the process's exit. Inline stages run on its
// threads after a time-out, so it has enough that a slow one delays no other.
absl::StatusOr<ScheduledExecutor*> SharedTimers() {
  static std::mutex mutex;
  static ScheduledExecutor* timers = nullptr;
  const std::lock_guard lock(mutex);
  if (timers != nullptr) return timers;
  auto made = ScheduledExecutor::Create({.pool = {.core_size = 0,
                                                  .max_size = 64,
                                                  .keep_alive = kForever,
                                                  .queue_capacity = 0,
                                                  .name = "timeout",
                                                  .spin_when_idle = false}});
  if (!made.ok()) return made.status();
  return timers = made->release();
}

}  // namespace

Future<void> SharedAlarm(Duration delay) {
  const absl::StatusOr<ScheduledExecutor*> timers = SharedTimers();
  return timers.ok() ? (*timers)->Schedule([] {}, delay) : MakeFailedFuture<void>(timers.status());
}

}  // namespace threadmill::internal
