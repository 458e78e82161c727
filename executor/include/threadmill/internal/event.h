// The library's one way to sleep until something happens.
#pragma once

#include <atomic>
#include <cstdint>

#include "threadmill/duration.h"

namespace threadmill::internal {

// A flag on a futex word of its own. Any number of threads may wait for it, and a waiter that has
// seen it set may destroy it at once.
class Event {
 public:
  // Makes a system call only if a waiter has stopped spinning.
  void Set();
  bool IsSet() const { return state_.load(std::memory_order_acquire) == kSet; }

  // Returns false if `deadline` came first.
  bool WaitUntil(Deadline deadline);
  void Wait() { WaitUntil(kNever); }

  // Polls for a few microseconds, in the hope of saving both sides a system call.
  void Spin() const;
  // Ends another thread's `Spin` early.
  void StopSpinning();

  // For reuse. No other thread may be waiting.
  void Reset() { state_.store(kClear, std::memory_order_relaxed); }

 private:
  static constexpr std::uint32_t kClear = 0;
  static constexpr std::uint32_t kSleeping = 1;
  static constexpr std::uint32_t kSet = 2;

  std::atomic<std::uint32_t> state_ = kClear;
};

}  // namespace threadmill::internal
