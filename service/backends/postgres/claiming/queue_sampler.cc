#include "service/backends/postgres/claiming/queue_sampler.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <string>
#include <vector>

#include "service/base/background_loop.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::chrono::milliseconds kShortestSamplePeriod(20);

}  // namespace

Deadline QueueSampler::Step(Deadline now) {
  const std::shared_ptr<const PoolConfig> config = pool_.config();
  const Duration limit = config->max_queue_delay;
  const Duration period =
      limit == Duration() ? kPollInterval
                          : std::clamp<Duration>(limit / 16, kShortestSamplePeriod, kPollInterval);
  if (now >= After(period, sampled_at_)) {
    sampled_at_ = now;
    Sample(*config).IgnoreError();
  }
  return After(period, sampled_at_);
}

absl::Status QueueSampler::Sample(const PoolConfig& config) {
  Pending<CountShard> shards = ReadCounts(connection_, pool_.name());
  SharedQueue queue;
  ASSIGN_OR_RETURN(queue.usage, dequeuer_.ReadUsage());
  queue.by_client = SumByClient(*shards.Get());
  for (const auto& [client, counts] : queue.by_client) queue.counts += counts;
  ASSIGN_OR_RETURN(queue.oldest_age, dequeuer_.ReadOldestAge());
  if (const std::int64_t most = config.LimitsOf("").max_queued; most > 0) {
    const std::vector<std::string> no_key = {""};
    ASSIGN_OR_RETURN(const auto counted,
                     CountQueuedByKey(connection_, pool_.name(), no_key, most).GetOne());
    queue.key_queued = counted.second;
  }
  if (config.max_queue_delay > Duration()) {
    ASSIGN_OR_RETURN(const QueueSample sample, MeasureWaits(config, queue));
    queue.shedding_depth = shedder_.Update(sampled_at_, sample, config.max_queue_delay);
  }
  dequeuer_.DropIfStale(queue.counts.queued);
  pool_.shared_queue().Set(queue);
  return absl::OkStatus();
}

// A wait begins no earlier than its handler's release.
absl::StatusOr<QueueSample> QueueSampler::MeasureWaits(const PoolConfig& config,
                                                       const SharedQueue& queue) {
  const std::vector<std::string> held = pool_.HeldHandlers();
  QueueSample sample = {
      .departures = queue.counts.departures,
      .has_held_tasks = config.paused || config.limits_starts_of_keys() || !held.empty()};
  std::map<std::string, Duration> released;
  const std::shared_ptr<const Pool::Routes> routes = pool_.routes();
  for (const auto& [name, route] : *routes) {
    if (!config.paused && std::ranges::count(held, name) == 0)
      released[name] = pool_.TimeSinceRelease(*route);
  }
  if (released.empty()) return sample;
  ASSIGN_OR_RETURN(sample.wait, dequeuer_.ReadLongestWait(released));
  // Unless the order is FIFO, the task that has waited longest may be far from the front.
  if (!sample.has_held_tasks && sample.wait > Duration()) {
    sample.wait = std::max(
        sample.wait, std::min(queue.oldest_age, std::ranges::min(std::views::values(released))));
  }
  return sample;
}

}  // namespace threadmill::service::postgres
