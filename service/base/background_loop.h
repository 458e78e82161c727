// A thread that takes one step again and again: when it is woken, and at the time that the last
// step returned.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <utility>

#include "service/base/poll.h"
#include "service/base/status.h"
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

  absl::Status Start(std::string name) {
    ASSIGN_OR_RETURN(wake_up_, EventFd::Create());
    ASSIGN_OR_RETURN(thread_, Thread::Start(std::move(name), [this] { Run(); }));
    return absl::OkStatus();
  }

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
  void Run() {
    while (true) {
      wake_up_.Clear();
      woken_ = false;
      if (stopped_) return;
      const Deadline next = Step();
      std::array fds = {Readable(wake_up_.fd()), Readable(input())};
      if (!woken_) Poll(fds, next);
    }
  }

  EventFd wake_up_;
  std::atomic<bool> woken_ = true;
  std::atomic<bool> stopped_ = false;
  Thread thread_;
};

}  // namespace threadmill::service
