// Waiting without the kernel, for spans shorter than a context switch.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "threadmill/cpus.h"
#include "threadmill/duration.h"

namespace threadmill::internal {

// Twice the usual cache line, because processors fetch lines in pairs.
inline constexpr std::size_t kNoFalseSharing = 128;

// `AvailableCpus` as it was when first asked.
inline int CachedCpus() {
  static const int kCpus = AvailableCpus();
  return kCpus;
}

// With one CPU, the thread being waited for cannot run until the spinning ends.
inline bool SpinningHelps() { return CachedCpus() > 1; }

inline void RelaxCpu() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// These fetch the line that lies `distance` bytes past `start`, which need not be mapped.
inline void PrefetchForReading(const std::byte* start, std::size_t distance) {
  __builtin_prefetch(start + distance);
}

inline void PrefetchForWriting(const std::byte* start, std::size_t distance) {
#if defined(__x86_64__)
  // Without -mprfchw the builtin fetches a shared copy, and the write still waits to own it.
  asm("prefetchw (%0,%1)" : : "r"(start), "r"(distance));
#else
  __builtin_prefetch(start + distance, /*rw=*/1);
#endif
}

// Touches no shared memory, so other threads keep their cache lines meanwhile.
inline void SpinUntil(Deadline deadline) {
  while (Clock::now() < deadline) RelaxCpu();
}

// Polls `is_over` for about as long as a sleep and a wake-up take, and returns its last answer.
// Spinning for longer would waste more than it can save.
//
// Where threads outnumber CPUs, a spin keeps the CPU from the very thread that it waits for. So a
// thread whose spins mostly fail tries only now and then, until one succeeds.
template <typename F>
bool SpinFor(F is_over) {
  constexpr int kMostCredit = 8;
  constexpr int kWaitsPerTry = 32;
  thread_local int credit = kMostCredit;  // Below 1, it counts the waits with no spin.
  if (is_over()) return true;
  if (!SpinningHelps()) return false;
  if (credit <= 0) {
    if (--credit > -kWaitsPerTry) return false;
  }
  const Deadline end = Clock::now() + std::chrono::microseconds(20);
  bool is_in_time = true;
  while (!is_over() && (is_in_time = Clock::now() < end)) RelaxCpu();
  credit = std::clamp(std::max(credit, 0) + (is_in_time ? 1 : -1), 0, kMostCredit);
  return is_in_time;
}

}  // namespace threadmill::internal
