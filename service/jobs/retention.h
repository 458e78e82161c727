// Which results a backend keeps, and for how long.
#pragma once

#include "absl/functional/function_ref.h"
#include "service/model/limits.h"

namespace threadmill::service {

// A limit on the results from `lowest` to `highest`, taken together.
struct Quota {
  EvictionOrder lowest;
  EvictionOrder highest;
  Duration age;  // Counted from a task's end.
  Budget::Amount most;
};

// What applies to the results of one named client, or to the operator's.
Retention ShareOf(Retention whole, const Shares& shares, const std::string& client);

// Calls `evict` with each quota in turn. It must evict the results that are past the quota's age,
// and then others in `EvictionOrder` until the rest fit, and return what the rest amount to.
void ApplyRetention(const Retention& retention,
                    absl::FunctionRef<Budget::Amount(const Quota&)> evict);

}  // namespace threadmill::service
