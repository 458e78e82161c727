// How long to wait before trying again.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "threadmill/duration.h"

namespace threadmill::service {

// Doubles with each failure from the first, up to `longest`, and then takes off up to a fifth at
// random, so that what failed together does not come back together.
inline Duration Backoff(Duration first, Duration longest, int failures) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double doubled = std::ldexp(static_cast<double>(first.count()), std::min(failures, 64) - 1);
  const double jitter = std::uniform_real_distribution(0.8, 1.0)(random);
  return std::chrono::duration<double, std::nano>(
      std::min(doubled, static_cast<double>(longest.count())) * jitter);
}

}  // namespace threadmill::service
