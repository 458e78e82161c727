// Seeded chances that any thread can draw without synchronizing with the others.
#pragma once

#include <atomic>
#include <cstdint>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed << 32) {}

  int Below(int limit) {
    std::uint64_t bits = state_.fetch_add(1, std::memory_order_relaxed);
    for (int round = 0; round < 3; ++round) bits = (bits ^ (bits >> 29)) * 0x9E3779B97F4A7C15;
    return static_cast<int>((bits >> 33) % limit);
  }
  bool OneIn(int count) { return Below(count) == 0; }
  void SometimesThrow() {
    if (OneIn(40)) Throw();
  }

 private:
  std::atomic<std::uint64_t> state_;
};

}  // namespace threadmill::test
