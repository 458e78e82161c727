// A histogram of durations that takes no lock.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "threadmill/duration.h"

namespace threadmill::service {

// Thread-safe. A reader may see an observation in its bucket just before it is in the sum.
class Histogram {
 public:
  // In seconds: Prometheus's default bounds, extended to quick calls and to long jobs.
  static constexpr std::array kBounds = {0.0001, 0.0005, 0.001, 0.005, 0.01,  0.025, 0.05,
                                         0.1,    0.25,   0.5,   1.0,   2.5,   5.0,   10.0,
                                         30.0,   60.0,   120.0, 300.0, 900.0, 3600.0};

  void Observe(Duration elapsed) {
    const double seconds = std::chrono::duration<double>(elapsed).count();
    const auto bucket = std::ranges::lower_bound(kBounds, seconds) - kBounds.begin();
    counts_[bucket].fetch_add(1, std::memory_order_relaxed);
    sum_.fetch_add(seconds, std::memory_order_relaxed);
  }

  // Not cumulative. The bucket after the last bound holds all that is longer.
  std::uint64_t count(std::size_t bucket) const { return counts_.at(bucket); }
  double sum() const { return sum_; }

 private:
  std::array<std::atomic<std::uint64_t>, kBounds.size() + 1> counts_{};
  // Not whole nanoseconds, which ten thousand waiting tasks would overflow in eleven days.
  std::atomic<double> sum_ = 0;
};

}  // namespace threadmill::service
