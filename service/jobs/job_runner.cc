#include "service/jobs/job_runner.h"

#include <algorithm>
#include <utility>

#include "service/jobs/ticks.h"

namespace threadmill::service {

JobRunner::JobRunner(JobStore& store, const BackendContext& context)
    : store_(store),
      clock_(context.clock),
      follow_ups_(store, context),
      subscription_(context.events, {Event::kConfigApplied, Event::kPoolChanged}, [this] {
        pools_changed_ = true;
        Wake();
      }) {}

Pools JobRunner::pools() const {
  Pools pools;
  const auto known = pools_.Get();
  for (const std::weak_ptr<Pool>& weak : *known) {
    if (std::shared_ptr<Pool> pool = weak.lock()) pools.push_back(std::move(pool));
  }
  return pools;
}

Deadline JobRunner::Step() {
  const bool pools_changed = pools_changed_.exchange(false);
  if (pools_changed) follow_ups_.EndPauses();
  if (!holds_ticks_ && (pools_changed || clock_.Now() >= next_tick_)) next_tick_ = TickAll();
  return clock_.BlockUntil(std::min(next_tick_, follow_ups_.Step(pools())));
}

// Polling tries a refused tick again, and shows what other replicas did or that the time was set.
Deadline JobRunner::TickAll() {
  const absl::Duration poll = absl::FromChrono(kPollInterval);
  Deadline next = kNever;
  for (const std::shared_ptr<Pool>& pool : pools()) {
    if (pool->config()->shared != store_.is_shared() || !pool->is_running()) continue;
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      for (const Schedule& schedule : route->schedules) {
        const Deadline began = clock_.Now();
        const absl::Duration wait = Tick(schedule, pool, route, store_).value_or(poll);
        next = std::min(next, After(absl::ToChronoNanoseconds(std::min(wait, poll)), began));
      }
    }
  }
  return next;
}

}  // namespace threadmill::service
