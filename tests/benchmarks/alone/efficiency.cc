// Tasks of 10 microseconds on a pool, against the same work on as many bare threads.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "driver/protocol.h"
#include "pools/threadmill.h"
#include "threadmill/cpus.h"

namespace threadmill::benchmarks {
namespace {

constexpr double kTaskSeconds = 10e-6;
constexpr int kAttempts = 7;

// A fixed amount of arithmetic. Watching the clock instead would count time spent preempted as
// work. It is not inlined, so that both sides run the same instructions.
[[gnu::noinline]] void Work(std::int64_t steps) {
  std::uint64_t value = 1;
  for (std::int64_t i = 0; i < steps; ++i) {
    value = value * value + 3;
    asm volatile("" : "+r"(value));
  }
}

std::int64_t StepsPerTask() {
  constexpr std::int64_t kSteps = 1'000'000;
  double fastest = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Clock::time_point start = Clock::now();
    Work(kSteps);
    fastest = std::min(fastest, SecondsSince(start));
  }
  return static_cast<std::int64_t>(kSteps * kTaskSeconds / fastest);
}

// The threads share a countdown, so that a slow one does not leave the others idle at the end.
double SecondsOnBareThreads(int threads, std::int64_t count, std::int64_t steps) {
  std::atomic<std::int64_t> left = count;
  std::vector<std::thread> running;
  running.reserve(threads);
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < threads; ++i) {
    running.emplace_back([&left, steps] {
      while (left-- > 0) Work(steps);
    });
  }
  for (std::thread& thread : running) thread.join();
  return SecondsSince(start);
}

double SecondsOnPool(int threads, std::int64_t count, std::int64_t steps) {
  std::atomic<std::int64_t> left = count;
  std::promise<void> done;
  ThreadmillPool pool(threads);
  const Clock::time_point start = Clock::now();
  for (std::int64_t n = 0; n < count; ++n) {
    pool.Execute([&left, &done, steps] {
      Work(steps);
      if (--left == 0) done.set_value();
    });
  }
  done.get_future().wait();
  return SecondsSince(start);
}

Figures Round(std::int64_t count) {
  static const std::int64_t steps = StepsPerTask();
  const int threads = AvailableCpus();
  const std::int64_t tasks = count * threads;
  // A baseline that was disturbed is no ideal, and would flatter the pool.
  double ideal = std::numeric_limits<double>::infinity();
  double pooled = ideal;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    ideal = std::min(ideal, SecondsOnBareThreads(threads, tasks, steps));
    pooled = std::min(pooled, SecondsOnPool(threads, tasks, steps));
  }
  return {{"share", ideal / pooled}, {"task_seconds", ideal / static_cast<double>(count)}};
}

}  // namespace
}  // namespace threadmill::benchmarks

int main() { threadmill::benchmarks::Serve(threadmill::benchmarks::Round); }
