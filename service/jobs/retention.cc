#include "service/jobs/retention.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace threadmill::service {

void ApplyRetention(const Retention& retention,
                    absl::FunctionRef<Budget::Amount(const Quota&)> evict) {
  using enum EvictionOrder;
  const Budget::Amount failures = evict(
      {kUnsuccessful, kUnsuccessful, retention.failed_age, {retention.count, retention.size}});
  // A tenth of each limit is reserved for successes, so that a flood of failures cannot push out
  // new results.
  const Budget::Amount left = {std::max(retention.count - failures.count, retention.count / 10),
                               std::max(retention.size - failures.bytes, retention.size / 10)};
  evict({kTooLarge, kUndelivered, retention.age, left});
  const Budget::Amount ids = {retention.request_id_count, std::numeric_limits<std::int64_t>::max()};
  evict({kEvicted, kEvicted, retention.request_id_age, ids});
}

}  // namespace threadmill::service
