// The cost of a task, and the resident memory, with a huge backlog against a small one.
#include <unistd.h>

#include <algorithm>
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

constexpr std::int64_t kSmallBacklog = 10'000;
constexpr std::chrono::milliseconds kRest(100);
constexpr int kAttempts = 7;

double ResidentBytes() {
  std::ifstream statm("/proc/self/statm");
  double total_pages = 0;
  double resident_pages = 0;
  if (!(statm >> total_pages >> resident_pages)) Fail("cannot read /proc/self/statm");
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Queues a task that tells when it ran.
std::future<Clock::time_point> Mark(ThreadmillPool& pool) {
  std::promise<Clock::time_point> promise;
  std::future<Clock::time_point> time = promise.get_future();
  pool.Execute([promise = std::move(promise)]() mutable { promise.set_value(Clock::now()); });
  return time;
}

struct Cycle {
  double seconds;
  double peak_bytes;
};

// Queues `count` tasks on the paused pool, then runs them. Marks time the running, since polling is
// too coarse for a small backlog, and the thread's wake-up would inflate its cost.
Cycle FillAndDrain(ThreadmillPool& pool, std::int64_t count) {
  pool.Pause();
  std::future<Clock::time_point> first = Mark(pool);
  const Clock::time_point start = Clock::now();
  for (std::int64_t n = 0; n < count; ++n) pool.Execute(TinyTask());
  const double filling = SecondsSince(start);
  std::future<Clock::time_point> last = Mark(pool);
  const double peak_bytes = ResidentBytes();
  pool.Resume();
  last.wait();
  const std::chrono::duration<double> draining = last.get() - first.get();
  AwaitRuns(count);
  return {filling + draining.count(), peak_bytes};
}

// Seconds a task, for `count` tasks in small backlogs and then in one; and the memory around that.
Figures Attempt(ThreadmillPool& pool, std::int64_t count) {
  double small_seconds = 0;
  std::int64_t small_tasks = 0;
  for (; small_tasks < count; small_tasks += kSmallBacklog) {
    small_seconds += FillAndDrain(pool, kSmallBacklog).seconds;
  }
  const double before = ResidentBytes();
  const Cycle large = FillAndDrain(pool, count);
  std::this_thread::sleep_for(kRest);
  return {{"small", small_seconds / static_cast<double>(small_tasks)},
          {"large", large.seconds / static_cast<double>(count)},
          {"before", before},
          {"peak", large.peak_bytes},
          {"after", ResidentBytes()}};
}

// Under a hypervisor that reclaims free memory, the price of a new page varies many times over. The
// first attempt shows what a user may meet, and the fastest what is the pool's own doing.
Figures Round(std::int64_t count) {
  ThreadmillPool pool(/*threads=*/1);
  Figures figures = Attempt(pool, count);
  double small = figures.at("small");
  double large = figures.at("large");
  for (int attempt = 1; attempt < kAttempts; ++attempt) {
    const Figures again = Attempt(pool, count);
    small = std::min(small, again.at("small"));
    large = std::min(large, again.at("large"));
  }
  figures.insert({{"fastest_small", small}, {"fastest_large", large}});
  return figures;
}

}  // namespace
}  // namespace threadmill::benchmarks

int main() { threadmill::benchmarks::Serve(threadmill::benchmarks::Round); }
