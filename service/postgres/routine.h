// A thread that takes one step again and again: when it is rung, and when the last step asked.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <string>
#include <utility>

#include "service/base/poll.h"
#include "service/base/status.h"
#include "threadmill/thread.h"

namespace threadmill::service::postgres {

// How soon a routine looks for itself at what no hint has told it.
inline constexpr std::chrono::milliseconds kPollInterval(500);

// Routines call one another, so their owner stops and joins them all before it destroys any.
class Routine {
 public:
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  virtual ~Routine() = default;

  absl::Status Start(std::string name) {
    ASSIGN_OR_RETURN(bell_, Bell::Create());
    ASSIGN_OR_RETURN(thread_, Thread::Start(std::move(name), [this] { Run(); }));
    return absl::OkStatus();
  }

  // Has a step begin after this call. Any thread may, even before `Start`.
  void Ring() {
    if (!rung_.exchange(true)) bell_.Ring();
  }

  void Stop() {
    stopped_ = true;
    Ring();
  }
  void Join() { thread_ = {}; }

 protected:
  Routine() = default;

  // Returns the latest time for the next.
  virtual Deadline Step() = 0;
  // A descriptor whose input also calls for a step.
  virtual int input() const { return -1; }

 private:
  void Run() {
    while (true) {
      bell_.Silence();
      rung_ = false;
      if (stopped_) return;
      const Deadline next = Step();
      std::array fds = {Readable(bell_.fd()), Readable(input())};
      if (!rung_) Poll(fds, next);
    }
  }

  Bell bell_;
  std::atomic<bool> rung_ = true;
  std::atomic<bool> stopped_ = false;
  Thread thread_;
};

}  // namespace threadmill::service::postgres
