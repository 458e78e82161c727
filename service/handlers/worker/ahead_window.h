// How many requests wait in a worker's pipe, behind the one that it is running.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "threadmill/duration.h"

namespace threadmill::service {

// A write, a wake-up and a read each way cost more than a quick task does. So a worker whose tasks
// are quick is sent about `kLongestWait` of work ahead. The window is closed at first.
class AheadWindow {
 public:
  // The requests that wait behind a task are taken back once it has run for this long.
  static constexpr std::chrono::microseconds kLongestWait{2000};

  // The worker has answered `count` tasks in `elapsed`.
  void CountAnswers(std::int64_t count, Duration elapsed) {
    const std::int64_t weight = std::min(count, kMemory);
    mean_ += (elapsed / count - mean_) * weight / kMemory;
  }

  std::int64_t size() const {
    const std::int64_t fitting = kLongestWait / std::max<Duration>(mean_, kLongestWait / kMost);
    return fitting < kFewest ? 0 : fitting;
  }

  // For how long to leave the replies unread, so that they are read together, while the worker has
  // `waiting` requests. It has half of those left by then.
  Duration GatherTime(std::int64_t waiting) const {
    return waiting < kFewest ? Duration() : std::min<Duration>(mean_ * waiting, kLongestWait) / 2;
  }

 private:
  static constexpr std::int64_t kFewest = 4;  // Tasks so slow that fewer fit gain little.
  static constexpr std::int64_t kMost = 125;
  static constexpr std::int64_t kMemory = 16;  // The mean follows about so many tasks.

  Duration mean_ = kLongestWait;
};

}  // namespace threadmill::service
