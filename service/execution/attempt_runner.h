// One attempt at a task, in either backend: its time-out, why it stopped, and what follows it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/clock.h"
#include "service/base/mutex.h"
#include "service/execution/attempt_trace.h"
#include "service/execution/route.h"
#include "service/execution/task_log_copier.h"
#include "service/model/fork_plan.h"
#include "threadmill/adaptive_limit.h"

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
  // Whether a remote worker goes on with the attempt, so that nothing is to be stored.
  bool is_left() const { return state == TaskState::kRunning && !fork; }

  // SCHEDULED is a retry, after `retry_delay`. QUEUED means that the attempt does not count: it
  // never ran, or a shutdown or a lost lease stopped it. RUNNING means that it has forked, or
  // `is_left`.
  TaskState state = TaskState::kQueued;
  StopCause stopped_by = StopCause::kNone;
  std::optional<Failure> failure = {};
  Duration retry_delay = {};
  bool counts =
      true;  // Against `max_attempts`. One that is put back or is a failed probe does not.
  std::shared_ptr<const ForkPlan> fork = {};
};

// What follows an attempt that a crash, a lost lease or a forced stop cut short. `attempt_count`
// includes that attempt. Its failure is INTERRUPTED, with `why` as the message.
AttemptOutcome AfterInterruption(bool redeliver, const RetryConfig& retry, int attempt_count,
                                 std::string why);

// Whether `redeliver` applies to a task with that history. A task that is in every crash may be
// their cause, so it ends after ten interruptions.
bool MayRedeliver(const HandlerConfig& handler, const AttemptHistory& history);

// What an attempt shows of the handler's backend.
struct AttemptSignal {
  TaskOutcome outcome = TaskOutcome::kSuccess;
  bool gate_changed = false;
};

// Whether a pool may start another attempt, given whether a running task is to be retried.
using MayStartMore = std::function<bool(bool has_retry)>;

// Thread-safe. It must be held by a `shared_ptr`.
class AttemptRunner : public std::enable_shared_from_this<AttemptRunner> {
 public:
  // What the attempt is at. All of it must last until `Conclude`.
  struct Subject {
    const Route& route;
    const Request& request;
    TaskOutput& output;
    ServiceClock& clock;
    const std::string& instance;
    int attempt_count = 1;   // Of those that count, with this one.
    Spool* spool = nullptr;  // If the output may go there.
  };

  AttemptRunner(std::string task_id, const Subject& subject)
      : task_id_(std::move(task_id)), subject_(subject) {}

  // By whoever has its slot, at most once. `due` is when it could first have started. Returns
  // what the handler is to be given, or null if it is over already.
  const Attempt* Begin(Deadline due, const MayStartMore& may_start_more)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Before that, on the same thread: it is not to begin, and its task goes back to the queue.
  void Withhold() { is_withheld_ = true; }
  // Likewise: it will wait behind others in its worker, so it is timed only from `on_start`.
  void GoAhead() { is_ahead_ = true; }
  // Likewise: another server process began it so long ago, and a remote worker is running it.
  void Resume(Duration elapsed) { elapsed_ = std::max(elapsed, Duration()); }
  bool is_resumed() const { return elapsed_.has_value(); }
  // Takes what the handler made of that.
  AttemptSignal End(AttemptResult result) ABSL_LOCKS_EXCLUDED(mutex_);

  // Interrupts the handler, now or as it starts. Once it has returned, its result stands.
  void Stop(StopCause cause) ABSL_LOCKS_EXCLUDED(mutex_);
  // Call it once, when it is over or is sure not to begin.
  // Unless the attempt succeeded, its output is dropped.
  // `outlives_pool` says that the task is stored, and so that a shutdown only interrupts it.
  AttemptOutcome Conclude(bool outlives_pool = false) ABSL_LOCKS_EXCLUDED(mutex_);

  const Route& route() const { return subject_.route; }

 private:
  void OnStart();
  Duration TimeLimit() const;
  // For an attempt that a handler takes back, to begin it afresh. `loss` is why, if it had begun.
  void Withdraw(const std::optional<Failure>& loss);
  // Sets `fork_`, or returns why the attempt fails.
  std::optional<Failure> AcceptFork(const std::string& json);
  bool WillBeRetriedAsTimedOut() ABSL_LOCKS_EXCLUDED(mutex_);
  bool UpdateGate(Deadline ended_at) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  AttemptOutcome Decide() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Record(std::optional<Failure> failure) const;

  const std::string task_id_;
  const Subject subject_;
  Deadline due_;
  Deadline started_;
  Deadline recorded_start_;  // Later, if it has begun afresh.
  int number_ = 0;
  bool is_probe_ = false;
  bool is_withheld_ = false;
  bool is_ahead_ = false;
  bool is_left_ = false;
  std::optional<Duration> elapsed_;
  std::unique_ptr<AttemptTrace> trace_;
  std::shared_ptr<TaskLogCopier> log_copier_;
  StringMap params_;
  std::optional<Attempt> attempt_;
  std::shared_ptr<const ForkPlan> fork_;
  std::stop_source interrupt_;
  ServiceClock::TimerId timeout_;  // For the thread that runs it.

  Mutex mutex_;
  StopCause cause_ ABSL_GUARDED_BY(mutex_) = StopCause::kNone;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Failure> failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
