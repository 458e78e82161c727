// The measurements of parallel loops.
//
// An adapter is a class of this shape:
//
//   Adapter(int threads);                   // The caller is one of them.
//   void For(int64_t size, auto body);      // Calls `body(index)` for each index below `size`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "driver/protocol.h"

namespace threadmill::benchmarks {

inline constexpr std::int64_t kLoopSize = 20'000;

// Takes a time proportional to `steps`, and is compiled once for every adapter.
[[gnu::noinline]] inline std::uint64_t Scramble(std::uint64_t bits, std::int64_t steps) {
  for (; steps > 0; --steps) bits = (bits ^ (bits >> 29)) * 0x9E3779B97F4A7C15;
  return bits;
}

template <typename Adapter>
int DriveLoops(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 4 || (args[0] != "even" && args[0] != "skewed")) {
    Fail("arguments: even|skewed 1 THREADS VARIANT");
  }
  // Skewed work has nearly all its steps in the first twentieth of the range.
  std::vector<std::int64_t> steps(kLoopSize, args[0] == "even" ? 20 : 1);
  if (args[0] == "skewed") std::fill_n(steps.begin(), kLoopSize / 20, 400);
  std::vector<std::uint64_t> results(kLoopSize);
  std::uint64_t seed = 0;
  Adapter adapter(std::stoi(args[2]));
  Serve([&](std::int64_t count) -> Figures {
    const Clock::time_point start = Clock::now();
    std::int64_t done = 0;
    for (; done < count; done += kLoopSize, ++seed) {
      adapter.For(kLoopSize, [&](std::int64_t i) { results[i] = Scramble(seed + i, steps[i]); });
    }
    const double seconds = SecondsSince(start);
    for (std::int64_t i = 0; i < kLoopSize; ++i) {
      if (results[i] != Scramble(seed - 1 + i, steps[i])) Fail("a result was wrong");
    }
    return {{"seconds", seconds}, {"tasks", static_cast<double>(done)}};
  });
  return 0;
}

}  // namespace threadmill::benchmarks
