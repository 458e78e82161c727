// A pool fills its core, then its queue, then grows to its maximum, and then refuses.
#include <chrono>
#include <iostream>
#include <latch>

#include "threadmill/thread_pool_executor.h"

int main() {
  using std::chrono_literals::operator""ms;
  using std::chrono_literals::operator""s;
  std::latch go(1);

  auto made = threadmill::ThreadPoolExecutor::Create(
      {.core_size = 5, .max_size = 10, .keep_alive = 300ms, .queue_capacity = 5, .name = "demo"});
  if (!made.ok()) {
    std::cerr << made.status() << '\n';
    return 1;
  }
  threadmill::ThreadPoolExecutor& pool = **made;

  for (int i = 0; i < 16; ++i) {
    const absl::Status admitted = pool.Execute([&go] { go.wait(); });
    if (!admitted.ok()) std::cout << admitted << '\n';
  }
  // Prints: RESOURCE_EXHAUSTED: pool "demo" is full (max_size 10, queue_capacity 5)

  const threadmill::PoolStats stats = pool.Stats();
  std::cout << stats.pool_size << " threads, " << stats.queue_depth << " queued\n";
  // Prints: 10 threads, 5 queued

  go.count_down();
  pool.Shutdown();
  if (pool.AwaitTermination(60s)) std::cout << pool.Stats().completed_task_count << " completed\n";
  // Prints: 15 completed
}
