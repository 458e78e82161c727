// Time spans and deadlines that saturate instead of overflowing.
#pragma once

#include <chrono>

namespace threadmill {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

// `std::chrono::nanoseconds`, built from any chrono duration. A value too large to hold,
// such as `std::chrono::hours::max()`, becomes the largest one, which means "forever".
struct Duration : std::chrono::nanoseconds {
  constexpr Duration() : std::chrono::nanoseconds(0) {}

  template <typename Rep, typename Period>
  constexpr Duration(std::chrono::duration<Rep, Period> span)  // NOLINT(*-explicit-*)
      : std::chrono::nanoseconds(Saturate(span)) {}

 private:
  template <typename Rep, typename Period>
  static constexpr std::chrono::nanoseconds Saturate(std::chrono::duration<Rep, Period> span) {
    const std::chrono::duration<long double, std::nano> wide = span;
    if (wide >= max()) return max();
    if (wide <= min()) return min();
    return std::chrono::duration_cast<std::chrono::nanoseconds>(wide);
  }
};

inline constexpr Duration kForever = Duration::max();
inline constexpr Deadline kNever = Deadline::max();

// `start + span`, or `kNever` if that is out of range. A negative span counts as zero.
constexpr Deadline After(Duration span, Deadline start) {
  if (span <= Duration::zero()) return start;
  return span >= kNever - start ? kNever : start + span;
}

inline Deadline After(Duration span) { return After(span, Clock::now()); }

}  // namespace threadmill
