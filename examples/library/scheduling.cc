// Delayed and periodic tasks, and what a shutdown does with them.
#include <chrono>
#include <iostream>
#include <latch>

#include "threadmill/executors.h"

int main() {
  using std::chrono_literals::operator""ms;
  std::latch three_beats(3);

  const auto scheduler = threadmill::NewScheduledThreadPool(1).value();
  const threadmill::Future<void> heartbeat = scheduler->ScheduleAtFixedRate(
      [&three_beats] {
        if (!three_beats.try_wait()) three_beats.count_down();
      },
      /*initial_delay=*/0ms, /*period=*/10ms);
  three_beats.wait();

  const threadmill::Future<int> later = scheduler->Schedule([] { return 42; }, 50ms);
  scheduler->Shutdown();  // Delayed tasks still run; periodic ones stop.
  std::cout << later.Get().value() << ' ' << heartbeat.Get().code() << '\n';
  // Prints: 42 CANCELLED
}
