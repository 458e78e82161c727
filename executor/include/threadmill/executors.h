// The common shapes of pool. None of them refuses work while it runs, so none bounds its memory.
#pragma once

#include <chrono>
#include <limits>
#include <memory>

#include "absl/status/statusor.h"
#include "threadmill/scheduled_executor.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill {

// Up to `threads` threads and an unbounded queue.
inline absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> NewFixedThreadPool(int threads) {
  return ThreadPoolExecutor::Create(
      {.core_size = threads, .max_size = threads, .queue_capacity = kUnbounded});
}

// One task at a time, in order.
inline absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> NewSingleThreadExecutor() {
  return NewFixedThreadPool(1);
}

// A thread for every task that finds none idle. Threads end after `keep_alive` idle.
inline absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> NewCachedThreadPool(
    Duration keep_alive = std::chrono::seconds(60)) {
  return ThreadPoolExecutor::Create({.core_size = 0,
                                     .max_size = std::numeric_limits<int>::max(),
                                     .keep_alive = keep_alive,
                                     .queue_capacity = 0});
}

// With 0 threads, one is started when a task falls due and ends when idle.
inline absl::StatusOr<std::unique_ptr<ScheduledExecutor>> NewScheduledThreadPool(int threads) {
  return ScheduledExecutor::Create({.pool = {.core_size = threads, .queue_capacity = kUnbounded}});
}

}  // namespace threadmill
