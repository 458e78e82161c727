// Keeps one local worker running.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "service/base/mutex.h"
#include "service/handlers/process/process_tree.h"
#include "service/handlers/worker/exchange.h"
#include "service/handlers/worker/rollout_plan.h"
#include "threadmill/thread.h"

namespace threadmill::service {

class WorkerProcess;

struct WorkerFigures {
  std::string handler;
  pid_t pid;
  bool is_ready;
  absl::Time start_time;
  std::int64_t served;
  // The rest is for a remote worker.
  std::string name = {};
  std::string host = {};
  std::string version = {};
  std::int64_t slots = 0;
  std::int64_t running = 0;
};

// Its thread starts a worker's process, watches it, and starts another of the same version when it
// ends, until `Stop`. A process dies with the thread that started it, so the thread outlives each.
//
// Call its methods under `Shared::mutex`, apart from those for the borrower.
class Supervisor {
 public:
  // What the supervisors of one pool share.
  struct Shared {
    // Called under the lock, after a supervisor's thread has changed its state.
    const std::function<void(const Supervisor*)> on_change;
    mutable Mutex mutex = {};
    std::condition_variable_any changed = {};
    WorkerVersions versions ABSL_GUARDED_BY(mutex) = {};
    std::set<int> indexes ABSL_GUARDED_BY(mutex) = {};  // Those of the living processes.
  };

  Supervisor(Shared& shared, VersionRef version, std::int64_t serial);

  // Returns false if the system refuses a thread, and may then be called again.
  bool EnsureThread();
  // The worker gets end of file once it is not lent out.
  void Stop();
  // Once it is, destroying it does not block.
  bool is_gone() const { return state_.is_stopping && (!thread_ || has_thread_ended_); }

  const WorkerState& state() const { return state_; }
  bool is_ready() const { return state_.phase == Phase::kReady; }
  // Whether it is ready, and is an app's worker that has not declared that function.
  bool Lacks(std::string_view function) const;
  WorkerFigures figures() const {
    return {version_.context.name, pid_, is_ready(), start_time_, served_};
  }
  // Set while attempts should fail instead of waiting for this worker.
  const std::optional<StartFailure>& start_failure() const { return start_failure_; }
  void KeepUntil(Deadline time) { state_.kept_until = time; }

  // Gives the sole use of a ready worker to attempts of that version.
  void Lend(const WorkerVersion& borrower);
  // Recycles the worker if it is due. Returns whether the rollout plan needs to know.
  bool Assess(MemoryUse memory);
  // With an error, the process is replaced. UNAVAILABLE means that it has exited.
  void TakeBack(absl::Status fault);

  // For the borrower.
  WorkerProcess& process() const { return *process_; }
  WorkerRecord& record() { return record_; }
  // All zeros if nothing depends on it, or if it was measured less than `interval` ago.
  MemoryUse Measure(Duration interval);

 private:
  using Phase = WorkerState::Phase;

  struct ProcessEnd {
    absl::Status error;  // OK if it was told to exit, or chose to between tasks.
    std::string log = {};
    bool was_ready = false;
    bool was_stable = false;  // It took an attempt, or stayed ready for a good while.
  };

  void Run();
  ProcessEnd RunProcess();
  void MarkReady(WorkerProcess& process, Duration load_time, std::string code_stamp);
  ProcessEnd AwaitEnd(WorkerProcess& process);
  void ReportDeath(const ProcessEnd& end, int failures);

  Shared& shared_;
  WorkerVersion& version_;
  WorkerState state_;
  pid_t pid_ = 0;
  absl::Time start_time_;
  std::int64_t served_ = 0;  // A copy of the record's, which any thread may read.
  std::optional<StartFailure> start_failure_;
  std::stop_source stop_;
  WorkerProcess* process_ = nullptr;  // While it can be lent, or is.
  absl::Status fault_;
  bool has_thread_ended_ = false;

  // Of the current process. While it is lent, these are the borrower's.
  WorkerRecord record_;
  std::int64_t baseline_data_ = 0;
  bool is_baseline_final_ = false;
  Deadline measured_at_;

  Thread thread_;
};

}  // namespace threadmill::service
