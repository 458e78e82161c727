// The measurements of futures. jdk/Futures.java does the same for Java's.
//
// An adapter is a class of this shape. Each method does `kWidth` steps, and returns how many:
//
//   Adapter(int threads);
//   int64_t Chain();        // Adds stages that add 1 to a promise's future, and then sets it to 0.
//   int64_t ChainOnPool();  // The same, with each stage a task of the pool.
//   int64_t All();          // Joins promises, sets each to 1, and adds up the values.
//   int64_t AllOnPool();    // The same, with tasks of the pool in place of promises.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "driver/protocol.h"

namespace threadmill::benchmarks {

inline constexpr int kWidth = 1000;

template <typename Adapter>
int DriveFutures(int argc, char** argv) {
  const std::map<std::string, std::int64_t (Adapter::*)()> methods = {
      {"chain", &Adapter::Chain},
      {"chain-on-pool", &Adapter::ChainOnPool},
      {"all", &Adapter::All},
      {"all-on-pool", &Adapter::AllOnPool}};
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 4 || !methods.contains(args[0])) {
    Fail("arguments: chain|chain-on-pool|all|all-on-pool 1 THREADS VARIANT");
  }
  const auto method = methods.at(args[0]);
  Adapter adapter(std::stoi(args[2]));
  Serve([&](std::int64_t count) -> Figures {
    const Clock::time_point start = Clock::now();
    std::int64_t steps = 0;
    for (; steps < count; steps += kWidth) {
      if ((adapter.*method)() != kWidth) Fail("a result was wrong");
    }
    return {{"seconds", SecondsSince(start)}, {"tasks", static_cast<double>(steps)}};
  });
  return 0;
}

}  // namespace threadmill::benchmarks
