// How one attempt at a task runs.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "service/base/clock.h"
#include "service/base/histogram.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/config/config.h"
#include "service/model/outcome.h"
#include "service/model/task_output.h"
#include "threadmill/duration.h"

namespace threadmill::service {

struct AttemptResult {
  std::string output = {};  // It follows what the handler has written.
  std::optional<Failure> failure = {};
  // No worker began it, as when the app lacks the task's function. So this was no attempt, and the
  // task is queued again.
  bool is_unserved = false;
  // A remote worker goes on with it, and will report to another server process or connection. The
  // task stays RUNNING.
  bool is_left = false;
  // In place of an output: the JSON of the fork with which a worker ended the attempt.
  std::optional<std::string> fork = {};
};

inline AttemptResult Failed(Failure failure) { return {.failure = std::move(failure)}; }

inline AttemptResult StartFailed(const absl::Status& cause) {
  return Failed({FailureReason::kStartFailed, std::string(cause.message())});
}

// What a handler returns when it gives up because it was asked to stop.
inline AttemptResult Stopped() { return Failed(Cancelled("the attempt was stopped")); }

// For a delay that a worker asks for. It is above 0, which would leave the delay to the back-off.
inline Duration RetryDelayOf(absl::Duration asked) {
  return std::clamp<Duration>(absl::ToChronoNanoseconds(asked), std::chrono::microseconds(1),
                              kLongestDuration);
}

struct Attempt {
  // Adds to the output, or says why the attempt must fail. `WriteLast` may spare a copy.
  std::optional<Failure> Write(std::string_view bytes) const;
  std::optional<Failure> WriteLast(std::string bytes) const;

  const std::string& task_id;
  int number;  // As in `AttemptRecord`.
  std::string_view payload;
  const SpoolFile* payload_file;  // If not null, the payload.
  const StringMap& params;        // Checked, and with defaults.
  const Limits& limits;
  Spool* spool;  // Null if the output must fit in memory.
  Duration kill_grace;
  // Requested on a cancel, time-out or shutdown. Whatever the handler then returns is dropped.
  std::stop_token stop;
  TaskOutput& output;
  const ServiceClock& clock;
  // The handler calls this when its work begins, which starts the time-out.
  std::function<void()> on_start;
  // Undoes `on_start`, if the work is to begin afresh. It takes the failure that lost what was
  // done, if anything was.
  std::function<void(const std::optional<Failure>&)> on_withdraw;
  // Whether another attempt may yet take its place. If not, its pool is shutting down.
  std::function<bool()> may_be_followed;
  std::string_view traceparent = {};  // Empty is none.
  std::string_view handler = {};
  std::string_view key = {};
  std::string_view content_type = {};
  int count = 1;  // Of the attempts that count against `max_attempts`, with this one.
  int max_attempts = 1;
  bool retry_neighbours = true;  // As in `HandlerConfig`.
  std::string_view client = {};  // Empty for the operator's own tasks.
  // So many of the payload's first bytes are the results of a fork's children.
  std::int64_t results_size = 0;
};

Failure OutputTooLarge(const char* limit_name, std::int64_t limit);
Failure ForkAfterOutput();

// The slots of one worker that holds several attempts at once. The pool's admission rule fills
// them. They belong to no thread: any thread may use them, one at a time.
class SlotGroup {
 public:
  virtual ~SlotGroup() = default;

  // Says how many more attempts the worker would take now. `wake` is called, on any thread, when
  // the pool has put some in those slots; it must not block. It is not called once a later `Offer`
  // has returned. Afterwards call `Take` until it has none, also after offering 0.
  virtual void Offer(std::int64_t count, std::function<void()> wake) = 0;
  // The next attempt that has been put in a slot, or null.
  virtual const Attempt* Take() = 0;
  // Reports an attempt's end, once for each.
  virtual void Finish(const Attempt& attempt, AttemptResult result) = 0;
  // Whether a task that cannot use the offered slots waits for a thread. `wake` is called when that
  // becomes true.
  virtual bool is_thread_wanted() const { return false; }

  // For a worker that runs one attempt at a time. Has `Take` give up to `most` of the queue's next
  // attempts, to be sent ahead. Each counts as begun only from its `on_start`.
  virtual void TakeAhead(std::int64_t /*most*/) {}
  // In place of `Finish`, for such an attempt that has not begun: its task returns to the front of
  // the queue. The worker must hold another attempt.
  virtual void PutBack(const Attempt& /*attempt*/) {}
};

enum class Readiness : std::uint8_t {
  kReady,
  kCold,     // It has no worker, and an attempt would start one.
  kLoading,  // An attempt would wait for a worker that is on its way.
  kBroken,   // An attempt would fail as START_FAILED.
  kMissing,  // No worker of its app has this function.
};

struct WorkerVersion;

// Thread-safe.
class Handler {
 public:
  virtual ~Handler() = default;

  // Says, before a task is admitted, whether it could never run. The error names the field.
  virtual absl::Status Check(std::string_view /*payload*/, const StringMap& /*params*/) const {
    return absl::OkStatus();
  }

  // Blocks until the attempt is over and has left nothing behind.
  virtual AttemptResult Run(const Attempt& attempt) = 0;

  // How many attempts one thread can run at once.
  virtual int width() const { return 1; }
  // Whether `RunMany` is called in place of `Run`.
  virtual bool runs_many() const { return width() > 1; }
  // Blocks until it has finished `first` and all that it took, and has left no room.
  virtual void RunMany(const Attempt& first, SlotGroup& source) {
    source.Finish(first, Run(first));
  }
  // Whether a thread that has room should get an attempt even though another is idle.
  virtual bool fills_threads() const { return false; }

  // Whether its task may start before earlier tasks of other handlers, for which no slot is free.
  virtual bool may_overtake() const { return fills_threads(); }

  // Handlers with the same value can use one another's slots.
  virtual const void* slot_owner() const { return this; }

  // Whether it can read a payload from a file.
  virtual bool takes_files() const { return false; }

  // Whether that many threads could run an attempt without waiting for the handler to load.
  virtual bool IsWarm(int /*threads*/) const { return true; }

  virtual Readiness readiness() const { return Readiness::kReady; }
  // Whether to take on a task that another replica could run.
  bool CanTakeWork() const { return readiness() <= Readiness::kCold; }

  // Whether its app has workers, and they lack this function. It is cheaper than `readiness`.
  virtual bool is_missing() const { return false; }
  // Calls `resume` once, on any thread, when the handler may no longer be missing.
  virtual void WhenNotMissing(const std::function<void()>& resume) { resume(); }

  // For a worker handler, which has no workers until its pool's `WorkerPool` adopts this.
  virtual std::shared_ptr<WorkerVersion> worker_version() const { return nullptr; }
};

struct WorkerCounters {
  std::atomic<std::int64_t> starts = 0;
  std::atomic<std::int64_t> deaths = 0;  // Failures to start included; planned exits not.
  std::atomic<std::int64_t> finished_rollouts = 0;
  std::atomic<std::int64_t> failed_rollouts = 0;
  std::atomic<bool> has_failed_rollout = false;  // Of the settings in force; until one finishes.
  CountHistogram batch_sizes;
};

class WorkerPool;

// What a handler has of the rest of the server.
struct HandlerContext {
  ServiceClock& clock;
  std::shared_ptr<WorkerPool> worker_pool;
  std::string name = {};
  std::shared_ptr<WorkerCounters> workers = std::make_shared<WorkerCounters>();
  std::function<void()> on_workers_changed = [] {};
  std::shared_ptr<Handler> app = {};  // For a function: the worker handler whose workers it uses.
};

// Depends on `config.kind`, `params` and `kill_grace` alone. A `RemoteApp` makes its own handlers.
std::unique_ptr<Handler> MakeHandler(const HandlerConfig& config, HandlerContext context);

// The time that an attempt gets between being asked to stop and being cut off.
class GracePeriod {
 public:
  explicit GracePeriod(const Attempt& attempt) : attempt_(attempt) {}

  // Starts the period if stop has been requested. Returns true the one time that it does.
  bool Begin() {
    if (begun() || !attempt_.stop.stop_requested()) return false;
    end_ = attempt_.clock.After(attempt_.kill_grace);
    return true;
  }

  // The same, whether or not stop has been requested.
  void Force() { end_ = std::min(end_, attempt_.clock.After(attempt_.kill_grace)); }

  bool begun() const { return end_ != kNever; }
  bool over() const { return begun() && attempt_.clock.Now() >= end_; }
  Deadline end() const { return end_; }
  // In real time.
  Deadline block_until() const { return attempt_.clock.BlockUntil(end_); }

 private:
  const Attempt& attempt_;
  Deadline end_ = kNever;
};

}  // namespace threadmill::service
