// Runs short tasks at given times.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/task.h"
#include "threadmill/thread.h"

namespace threadmill {

// One thread that runs tasks in order of their deadlines, FIFO among equals, and sleeps in between.
// A task delays all later ones, so it should only hand work on, and it must not throw.
// The caller is responsible for how many timers it sets.
class TimerQueue {
 public:
  // Names a timer. A default one names nothing.
  struct Id {
    Deadline due = {};
    std::uint64_t number = 0;
    friend auto operator<=>(const Id&, const Id&) = default;
  };

  static absl::StatusOr<std::unique_ptr<TimerQueue>> Create(std::string thread_name);

  TimerQueue(const TimerQueue&) = delete;
  TimerQueue& operator=(const TimerQueue&) = delete;
  // Drops the timers that have not fired, and waits for one that is firing, unless called from it.
  ~TimerQueue();

  Id Schedule(Deadline due, Task task);

  // Takes back a timer's task and frees its memory. The result is empty if it has begun to fire.
  Task Cancel(Id id);

 private:
  class Timers;

  TimerQueue(std::shared_ptr<Timers> timers, Thread thread);

  const std::shared_ptr<Timers> timers_;
  Thread thread_;
};

}  // namespace threadmill
