// Loops whose iterations run on the caller and on an executor's threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "threadmill/executor.h"
#include "threadmill/internal/parallel_loop.h"

namespace threadmill {

struct ParallelOptions {
  // The most threads that work on the loop, the caller included. By default, as many as a pool has
  // core threads or, if that is more and it can grow so far, as there are CPUs.
  int max_threads = 0;
  // How many blocks the range is cut into; a thread takes one at a time. By default 256, or 16 for
  // each thread if that is more. Raise it if most of the work can lie in a few neighbouring
  // indices.
  int blocks = 0;
};

// Calls `body(index)` for each index in [begin, end), from several threads at once, and returns
// when all have returned.
//
//   ParallelFor(pool, 0, std::ssize(rows), [&](std::int64_t row) { Blur(rows[row]); });
//
// The caller works too, and never waits for a helper that has not started. So loops may nest, and
// they finish on a pool that is full, paused or shut down. No rejection policy is applied.
//
// The first exception stops the loop, and is rethrown once each other thread has ended its current
// run of at most 256 indices.
template <typename F>
void ParallelFor(Executor& executor, std::int64_t begin, std::int64_t end, F&& body,
                 const ParallelOptions& options = {}) {
  constexpr bool kIsValid = std::is_invocable_v<F&, std::int64_t>;
  static_assert(kIsValid, "ParallelFor expects a callable that takes a std::int64_t index.");
  if constexpr (kIsValid) {
    internal::ParallelLoop(executor, begin, end, options.max_threads, options.blocks)
        .Run([&body](const internal::LoopBlock& block) { block.ForEach(body); });
  }
}

// Returns `identity`, combined with `map(index)` for each index in [begin, end). `combine(T, T)`
// must be associative, but need not commute: the order is that of the indices. The grouping depends
// only on the range and the number of blocks, so a floating-point sum is repeatable.
//
//   double total = ParallelReduce(pool, 0, n, 0.0, [&](std::int64_t i) { return x[i]; },
//   std::plus());
template <typename T, typename Map, typename Combine>
T ParallelReduce(Executor& executor, std::int64_t begin, std::int64_t end, T identity, Map&& map,
                 Combine&& combine, const ParallelOptions& options = {}) {
  constexpr bool kIsValid = requires(std::int64_t index) {
    identity = combine(std::move(identity), static_cast<T>(map(index)));
  };
  static_assert(kIsValid,
                "ParallelReduce expects a `map` from a std::int64_t index to a value, and a "
                "`combine` from two values to one. The values have the type of `identity`.");
  if constexpr (kIsValid) {
    const internal::ParallelLoop loop(executor, begin, end, options.max_threads, options.blocks);
    std::vector<std::optional<T>> parts(loop.blocks());
    loop.Run([&](const internal::LoopBlock& block) {
      T part = map(block.begin);
      block.WithoutFirst().ForEach(
          [&](std::int64_t index) { part = combine(std::move(part), static_cast<T>(map(index))); });
      parts[block.number].emplace(std::move(part));
    });
    for (std::optional<T>& part : parts) identity = combine(std::move(identity), *std::move(part));
  }
  return identity;
}

}  // namespace threadmill
