// The cost of a task, and the resident memory, with a huge backlog against a small one.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <future>
#include <thread>
#include <utility>

#include "driver/protocol.h"
#include "driver/tally.h"
#include "pools/threadmill.h"

namespace threadmill::benchmarks {
namespace {

// Large enough that waking the thread is a small part of a cycle.
constexpr std::int64_t kSmallBacklog = 10'000;
constexpr std::chrono::milliseconds kRest(200);

double ResidentBytes() {
  std::ifstream statm("/proc/self/statm");
  double total_pages = 0;
  double resident_pages = 0;
  if (!(statm >> total_pages >> resident_pages)) Fail("cannot read /proc/self/statm");
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Pauses the pool and queues `count` tasks. Returns the seconds that the queueing took.
double Fill(ThreadmillPool& pool, std::int64_t count) {
  pool.Pause();
  const Clock::time_point start = Clock::now();
  for (std::int64_t n = 0; n < count; ++n) pool.Execute(TinyTask());
  return SecondsSince(start);
}

// Runs those tasks and returns the seconds that took. Polling would be too coarse for a small
// backlog, so a last task marks the end.
double Drain(ThreadmillPool& pool, std::int64_t count) {
  std::promise<Clock::time_point> promise;
  std::future<Clock::time_point> end = promise.get_future();
  pool.Execute([promise = std::move(promise)]() mutable { promise.set_value(Clock::now()); });
  const Clock::time_point start = Clock::now();
  pool.Resume();
  const std::chrono::duration<double> taken = end.get() - start;
  AwaitRuns(count);
  return taken.count();
}

Figures Round(std::int64_t count) {
  ThreadmillPool pool(/*threads=*/1);
  double small_seconds = 0;
  std::int64_t small_tasks = 0;
  for (; small_tasks < count; small_tasks += kSmallBacklog) {
    small_seconds += Fill(pool, kSmallBacklog);
    small_seconds += Drain(pool, kSmallBacklog);
  }
  const double before = ResidentBytes();
  double large_seconds = Fill(pool, count);
  const double peak = ResidentBytes();
  large_seconds += Drain(pool, count);
  std::this_thread::sleep_for(kRest);
  const double after = ResidentBytes();
  // The pool starts from nothing again, but a hypervisor has by now supplied the pages.
  double again_seconds = Fill(pool, count);
  again_seconds += Drain(pool, count);
  return {{"small", small_seconds / static_cast<double>(small_tasks)},
          {"large", large_seconds / static_cast<double>(count)},
          {"again", again_seconds / static_cast<double>(count)},
          {"before", before},
          {"peak", peak},
          {"after", after}};
}

}  // namespace
}  // namespace threadmill::benchmarks

int main() { threadmill::benchmarks::Serve(threadmill::benchmarks::Round); }
