// How much the server holds for its clients, and for how long.
#pragma once

#include <chrono>
#include <cstdint>

#include "service/base/units.h"
#include "service/model/request.h"

namespace threadmill::service {

struct Limits {
  std::int64_t payload_size = 64 * kMiB;
  std::int64_t output_size = 64 * kMiB;
  std::int64_t pending_size = kGiB;
  std::int64_t pending_count = 1'000'000;
};

struct Retention {
  Duration age = std::chrono::hours(1);
  std::int64_t count = 100'000;
  std::int64_t size = 256 * kMiB;
};

// Results are evicted in this order, and then oldest first. PostgreSQL stores these numbers.
enum class EvictionOrder : std::uint8_t {
  kTooLarge,   // For `Retention::size`: it would push out all others, and then itself.
  kDelivered,  // To a waiting caller, who has no `request_id` with which to ask again.
  kLast,
};

inline EvictionOrder EvictionOrderOf(const Request& request) {
  return request.wait && request.request_id.empty() ? EvictionOrder::kDelivered
                                                    : EvictionOrder::kLast;
}

}  // namespace threadmill::service
