#include "service/backends/local/local_scheduler.h"

#include <algorithm>

namespace threadmill::service {
namespace {

constexpr absl::Duration kRefusedTickDelay = absl::Milliseconds(500);
// Timers do not follow the wall clock, which may be set meanwhile.
constexpr absl::Duration kLongestScheduleWait = absl::Minutes(1);

}  // namespace

void LocalScheduler::Configure(const Pools& pools) {
  const Lock lock(mutex_);
  pools_.assign(pools.begin(), pools.end());
  Step();
}

void LocalScheduler::Step() {
  if (pools_.empty()) return;
  const absl::Time now = context_.clock.WallTime();
  absl::Time next = absl::InfiniteFuture();
  for (const std::weak_ptr<Pool>& weak : pools_) {
    const std::shared_ptr<Pool> pool = weak.lock();
    if (!pool || pool->config()->durable || !pool->is_running()) continue;
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      for (const Schedule& schedule : route->schedules)
        next = std::min(next, Tick(schedule, *pool, route, now));
    }
  }
  context_.clock.Cancel(timer_);
  if (next == absl::InfiniteFuture()) return;
  const Duration wait = absl::ToChronoNanoseconds(std::min(next - now, kLongestScheduleWait));
  timer_ = context_.clock.Schedule(context_.clock.After(wait), [weak = weak_from_this()] {
    const std::shared_ptr<LocalScheduler> self = weak.lock();
    if (!self) return;
    const Lock lock(self->mutex_);
    self->Step();
  });
}

absl::Time LocalScheduler::Tick(const Schedule& schedule, Pool& pool,
                                const std::shared_ptr<const Route>& route, absl::Time now) {
  const auto& [times, request, allows_overlap] = schedule.config;
  ScheduleState& state = *schedule.state;
  const ScheduleState::Figures last = state.figures();
  if (!last.last_tick) state.SetLast(now, last.last_task);
  const std::optional<Timetable::Due> due = times.DueSince(last.last_tick.value_or(now), now);
  if (!due) return times.Next(now);

  if (last.last_task && !allows_overlap) {
    const absl::StatusOr<TaskRef> earlier =
        backend_.Find(last.last_task->id, TaskHandle::Until::kKnown);
    if (earlier.ok() && !IsFinal((*earlier)->state())) {
      state.OnTick(*due, std::nullopt);
      return times.Next(now);
    }
  }
  const absl::StatusOr<TaskRef> task = pool.SubmitIfRoom(request, route, context_.budget);
  if (!task.ok()) {
    state.OnRefused(task.status());
    return now + kRefusedTickDelay;
  }
  state.OnTick(*due, MadeTask{(*task)->id(), (*task)->create_time()});
  return times.Next(now);
}

}  // namespace threadmill::service
