// The limits to which the database holds a shared pool's queue, and their refusals.
#pragma once

#include <cstdint>
#include <string>

#include "service/execution/route.h"
#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

struct QueueLimits {
  // The statement in admission.cc gives these numbers.
  enum class Fit : std::uint8_t { kAdmitted, kRepeat, kKeyFull, kFull, kPastLimit };

  QueueLimits(const PoolConfig& config, const Route& route, std::int64_t shedding_depth);

  // What that statement would say of one more task, in a pool that holds so much.
  Fit Test(std::int64_t queued, std::int64_t key_queued, Budget::Amount unfinished) const;
  absl::Status Explain(Fit fit, const std::string& key) const;

  std::string pool;
  std::int64_t capacity;
  std::int64_t key_capacity;  // 0 is none.
  Duration shed_after;        // Set if `capacity` is where `max_queue_delay` ends the queue.
  Limits limits;
};

}  // namespace threadmill::service::postgres
