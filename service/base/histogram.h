// Histograms that take no lock.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "threadmill/duration.h"

namespace threadmill::service {

// Thread-safe. A reader may see an observation in its bucket just before it is in the sum.
template <const auto& kBounds>
class BasicHistogram {
 public:
  void Observe(double value) {
    const auto bucket = std::ranges::lower_bound(kBounds, value) - kBounds.begin();
    counts_[bucket].fetch_add(1, std::memory_order_relaxed);
    sum_.fetch_add(value, std::memory_order_relaxed);
  }
  void Observe(Duration elapsed) { Observe(std::chrono::duration<double>(elapsed).count()); }

  std::uint64_t total_count() const {
    return std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
  }

  // Not cumulative. The bucket after the last bound holds all that is longer.
  std::uint64_t count(std::size_t bucket) const { return counts_.at(bucket); }
  double sum() const { return sum_; }

 private:
  std::array<std::atomic<std::uint64_t>, kBounds.size() + 1> counts_{};
  // Not whole nanoseconds, which ten thousand waiting tasks would overflow in eleven days.
  std::atomic<double> sum_ = 0;
};

// Prometheus's default bounds, extended to quick calls and to long jobs.
inline constexpr std::array kSecondsBounds = {0.0001, 0.0005, 0.001, 0.005, 0.01,  0.025, 0.05,
                                              0.1,    0.25,   0.5,   1.0,   2.5,   5.0,   10.0,
                                              30.0,   60.0,   120.0, 300.0, 900.0, 3600.0};
using Histogram = BasicHistogram<kSecondsBounds>;

inline constexpr std::array kCountBounds = {1.0,  2.0,   4.0,   8.0,    16.0,  32.0,
                                            64.0, 128.0, 256.0, 1024.0, 4096.0};
using CountHistogram = BasicHistogram<kCountBounds>;

}  // namespace threadmill::service
