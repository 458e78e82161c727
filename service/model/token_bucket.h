// When a rate lets the next attempt start, in either backend.

#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <limits>

#include "threadmill/duration.h"

namespace threadmill::service {

inline constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

// What a limit of `most`, where 0 is none, leaves after `used`.
inline std::int64_t RoomUnder(std::int64_t most, std::int64_t used) {
  return most == 0 ? kNoLimit : std::max<std::int64_t>(most - used, 0);
}

// Its whole state is one time, so PostgreSQL can store it, and a new rate applies at once.
class TokenBucket {
 public:
  struct Rate {
    double per_second = 0;  // 0 is no limit.
    int burst = 1;
  };

  // Starts are not perfectly punctual, and calls take a varying time to arrive. So tokens come a
  // little slower than the rate, and a backend that counts calls in each second finds no more than
  // the rate even if they are off by `kCatchUp` and `kMostLateness` together.
  static constexpr double kShareOfRate = 0.97;
  // Of the time by which a start is late, this much is made up for.
  static constexpr std::chrono::milliseconds kCatchUp{10};
  static constexpr std::chrono::milliseconds kMostLateness{20};

  // A later start must be given up, and its token with it. A slow rate has more slack, and more to
  // lose.
  static Duration MostLateness(double per_second) {
    return std::max<std::chrono::nanoseconds>(kMostLateness, Interval({per_second}) / 50);
  }

  TokenBucket() = default;  // Full.
  explicit TokenBucket(Deadline empty_at) : empty_at_(empty_at) {}

  // When it last had no token, or would have had none.
  Deadline empty_at() const { return empty_at_; }

  // When it has a token, which may be in the past.
  Deadline NextToken(Rate rate) const {
    return rate.per_second == 0 ? Deadline::min() : empty_at_ + Interval(rate);
  }

  std::int64_t Count(Rate rate, Deadline now) const {
    return rate.per_second == 0 ? kNoLimit : Credit(rate, now) / Interval(rate);
  }

  // `count` is at most `Count`.
  void Take(Rate rate, Deadline now, std::int64_t count = 1) {
    if (rate.per_second > 0) empty_at_ = now - (Credit(rate, now) - count * Interval(rate));
  }

 private:
  // A bucket that has been full for longer was idle, not late.
  static constexpr std::chrono::milliseconds kIdle{100};
  static constexpr std::chrono::hours kLongestCredit{24 * 366 * 10};

  static std::chrono::nanoseconds Interval(Rate rate) {
    return std::chrono::nanoseconds(std::llround(1e9 / (rate.per_second * kShareOfRate)));
  }

  // The tokens, as the time that they took to come.
  std::chrono::nanoseconds Credit(Rate rate, Deadline now) const {
    const std::chrono::nanoseconds interval = Interval(rate);
    const auto full = interval * std::min<std::int64_t>(rate.burst, kLongestCredit / interval);
    if (empty_at_ < now - full - kIdle) return full;
    return std::clamp<std::chrono::nanoseconds>(now - empty_at_, {}, full + kCatchUp);
  }

  Deadline empty_at_ = Deadline::min();
};

}  // namespace threadmill::service
