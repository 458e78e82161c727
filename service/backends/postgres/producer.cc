#include "service/backends/postgres/producer.h"

#include <algorithm>

namespace threadmill::service::postgres {

void Producer::OnHint(const Hint& hint) {
  const bool has_endings = has_follow_ups_ && (!hint.ended.empty() || !hint.results.empty());
  if (hint.submitted) has_submissions_ = true;
  if (has_endings) has_endings_ = true;
  if (hint.submitted || has_endings) Wake();
}

// After an error each part is tried again at the next poll.
Deadline Producer::Step() {
  const std::shared_ptr<const Replica> replica = context_.replica.Get();
  if (std::ranges::none_of(replica->pools, &Pool::is_running)) return kNever;
  const bool polls = Clock::now() >= next_poll_;
  if (polls) next_poll_ = After(kPollInterval);
  if ((has_submissions_.exchange(false) || polls) && CheckSubmissions(*replica).value_or(false))
    has_submissions_ = true;
  if (polls) FailStrays(*replica).IgnoreError();

  if (has_endings_.exchange(false) || polls) FollowUpAll(*replica);
  if (polls || Clock::now() >= next_tick_) next_tick_ = TickAll(*replica);
  return has_submissions_ || has_endings_ ? Clock::now() : std::min(next_poll_, next_tick_);
}

void Producer::FollowUpAll(const Replica& replica) {
  for (const std::shared_ptr<Pool>& pool : replica.pools) {
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    if (!pool->config()->durable) continue;
    for (const auto& [name, route] : *routes) {
      if (!route->follow_up) continue;
      has_follow_ups_ = true;
      if (MakeFollowUps(name, *route).value_or(false)) has_endings_ = true;
    }
  }
}

Deadline Producer::TickAll(const Replica& replica) {
  Deadline next = kNever;
  for (const std::shared_ptr<Pool>& pool : replica.pools) {
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    if (!pool->config()->durable || !pool->is_running()) continue;
    for (const auto& [name, route] : *routes) {
      for (const Schedule& schedule : route->schedules)
        next = std::min(next, Tick(schedule, *pool, route).value_or(kNever));
    }
  }
  return next;
}

}  // namespace threadmill::service::postgres
