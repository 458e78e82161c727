// One attempt at a task, in either backend: its time-out, why it stopped, and what follows it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/clock.h"
#include "service/base/mutex.h"
#include "service/execution/route.h"

namespace threadmill::service {

// The first cause stands, except that `kCancelled` and those after it override an earlier one.
enum class StopCause : std::uint8_t {
  kNone,
  kTimeout,
  kShutdown,
  kCancelled,
  kCallerLeft,
  kLeaseLost,
};

struct AttemptOutcome {
  // SCHEDULED is a retry, after `retry_delay`. QUEUED means that the attempt does not count: it
  // never ran, or a shutdown or a lost lease stopped it.
  TaskState state = TaskState::kQueued;
  StopCause stopped_by = StopCause::kNone;
  std::optional<Failure> failure = {};
  std::string output = {};
  Duration retry_delay = {};
};

// Thread-safe. It must be held by a `shared_ptr`.
class AttemptRunner : public std::enable_shared_from_this<AttemptRunner> {
 public:
  // `route` and `request` must last until `Conclude`.
  AttemptRunner(const Route& route, const Request& request, ServiceClock& clock)
      : route_(route), request_(request), clock_(clock) {}

  // Runs the handler on this thread, at most once. `due` is when it could first have started.
  void Run(const std::string& task_id, LogTail& log, Deadline due) ABSL_LOCKS_EXCLUDED(mutex_);
  // Interrupts the handler, now or as it starts. Once it has returned, its result stands.
  void Stop(StopCause cause) ABSL_LOCKS_EXCLUDED(mutex_);
  // Call it once, when `Run` has returned or is sure not to be called. `attempts` includes this
  // one.
  AttemptOutcome Conclude(int attempts) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  AttemptResult CallHandler(const std::string& task_id, LogTail& log);
  Duration TimeLimit() const;

  const Route& route_;
  const Request& request_;
  ServiceClock& clock_;
  std::stop_source interrupt_;
  ServiceClock::TimerId timeout_;  // For the thread in `Run`.

  Mutex mutex_;
  StopCause cause_ ABSL_GUARDED_BY(mutex_) = StopCause::kNone;
  std::optional<AttemptResult> result_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
