#include "driver/tally.h"

#include <array>
#include <chrono>
#include <cstddef>
#include <string>
#include <thread>

#include "driver/protocol.h"

namespace threadmill::benchmarks {
namespace {

// Shorter takes CPU time from the pool; longer blurs the end of a round.
constexpr std::chrono::microseconds kPollInterval(500);
constexpr std::chrono::seconds kPatience(60);

std::array<Counter, 256> counters;
std::atomic<std::size_t> claimed = 0;
std::int64_t expected = 0;

std::int64_t Runs() {
  std::int64_t total = 0;
  for (std::size_t i = 0; i < claimed; ++i) total += counters.at(i).runs;
  return total;
}

}  // namespace

Counter* ClaimCounter() { return &counters.at(claimed++); }

int ThreadsSeen() { return static_cast<int>(claimed); }

void AwaitRuns(std::int64_t count) {
  expected += count;
  const Clock::time_point deadline = Clock::now() + kPatience;
  while (Runs() < expected && Clock::now() < deadline) std::this_thread::sleep_for(kPollInterval);
  if (const std::int64_t runs = Runs(); runs != expected) {
    Fail(std::to_string(runs) + " tasks ran, but " + std::to_string(expected) + " were submitted");
  }
}

}  // namespace threadmill::benchmarks
