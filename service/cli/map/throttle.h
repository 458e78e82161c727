// How many tasks `map` has at the server at once.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "service/base/backoff.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// A refusal shrinks the window to what the server holds, so each result still makes room for one
// more task. After a pause, which grows while nothing ends, the window doubles back to its limit.
class Throttle {
 public:
  explicit Throttle(std::int64_t limit) : limit_(limit), window_(limit) {}

  bool has_room() const { return in_flight_ < window_; }
  bool is_idle() const { return in_flight_ == 0; }
  Deadline next_widening() const { return next_widening_; }

  void Sent() { ++in_flight_; }

  void Answered() {
    --in_flight_;
    pauses_ = 0;
  }

  void Refused(Deadline now) {
    window_ = std::min(window_, --in_flight_);
    if (!is_pausing_) next_widening_ = After(Backoff(kFirstPause, kLongestPause, ++pauses_), now);
    is_pausing_ = true;
  }

  void WidenIfDue(Deadline now) {
    if (now < next_widening_) return;
    is_pausing_ = false;
    window_ = std::clamp<std::int64_t>(window_ * 2, 1, limit_);
    next_widening_ = window_ == limit_ ? kNever : After(kFirstPause, now);
  }

 private:
  static constexpr Duration kFirstPause = std::chrono::milliseconds(100);
  static constexpr Duration kLongestPause = std::chrono::seconds(2);

  const std::int64_t limit_;
  std::int64_t window_;
  std::int64_t in_flight_ = 0;
  int pauses_ = 0;
  bool is_pausing_ = false;
  Deadline next_widening_ = kNever;
};

}  // namespace threadmill::service
