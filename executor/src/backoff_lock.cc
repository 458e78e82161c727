#include "threadmill/internal/backoff_lock.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "spin.h"

namespace threadmill::internal {
namespace {

using std::chrono_literals::operator""ns;
using std::chrono_literals::operator""us;

// A running holder is done within these pauses. One that is not has probably been preempted.
constexpr auto kFirstPause = 250ns;
constexpr auto kLastPause = 1000ns;
// Longer naps would save wake-ups behind a preempted holder, and react later once it lets go.
constexpr auto kFirstNap = 20us;
constexpr auto kLongestNap = 1000us;

}  // namespace

void BackoffLock::Contend() {
  const auto try_lock = [this] {
    return !held_.load(std::memory_order_relaxed) &&
           !held_.exchange(true, std::memory_order_acquire);
  };
  for (auto nap = kFirstNap;; nap = std::min(2 * nap, kLongestNap)) {
    for (auto pause = kFirstPause; pause <= kLastPause && SpinningHelps(); pause *= 2) {
      SpinUntil(Clock::now() + pause);
      if (try_lock()) return;
    }
    std::this_thread::sleep_for(nap);
    if (try_lock()) return;
  }
}

}  // namespace threadmill::internal
