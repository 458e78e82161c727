#include "threadmill/timeout.h"

#include <pthread.h>

#include <atomic>

#include "threadmill/promise.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::internal {
namespace {

std::atomic<ScheduledExecutor*> shared_timers = nullptr;

// A forked child has none of its parent's threads, so it starts timers of its own.
[[maybe_unused]] const int kForgetsTimersAtFork =
    pthread_atfork(nullptr, nullptr, [] { shared_timers = nullptr; });

// Never destroyed, since its destructor would hold up the process's exit. Inline stages run on its
// threads after a time-out, so it has enough that a slow one delays no other. No lock guards it,
// since a fork could copy a lock that is held.
absl::StatusOr<ScheduledExecutor*> SharedTimers() {
  ScheduledExecutor* timers = shared_timers;
  if (timers != nullptr) return timers;
  auto made = ScheduledExecutor::Create({.pool = {.core_size = 0,
                                                  .max_size = 64,
                                                  .keep_alive = kForever,
                                                  .queue_capacity = 0,
                                                  .name = "timeout",
                                                  .spin_when_idle = false}});
  if (!made.ok()) return made.status();
  return shared_timers.compare_exchange_strong(timers, made->get()) ? made->release() : timers;
}

}  // namespace

Future<void> SharedAlarm(Duration delay) {
  const absl::StatusOr<ScheduledExecutor*> timers = SharedTimers();
  return timers.ok() ? (*timers)->Schedule([] {}, delay) : MakeFailedFuture<void>(timers.status());
}

}  // namespace threadmill::internal
