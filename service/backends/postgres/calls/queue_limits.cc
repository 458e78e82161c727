#include "service/backends/postgres/calls/queue_limits.h"

namespace threadmill::service::postgres {

QueueLimits::QueueLimits(const PoolConfig& config, const Route& route, std::int64_t shedding_depth)
    : pool(route.config.pool),
      capacity(config.queue_capacity == kUnbounded ? kNoLimit : config.queue_capacity),
      key_capacity(config.key_max_queued),
      limits(route.limits) {
  if (config.max_queue_delay == Duration() || shedding_depth >= capacity) return;
  capacity = shedding_depth;
  shed_after = config.max_queue_delay;
}

QueueLimits::Fit QueueLimits::Test(std::int64_t queued, std::int64_t key_queued,
                                   Budget::Amount unfinished) const {
  if (RoomUnder(key_capacity, key_queued) == 0) return Fit::kKeyFull;
  if (queued >= capacity) return Fit::kFull;
  return Budget::CheckRoom(unfinished, 0, limits).ok() ? Fit::kAdmitted : Fit::kPastLimit;
}

absl::Status QueueLimits::Explain(Fit fit, const std::string& key) const {
  if (fit == Fit::kKeyFull) return KeyFull(pool, key, key_capacity);
  if (fit == Fit::kRepeat) {  // Seen only if that task is evicted before it is read.
    return Refuse(Reason::kStoreUnavailable, "the task with this request_id has just been evicted");
  }
  if (fit == Fit::kPastLimit) {
    return Refuse(Reason::kPendingLimit, "the unfinished tasks of pool \"", pool,
                  "\" would pass limits.pending_count, ", limits.pending_count,
                  ", or limits.pending_size, ", limits.pending_size);
  }
  if (shed_after > Duration()) return QueueDelay(pool, shed_after);
  return Refuse(Reason::kPoolFull, "pool \"", pool,
                "\" is full: the queue that its replicas share is at its capacity, ", capacity);
}

}  // namespace threadmill::service::postgres
