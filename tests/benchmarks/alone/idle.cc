// The CPU time that a pool uses once it has run out of work.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>

#include "driver/driver.h"
#include "pools/threadmill.h"

namespace threadmill::benchmarks {
namespace {

constexpr int kThreads = 32;

double CpuSeconds(clockid_t clock) {
  timespec time = {};
  if (clock_gettime(clock, &time) != 0) Fail("cannot read a CPU clock");
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// This thread's own sleeping and waking are not the pool's doing.
double OtherThreadsCpuSeconds() {
  const double own = CpuSeconds(CLOCK_THREAD_CPUTIME_ID);
  return CpuSeconds(CLOCK_PROCESS_CPUTIME_ID) - own;
}

Figures Round(std::int64_t count) {
  ThreadmillPool pool(kThreads);
  Throughput(pool, /*producers=*/2, count);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const Clock::time_point start = Clock::now();
  const double before = OtherThreadsCpuSeconds();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  // Two clocks cannot be read at one instant, so no use at all can come out just below zero.
  const double used = std::max(0.0, OtherThreadsCpuSeconds() - before);
  return {{"cpu_share", used / SecondsSince(start)}};
}

}  // namespace
}  // namespace threadmill::benchmarks

int main() { threadmill::benchmarks::Serve(threadmill::benchmarks::Round); }
