// When a pool with `max_queue_delay` refuses new tasks, in either backend.

#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "service/model/pool_settings.h"
#include "service/model/token_bucket.h"
#include "threadmill/duration.h"

namespace threadmill::service {

struct QueueSample {
  std::int64_t departures = 0;  // From the queue, ever.
  Duration wait = {};           // The longest, among the tasks that could start.
  bool has_held_tasks = false;  // Then the depth does not tell how long a newcomer would wait.
};

// Whether a change of settings lets tasks start that were held. Their waits then begin afresh.
inline bool ReleasesTasks(const PoolConfig& before, const PoolConfig& after) {
  return (before.paused && !after.paused) ||
         (before.limits_starts_of_keys() && !after.limits_starts_of_keys());
}

// It refuses while a task has waited too long. That alone would come too late: at three times its
// capacity, a pool has by then accepted tasks that will wait three times as long. So once waits are
// half of the limit, it also refuses what the queue's recent pace could not start in time.
// Not thread-safe.
class LoadShedder {
 public:
  // Returns the depth at which to refuse, or `kNoLimit`.
  std::int64_t Update(Deadline now, const QueueSample& sample, Duration limit) {
    using Seconds = std::chrono::duration<double>;
    const Duration elapsed = now - sampled_at_;
    // The pace is that of the time in which some task was waiting.
    if (sample.wait >= elapsed && sample.departures >= departures_) {
      const double kept = std::exp(-Seconds(elapsed) / Seconds(2 * limit));
      recent_departures_ =
          kept * recent_departures_ + static_cast<double>(sample.departures - departures_);
      recent_seconds_ = kept * recent_seconds_ + Seconds(elapsed).count();
    }
    sampled_at_ = now;
    departures_ = sample.departures;
    if (sample.wait > limit / 2) overloaded_until_ = After(2 * limit, now);

    if (sample.wait > limit) return 1;
    if (now >= overloaded_until_ || sample.has_held_tasks || recent_departures_ < kLeastEvidence ||
        recent_seconds_ == 0) {
      return kNoLimit;
    }
    const double in_time = kAim * Seconds(limit).count() * recent_departures_ / recent_seconds_;
    return std::max<std::int64_t>(std::llround(in_time), 1);
  }

 private:
  static constexpr double kLeastEvidence = 4;
  // A little under the limit, since passing that refuses everything for a while.
  static constexpr double kAim = 0.85;

  Deadline sampled_at_;
  std::int64_t departures_ = 0;
  double recent_departures_ = 0;
  double recent_seconds_ = 0;
  Deadline overloaded_until_;
};

}  // namespace threadmill::service
