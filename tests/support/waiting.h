// Ordering events in tests without guessing how long things take.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

namespace threadmill::test {

// Only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience(30);

// Polls until `condition` holds, for what offers nothing to wait on. Returns whether it did.
template <typename F>
[[nodiscard]] bool Eventually(F condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// Holds threads until the test opens it. Declare it before the pool whose tasks use it.
class Gate {
 public:
  // Returns false if `stop` was requested, or patience ran out, before the gate opened.
  bool Pass(const std::stop_token& stop = {}) {
    std::unique_lock lock(mutex_);
    ++arrivals_;
    changed_.notify_all();
    return changed_.wait_for(lock, stop, kPatience, [this] { return open_; });
  }

  void Open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    changed_.notify_all();
  }

  // Waits until `Pass` has been called `count` times in all.
  [[nodiscard]] bool AwaitArrivals(int count) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [&] { return arrivals_ >= count; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int arrivals_ = 0;
  bool open_ = false;
};

}  // namespace threadmill::test
