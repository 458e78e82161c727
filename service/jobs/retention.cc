#include "service/jobs/retention.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace threadmill::service {

Retention ShareOf(Retention whole, const Shares& shares, const std::string& client) {
  for (std::int64_t* const limit :
       {&whole.request_id_count, &whole.count, &whole.size, &whole.disk_size})
    *limit = shares.Part(client, *limit);
  return whole;
}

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
