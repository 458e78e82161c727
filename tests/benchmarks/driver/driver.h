// The measurements that every C++ pool goes through. jdk/Driver.java does the same for Java's.
//
// An adapter is a class of this shape, and its `main` returns `Drive<Adapter>(argc, argv)`:
//
//   Adapter(int threads);           // Or (int threads, const std::string& variant).
//   void Execute(auto task);        // Fire and forget.
//   void RoundTrip(TinyTask task);  // Returns once a pool thread has run it.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <latch>
#include <span>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include "driver/protocol.h"
#include "driver/tally.h"

namespace threadmill::benchmarks {

// Starts the pool's threads and proves their number, with tasks that wait for each other.
template <typename Pool>
void OccupyEveryThread(Pool& pool, int threads) {
  for (int i = 0; i < threads; ++i) {
    pool.Execute([threads] {
      TinyTask()();
      while (ThreadsSeen() < threads) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  }
  AwaitRuns(threads);
}

// Calls `body(number)` on so many threads, released together. Returns when they were released.
Clock::time_point RunTogether(int count, auto body) {
  std::latch ready(count);
  std::latch go(1);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int number = 0; number < count; ++number) {
    threads.emplace_back([&ready, &go, body, number] {
      ready.count_down();
      go.wait();
      body(number);
    });
  }
  ready.wait();
  const Clock::time_point start = Clock::now();
  go.count_down();
  return start;
}

template <typename Pool>
Figures Throughput(Pool& pool, int producers, std::int64_t count) {
  const std::int64_t each = count / producers;
  const Clock::time_point start = RunTogether(producers, [&pool, each](int /*number*/) {
    for (std::int64_t n = 0; n < each; ++n) pool.Execute(TinyTask());
  });
  AwaitRuns(each * producers);
  return {{"seconds", SecondsSince(start)}, {"tasks", static_cast<double>(each * producers)}};
}

template <typename Pool>
Figures RoundTrips(Pool& pool, int callers, std::int64_t wanted) {
  const std::int64_t each = wanted / callers;
  const std::int64_t count = each * callers;
  std::vector<double> trips(count);
  const Clock::time_point start = RunTogether(callers, [&](int number) {
    for (double& trip : std::span(trips).subspan(number * each, each)) {
      const Clock::time_point sent = Clock::now();
      pool.RoundTrip(TinyTask());
      trip = SecondsSince(sent);
    }
  });
  const double seconds = SecondsSince(start);
  AwaitRuns(count);
  std::sort(trips.begin(), trips.end());
  return {{"seconds", seconds},
          {"tasks", static_cast<double>(count)},
          {"median", trips[count / 2]},
          {"p99", trips[count * 99 / 100]}};
}

template <typename Pool>
Pool MakePool(int threads, const std::string& variant) {
  if constexpr (std::is_constructible_v<Pool, int, std::string>) {
    return Pool(threads, variant);
  } else {
    return Pool(threads);
  }
}

template <typename Pool>
int Drive(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 4 || (args[0] != "throughput" && args[0] != "round-trip")) {
    Fail("arguments: throughput|round-trip PRODUCERS THREADS VARIANT");
  }
  const int producers = std::stoi(args[1]);
  const int threads = std::stoi(args[2]);
  Pool pool = MakePool<Pool>(threads, args[3]);
  OccupyEveryThread(pool, threads);
  Serve([&](std::int64_t count) {
    Figures figures = args[0] == "throughput" ? Throughput(pool, producers, count)
                                              : RoundTrips(pool, producers, count);
    // This catches a pool that grows, and one that runs tasks on the caller.
    if (ThreadsSeen() != threads) {
      Fail("tasks ran on " + std::to_string(ThreadsSeen()) + " threads, not " + args[2]);
    }
    return figures;
  });
  return 0;
}

}  // namespace threadmill::benchmarks
