// Keeping the stored results within the retention.
#pragma once

#include <chrono>
#include <cstdint>

#include "service/backends/postgres/store/connection.h"
#include "service/model/limits.h"

namespace threadmill::service::postgres {

// No result is evicted sooner, so that a waiter on another replica gets to read it.
inline constexpr std::chrono::seconds kShortestRetention(3);

struct Evicted {
  std::int64_t results = 0;
  bool has_more = false;
};

absl::StatusOr<Evicted> EvictSome(Connection& connection, const Retention& retention);

}  // namespace threadmill::service::postgres
