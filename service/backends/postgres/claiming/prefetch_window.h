// How many tasks a replica claims before it has threads for them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "service/model/pool_settings.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// It follows the pace at which the pool ends tasks, so slow tasks are left to whichever replica has
// a thread. Not thread-safe.
class PrefetchWindow {
 public:
  // A task that was claimed ahead, and has not started after this long, is put back.
  static constexpr std::chrono::milliseconds kLongestWait{200};

  void CountEnded(std::int64_t count, Deadline now) {
    recently_ended_ = RecentlyEnded(now) + static_cast<double>(count);
    updated_at_ = now;
  }

  // The pool can run `at_once` tasks. That so many ended together does not show that they are
  // quick.
  std::int64_t Size(const PoolConfig& config, std::int64_t at_once, Deadline now) const {
    std::int64_t most = config.prefetch;
    // Only a claim that fits in the executor's queue can be taken back.
    if (config.queue_capacity != kUnbounded) most = std::min(most, config.queue_capacity - at_once);
    const std::int64_t quick = std::llround(RecentlyEnded(now)) - at_once;
    return std::max<std::int64_t>(std::min(quick, most), 0);
  }

 private:
  // At a steady pace the window holds this much work.
  static constexpr std::chrono::duration<double> kSpan = kLongestWait / 4;

  double RecentlyEnded(Deadline now) const {
    return recently_ended_ * std::exp(-((now - updated_at_) / kSpan));
  }

  double recently_ended_ = 0;
  Deadline updated_at_;
};

}  // namespace threadmill::service::postgres
