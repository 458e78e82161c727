// A thread that takes one step again and again: when it is woken, and at the time that the last
// step returned.
#pragma once

#include <atomic>
#include <chrono>
#include <string>

#include "absl/status/status.h"
#include "service/base/poll.h"
#include "threadmill/duration.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// How often a loop looks for changes that nothing has woken it for.
inline constexpr std::chrono::milliseconds kPollInterval(500);

// Loops call one another, so their owner stops and joins them all before it destroys any.
class BackgroundLoop {
 public:
  BackgroundLoop(const BackgroundLoop&) = delete;
  BackgroundLoop& operator=(const BackgroundLoop&) = delete;
  virtual ~BackgroundLoop() = default;

  absl::Status Start(std::string name);

  // Has a step begin after this call. Any thread may, even before `Start`.
  void Wake() {
    if (!woken_.exchange(true)) wake_up_.Set();
  }

  void Stop() {
    stopped_ = true;
    Wake();
  }
  void Join() { thread_ = {}; }

 protected:
  BackgroundLoop() = default;

  // Returns the latest time at which to take the next step.
  virtual Deadline Step() = 0;
  // A descriptor whose input also calls for a step.
  virtual int input() const { return -1; }

 private:
  void Run();

  EventFd wake_up_;
  std::atomic<bool> woken_ = true;
  std::atomic<bool> stopped_ = false;
  Thread thread_;
};

}  // namespace threadmill::service
