// The service's source of time and timers, which tests replace with a manual one.
#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "threadmill/duration.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service {

// Thread-safe. It outlives all that uses it, so a timer must own what it touches.
class ServiceClock {
 public:
  using TimerId = TimerQueue::Id;

  // Real time, with timers on a thread of that name.
  static absl::StatusOr<std::unique_ptr<ServiceClock>> Create(std::string thread_name);
  virtual ~ServiceClock() = default;

  virtual Deadline Now() const = 0;
  virtual absl::Time WallTime() const = 0;
  // As in `TimerQueue`. A timer that has begun to fire is not stopped.
  virtual TimerId Schedule(Deadline due, Task task) = 0;
  virtual void Cancel(TimerId id) = 0;
  // The real time until which a thread that waits for `due` may block, before it reads `Now` again.
  virtual Deadline BlockUntil(Deadline due) const = 0;

  Deadline After(Duration span) const { return threadmill::After(span, Now()); }
  // Returns early if stop is requested.
  void Sleep(Duration span, const std::stop_token& stop) const;
};

}  // namespace threadmill::service
