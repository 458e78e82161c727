// One task's record and state machine.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "service/base/mutex.h"
#include "service/handlers/handler.h"
#include "service/handlers/log_tail.h"
#include "service/tasks/budget.h"
#include "service/tasks/refusal.h"
#include "service/tasks/request.h"
#include "service/tasks/route.h"
#include "service/tasks/task_handle.h"
#include "service/tasks/task_state.h"
#include "threadmill/admission.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service {

class JobTable;
struct Layout;

//             delay            due              a thread takes it
//   Start ----------> SCHEDULED ---> QUEUED ---------------------> RUNNING
//     |                   ^            ^                              |
//     +-------------------|------------+                              |
//                         +------------------- retry -----------------+
//
// From any of them it may end, always through `End`. While it is QUEUED or RUNNING exactly one
// `Turn` exists for it, and only the end of that turn moves it on. So whoever wants a job to stop
// records why, and then takes the turn back or interrupts it. Thread-safe.
class Job final : public TaskHandle, public std::enable_shared_from_this<Job> {
 public:
  enum class Cause : std::uint8_t { kCancelled, kCallerLeft, kShutdown };

  // For a request that has been checked against `route`, which is one of `layout`'s.
  Job(Request request, std::shared_ptr<const Layout> layout, std::shared_ptr<const Route> route,
      Budget::Charge charge, JobTable& table, TimerQueue& timers);

  void Start() override ABSL_LOCKS_EXCLUDED(mutex_);

  // Has the job end as soon as it can. Returns false if it has ended, or is being stopped already.
  bool Stop(Cause cause) ABSL_LOCKS_EXCLUDED(mutex_);

  // Ends the job whose turn `ShutdownNow` returned. Returns it, unless it was being stopped
  // already.
  static std::shared_ptr<Job> HandBack(Task turn);

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Unwatch(WatchId id) override ABSL_LOCKS_EXCLUDED(mutex_);
  void Abandon(WatchId id) override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status refusal() const override ABSL_LOCKS_EXCLUDED(mutex_);
  std::string id() const override;
  const std::string& pool_name() const override { return pool_name_; }
  absl::Time create_time() const override { return create_time_; }
  const Request& request() const override { return request_; }
  TaskState state() const override { return state_; }
  Progress progress() const override ABSL_LOCKS_EXCLUDED(mutex_);
  std::string ReadLog() const override { return log_.Read(); }
  const std::string& output() const override { return output_; }
  std::int64_t size() const override {
    return static_cast<std::int64_t>(output_.size() + log_.footprint());
  }

  std::uint64_t number() const { return number_; }
  // Whether it is a task, as opposed to refused or still blocked.
  bool admitted() const { return admitted_; }

 private:
  struct Turn;

  struct Watcher {
    Until until;
    std::function<void()> wake;
  };

  // What a job holds of its pool until it ends.
  struct Stay {
    std::shared_ptr<const Route> route = {};
    std::optional<Pool::Seat> seat = {};
    Reservation reservation = {};
  };

  // Holds `mutex_`, and afterwards does what may not be done under it.
  class ABSL_SCOPED_LOCKABLE Change {
   public:
    explicit Change(Job& job) ABSL_EXCLUSIVE_LOCK_FUNCTION(job.mutex_);
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;
    ~Change() ABSL_UNLOCK_FUNCTION();

    std::map<WatchId, Watcher> woken;
    Stay ended;

   private:
    Job& job_;
  };

  // job.cc: the states.
  void Enter(TaskState state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Admit(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SetFailure(std::optional<Failure> failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(TaskState state, std::optional<Failure> failure, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsStopped(Change& change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndAsRefused(Reason reason, std::string message, Change& change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const Route> route() const ABSL_LOCKS_EXCLUDED(mutex_);

  // job_turns.cc: the way through the executor.
  void Offer(Pool& pool, int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void WaitForRoom(Pool& pool, Task turn, const TaskOptions& options, int phase)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void OnQueued(int phase, Ticket ticket) ABSL_LOCKS_EXCLUDED(mutex_);
  bool GiveUpWaiting() ABSL_LOCKS_EXCLUDED(mutex_);
  void Enforce() ABSL_LOCKS_EXCLUDED(mutex_);
  void SetAlarm(Duration after) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnDue(int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnOverdue(int phase) ABSL_LOCKS_EXCLUDED(mutex_);
  void RunAttempt() ABSL_LOCKS_EXCLUDED(mutex_);
  void OnAttemptDone() ABSL_LOCKS_EXCLUDED(mutex_);
  void OnDropped(const absl::Status& reason) ABSL_LOCKS_EXCLUDED(mutex_);
  Duration TimeLimit() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  JobTable& table_;
  TimerQueue& timers_;
  const std::uint64_t number_;
  const std::string pool_name_;
  const absl::Time create_time_;
  Request request_;
  LogTail log_;
  std::string output_;

  mutable Mutex mutex_;
  // Written under `mutex_`.
  std::atomic<TaskState> state_ = TaskState::kQueued;
  std::atomic<bool> admitted_ = false;

  // Its `Progress`, kept small: a million may be queued, and past 752 bytes a job takes the
  // allocator's next size, which is 128 more.
  int attempts_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<absl::Time> start_time_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Time> end_time_ ABSL_GUARDED_BY(mutex_);
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Failure> failure_ ABSL_GUARDED_BY(mutex_);

  // Held until the job has been offered, so that a reload does not shut its pool down under it.
  std::shared_ptr<const Layout> layout_ ABSL_GUARDED_BY(mutex_);
  Stay stay_ ABSL_GUARDED_BY(mutex_);
  Budget::Charge charge_ ABSL_GUARDED_BY(mutex_);
  std::optional<Cause> cause_ ABSL_GUARDED_BY(mutex_);
  Reason refusal_reason_ ABSL_GUARDED_BY(mutex_) = Reason::kPoolFull;
  // Whether all who asked for it left before it was admitted.
  bool forsaken_ ABSL_GUARDED_BY(mutex_) = false;
  bool caller_runs_ ABSL_GUARDED_BY(mutex_) = false;
  // When the next attempt could first have started.
  Deadline due_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  std::map<WatchId, Watcher> watchers_ ABSL_GUARDED_BY(mutex_);
  WatchId last_watch_ ABSL_GUARDED_BY(mutex_) = 0;

  // Counts changes of state, so that late news of an earlier one can be told apart.
  int phase_ ABSL_GUARDED_BY(mutex_) = 0;
  // These belong to the current phase. Its alarm is the due time, the expiry or the time-out.
  bool overdue_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<TimerQueue::Id> alarm_ ABSL_GUARDED_BY(mutex_);
  Ticket waiting_ticket_ ABSL_GUARDED_BY(mutex_);
  Ticket queue_ticket_ ABSL_GUARDED_BY(mutex_);
  std::stop_source interrupt_ ABSL_GUARDED_BY(mutex_){std::nostopstate};
};

}  // namespace threadmill::service
