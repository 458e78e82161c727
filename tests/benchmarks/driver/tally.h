// The tiny task, and the count of how often it has run. Each thread has its own counter, so that
// the task adds no contention to the pool's.
#pragma once

#include <atomic>
#include <cstdint>

namespace threadmill::benchmarks {

// Two cache lines, because processors prefetch them in pairs.
struct alignas(128) Counter {
  std::atomic<std::int64_t> runs = 0;
};

Counter* ClaimCounter();

struct TinyTask {
  void operator()() const {
    static constinit thread_local Counter* counter = nullptr;
    if (counter == nullptr) [[unlikely]] {
      counter = ClaimCounter();
    }
    // With one writer there is no need for a locked increment.
    counter->runs.store(counter->runs.load(std::memory_order_relaxed) + 1,
                        std::memory_order_relaxed);
  }
};

// How many threads have ever run the task.
int ThreadsSeen();

// Returns once `count` more tasks have run than earlier calls accounted for. Fails the program if
// they do not, or if too many do. For the main thread only.
void AwaitRuns(std::int64_t count);

}  // namespace threadmill::benchmarks
