#include "threadmill/internal/event.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <ctime>

#include "spin.h"

namespace threadmill::internal {
namespace {

timespec ToTimespec(Deadline deadline) {
  const std::chrono::nanoseconds time = deadline.time_since_epoch();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {.tv_sec = seconds.count(), .tv_nsec = (time - seconds).count()};
}

}  // namespace

void Event::Set() {
  // The event may be gone by the system call, which uses only its address. At worst that wakes
  // the address's next user early, and every futex wait allows for that.
  if (state_.exchange(kSet, std::memory_order_acq_rel) == kSleeping) {
    syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }
}

bool Event::WaitUntil(Deadline deadline) {
  while (!IsSet()) {
    if (Clock::now() >= deadline) return false;
    StopSpinning();
    const timespec limit = ToTimespec(deadline);
    syscall(SYS_futex, &state_, FUTEX_WAIT_BITSET_PRIVATE, kSleeping,
            deadline == kNever ? nullptr : &limit, nullptr, FUTEX_BITSET_MATCH_ANY);
  }
  return true;
}

void Event::Spin() const {
  SpinFor([this] { return state_.load(std::memory_order_relaxed) != kClear; });
}

void Event::StopSpinning() {
  std::uint32_t expected = kClear;
  state_.compare_exchange_strong(expected, kSleeping, std::memory_order_relaxed);
}

}  // namespace threadmill::internal
