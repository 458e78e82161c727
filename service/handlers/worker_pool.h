// A pool's warm workers: at most one long-lived process for each of its threads.

#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "service/base/mutex.h"
#include "service/handlers/handler.h"
#include "service/handlers/worker_process.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// A worker handler's settings, as of one configuration.
struct WorkerVersion {
  const WorkerConfig config;
  const Duration kill_grace;
  const HandlerContext context;

  // Its `WorkerPool` guards these.
  int waiting = 0;  // Attempts that wait for a worker.
  bool ever_ready = false;
  bool ever_failed = false;
};

// Each pool thread adds a *slot*, whose supervisor thread starts a worker, watches it and replaces
// it. An attempt borrows whichever worker is ready, so it never waits for one to load while another
// is idle.
//
// After a reload, tasks of two versions share the slots. An attempt that finds none of its own
// takes an idle one from the other version, whose worker exits before the next starts. Thread-safe.
class WorkerPool {
  struct Slot;

 public:
  using VersionRef = std::shared_ptr<WorkerVersion>;

  // The sole use of a worker. Unless `Return` says otherwise, the worker is replaced afterwards.
  class Loan {
   public:
    Loan(WorkerPool& pool, Slot& slot) : pool_(pool), slot_(slot) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { pool_.GiveBack(slot_, served_, fault_); }

    WorkerProcess& worker() const { return *slot_.worker; }

    // The attempts that it was given before this loan.
    std::int64_t served() const { return slot_.served; }

    // `fault` is ABORTED if the worker exited between attempts, and UNAVAILABLE if during one.
    void Return(std::int64_t served, absl::Status fault) {
      served_ = served;
      fault_ = std::move(fault);
    }

   private:
    WorkerPool& pool_;
    Slot& slot_;
    std::int64_t served_ = 0;
    absl::Status fault_ = absl::InternalError("was left in the middle of a task");
  };

  void AddSlot() ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for its worker to exit.
  void RemoveSlot() ABSL_LOCKS_EXCLUDED(mutex_);

  // The idle slots go to the newest version.
  void AddVersion(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);
  void RemoveVersion(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns null, with `failure` filled in, if the attempt is stopped or no worker can start.
  std::unique_ptr<Loan> Borrow(const VersionRef& version, const Attempt& attempt,
                               AttemptResult& failure) ABSL_LOCKS_EXCLUDED(mutex_);

  // As in `Handler`.
  bool IsWarm(const VersionRef& version, int threads) const ABSL_LOCKS_EXCLUDED(mutex_);
  bool CanTakeWork(const VersionRef& version) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct StartFailure {
    absl::Status cause;
    std::string log;
  };

  // `mutex_` guards it. The borrower may read `worker` and `served` without that.
  struct Slot {
    bool is_live() const { return worker != nullptr && !retiring; }
    bool is_ready() const { return is_live() && !borrowed; }

    VersionRef version;              // Null while the pool has no worker handler.
    std::stop_source leave_version;  // Requested when `version` changes, or the slot goes.
    bool removed = false;
    WorkerProcess* worker = nullptr;  // While it can be borrowed, or is.
    bool borrowed = false;
    bool retiring = false;  // It is to be replaced, and gets no more attempts.
    absl::Status fault;     // Why; OK if it has merely served `max_tasks`.
    std::int64_t served = 0;
    bool was_ready = false;
    std::optional<StartFailure> start_failure;  // Until a start succeeds.
    std::optional<Thread> supervisor;           // Absent until needed, or while it is refused.
  };

  // How a worker ended.
  struct WorkerEnd {
    absl::Status error;    // OK if it was told to exit, or chose to between tasks.
    std::string log = {};  // What it printed while it held no attempt.
    bool was_ready = false;
    bool was_stable = false;  // It took an attempt, or stayed ready for a good while.
  };

  // worker_pool.cc
  void Assign(Slot& slot, VersionRef version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Its slots that are not on loan, less the attempts that wait for one.
  std::int64_t CountSpare(const VersionRef& version) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives `version` a slot that another can spare. Returns false if there is none.
  bool TakeSpare(const VersionRef& version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GiveBack(Slot& slot, std::int64_t served, absl::Status fault) ABSL_LOCKS_EXCLUDED(mutex_);

  // worker_supervisor.cc
  void StartSupervisor(Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Supervise(Slot& slot) ABSL_LOCKS_EXCLUDED(mutex_);
  // The lowest that no living worker has.
  int TakeIndex() ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs one worker from start to end.
  WorkerEnd RunWorker(Slot& slot, WorkerVersion& version, const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void MarkReady(Slot& slot, WorkerProcess& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  void Report(Slot& slot, WorkerVersion& version, const WorkerEnd& end, int failures)
      ABSL_LOCKS_EXCLUDED(mutex_);

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::set<int> indexes_ ABSL_GUARDED_BY(mutex_);
  std::vector<VersionRef> versions_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  std::list<Slot> slots_ ABSL_GUARDED_BY(mutex_);             // Most recently used first.
};

}  // namespace threadmill::service
