// Heap allocations per `Execute`.
#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "driver/driver.h"
#include "pools/threadmill.h"

namespace {
std::atomic<std::int64_t> allocations = 0;
}

// These take the place of glibc's, which `operator new` calls too.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* old, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* old, std::size_t size) noexcept {
  ++allocations;
  return __libc_realloc(old, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace threadmill::benchmarks {
namespace {

constexpr int kThreads = 2;
constexpr std::int64_t kBurst = 1000;
constexpr int kWarmUpBursts = 10;

// Queues `count` tasks while the pool is paused, so that the backlog is the same every time, then
// runs them. Returns the number of allocations while they were queued.
template <std::size_t kCaptureBytes>
std::int64_t Burst(ThreadmillPool& pool, std::int64_t count) {
  const auto task = [captures = std::array<char, kCaptureBytes>()] {
    static_cast<void>(captures);
    TinyTask()();
  };
  static_assert(sizeof(task) == kCaptureBytes);
  pool.Pause();
  const std::int64_t before_queueing = allocations;
  for (std::int64_t n = 0; n < count; ++n) pool.Execute(task);
  const std::int64_t queueing = allocations - before_queueing;
  pool.Resume();
  AwaitRuns(count);
  return queueing;
}

Figures Round(std::int64_t count) {
  ThreadmillPool pool(kThreads);
  if (Burst<1024>(pool, kBurst) < kBurst) Fail("the allocations of large tasks went uncounted");
  // The queue's first storage belongs with `growing`.
  for (int i = 0; i < kWarmUpBursts; ++i) Burst<48>(pool, kBurst);
  std::int64_t steady = 0;
  std::int64_t tasks = 0;
  for (; tasks < count; tasks += kBurst) steady += Burst<48>(pool, kBurst);
  const std::int64_t growing = Burst<48>(pool, count);
  return {{"steady", static_cast<double>(steady) / static_cast<double>(tasks)},
          {"growing", static_cast<double>(growing) / static_cast<double>(count)}};
}

}  // namespace
}  // namespace threadmill::benchmarks

int main() { threadmill::benchmarks::Serve(threadmill::benchmarks::Round); }
