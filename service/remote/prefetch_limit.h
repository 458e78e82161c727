// How many quick tasks may wait at one remote worker for a slot.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "threadmill/duration.h"

namespace threadmill::service {

// It grows by one with each quick task that ends, and so doubles with each round trip, up to what
// the worker would finish in `kSpan`. Not thread-safe.
class PrefetchLimit {
 public:
  static constexpr std::int64_t kMost = 256;
  // It hides a round trip up to this long.
  static constexpr std::chrono::milliseconds kSpan{50};
  // A task that has waited this long is taken back, for another worker.
  static constexpr std::chrono::milliseconds kLongestWait{250};

  void CountQuickEnd(Duration usual_run_time, std::int64_t slots) {
    const std::int64_t in_span = slots * (kSpan / std::chrono::nanoseconds(usual_run_time));
    count_ = std::min({count_ + 1, in_span, kMost});
  }
  void Reset() { count_ = 0; }
  std::int64_t count() const { return count_; }

 private:
  std::int64_t count_ = 0;
};

}  // namespace threadmill::service
