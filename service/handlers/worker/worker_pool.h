// A pool's warm workers: one long-lived process for each of its threads.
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
#include "service/handlers/process/process_tree.h"
#include "service/handlers/worker/worker_process.h"
#include "service/handlers/worker/worker_version.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// There is a *slot* for each pool thread, whose supervisor thread starts a worker, watches it and
// starts another if it ends. An attempt borrows whichever worker is ready, so it never waits for
// one to load while another is idle.
//
// A worker that is *outdated*, by a rollout or by recycling, goes on serving while its successor
// loads in a surge slot. With `surge: 0` it stops first instead.
//
// After a reload, tasks of two versions share the slots. Old workers are kept while old tasks use
// them, and serve new tasks too if they can. An attempt that finds no worker for its version takes
// an idle slot from the other, whose worker exits before the next starts. Thread-safe.
class WorkerPool : public std::enable_shared_from_this<WorkerPool> {
  struct Slot;

 public:
  using VersionRef = std::shared_ptr<WorkerVersion>;
  using RolloutRef = std::shared_ptr<Rollout>;

  // The sole use of a worker.
  class Loan {
   public:
    // What the borrower has seen.
    struct Report {
      std::int64_t served = 0;
      bool has_succeeded = false;
      bool has_failed = false;  // The latest answer was an error.
      bool asks_to_retire = false;
      // ABORTED if the worker exited between attempts, and UNAVAILABLE if during one.
      absl::Status fault = absl::InternalError("was left in the middle of a task");
      std::vector<std::string> lost_tasks = {};
    };

    // Under the pool's lock.
    Loan(WorkerPool& pool, Slot& slot);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { pool_.GiveBack(*this, Measure()); }

    WorkerProcess& worker() const { return *slot_.worker; }
    // The attempts that it was given before this loan, and the most that it may ever be; 0 is any.
    std::int64_t served() const { return served_; }
    std::int64_t task_limit() const { return task_limit_; }
    Report& report() { return report_; }
    // During a long loan: acts on the report so far, and says whether the worker may have more.
    bool Review();

   private:
    friend WorkerPool;

    // Unless nothing depends on it.
    std::optional<MemoryUse> Measure();

    WorkerPool& pool_;
    Slot& slot_;
    const VersionRef version_;  // The worker's.
    const std::int64_t served_;
    const std::int64_t task_limit_;
    bool has_baseline_;
    Deadline next_measure_;
    Report report_;
  };

  struct WorkerFigures {
    std::string handler;
    pid_t pid;
    bool is_ready;
    absl::Time start_time;
    std::int64_t served;
  };

  WorkerPool() = default;
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;
  // Every version must have been removed.
  ~WorkerPool();

  // worker_pool.cc: lending.

  // Returns null, with `failure` filled in, if the attempt is stopped or no worker can start.
  std::unique_ptr<Loan> Borrow(const VersionRef& version, const Attempt& attempt,
                               AttemptResult& failure) ABSL_LOCKS_EXCLUDED(mutex_);
  // As in `Handler`.
  bool IsWarm(const VersionRef& version, int threads) const ABSL_LOCKS_EXCLUDED(mutex_);
  bool CanTakeWork(const VersionRef& version) const ABSL_LOCKS_EXCLUDED(mutex_);
  // Oldest first.
  std::vector<WorkerFigures> List() const ABSL_LOCKS_EXCLUDED(mutex_);

  // worker_slots.cc: which slots there are.

  void AddThread() ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for its worker to exit.
  void RemoveThread() ABSL_LOCKS_EXCLUDED(mutex_);
  // Makes it the version of new workers, unless it has been before.
  void Adopt(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);
  void RemoveVersion(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);

  // worker_rollout.cc. A rollout's end is an `on_workers_changed`.

  // Starts the first worker of a version that is to be adopted, and ends any other rollout.
  RolloutRef Try(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for that worker to be ready.
  absl::Status AwaitFirst(const Rollout& rollout, const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Replaces every worker with one of the adopted `version`.
  absl::StatusOr<RolloutRef> Restart(const VersionRef& version) ABSL_LOCKS_EXCLUDED(mutex_);
  std::optional<absl::Status> ResultOf(const Rollout& rollout) const ABSL_LOCKS_EXCLUDED(mutex_);
  // Once the pool is shut down. That is the result of every rollout from now on.
  void EndRollouts(const absl::Status& cause) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  enum class Role : std::uint8_t { kRegular, kSurge, kLeaving, kGone };

  struct StartFailure {
    absl::Status cause;
    std::string log;
  };

  // `mutex_` guards it. The borrower may read `worker` without that.
  struct Slot {
    bool is_live() const { return worker != nullptr && !retiring; }
    bool is_ready() const { return is_live() && !borrower; }
    // One that is on loan is dismissed when it comes back. Until then its supervisor reads its log.
    void StopWorker() {
      retiring = true;
      was_ready = false;
      stop_worker.request_stop();
      if (worker != nullptr && !borrower) worker->Dismiss();
    }

    Role role = Role::kRegular;
    VersionRef version;
    std::stop_source stop_worker;  // Requested when its worker is to make way, or the slot goes.
    std::optional<StartFailure> start_failure;  // Until a start succeeds.
    bool was_ready = false;
    std::int64_t ready_serial = -1;  // Of its latest worker to become ready.
    Deadline kept_until;             // For the tasks of an old version.
    bool was_taken_back = false;     // By such a task. New tasks do not use its worker.

    // Of its current worker.
    std::int64_t serial = 0;
    pid_t pid = 0;  // 0 if it has none.
    absl::Time start_time;
    WorkerProcess* worker = nullptr;          // While it can be borrowed, or is.
    const WorkerVersion* borrower = nullptr;  // That of the attempt.
    bool wants_recycling = false;
    bool retiring = false;  // It gets no more attempts.
    std::int64_t served = 0;
    std::int64_t baseline_data = 0;  // When it was ready, and then after its first success.
    bool has_succeeded = false;
    absl::Status fault;
    std::vector<std::string> lost_tasks;

    std::optional<Thread> supervisor;  // Absent while it is refused.
  };

  // How a worker ended.
  struct WorkerEnd {
    absl::Status error;  // OK if it was told to exit, or chose to between tasks.
    pid_t pid = 0;
    std::string log = {};
    std::vector<std::string> lost_tasks = {};
    bool was_ready = false;
    bool was_stable = false;  // It took an attempt, or stayed ready for a good while.
  };

  // worker_pool.cc
  VersionRef newest() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return versions_.empty() ? nullptr : versions_.back();
  }
  bool CanServe(const WorkerVersion& worker, const WorkerVersion& task) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanServe(const Slot& slot, const WorkerVersion& task) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::list<Slot>::iterator FindReady(const VersionRef& version)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null unless every slot for `version` has one.
  const StartFailure* FindStartFailure(const VersionRef& version)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The slots for it that are not on loan, less the attempts that wait for one.
  std::int64_t CountSpare(const VersionRef& version) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives `version` a slot that another can spare, if there is one.
  void TakeSpare(const VersionRef& version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void GiveBack(Loan& loan, std::optional<MemoryUse> memory) ABSL_LOCKS_EXCLUDED(mutex_);

  // worker_recycling.cc
  void Assess(Loan& loan, std::optional<MemoryUse> memory) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // worker_slots.cc
  // Adds and removes slots as things now stand. Call it after any change but a loan's start.
  void Plan() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PlanReplacements(int wanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PlanAgainAt(Deadline time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::int64_t Count(Role role) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasRoom(const VersionRef& version) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsOutdated(const Slot& slot) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Among those with that role, of which there must be one.
  Slot& LeastUseful(Role role, bool only_outdated = false) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddSlot(Role role, VersionRef version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Its worker exits, and the next is of `version`.
  void Assign(Slot& slot, VersionRef version) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveSlot(Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void JoinGone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Until only those that are on loan are leaving.
  void AwaitExits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // worker_rollout.cc
  RolloutRef BeginRollout(const VersionRef& version, const char* cause)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartFirstWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReplaceAllBefore(std::int64_t serial) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnWorkerReady(const Slot& slot, std::string code_stamp)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnStartFailed(const Slot& slot, const WorkerEnd& end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndRolloutIfDone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndRollout(absl::Status result) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // worker_supervisor.cc
  void StartSupervisor(Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Supervise(Slot& slot) ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs one worker from start to end.
  WorkerEnd RunWorker(Slot& slot, WorkerVersion& version, const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mutex_);
  WorkerEnd ServeWith(Slot& slot, WorkerProcess& worker, const WorkerVersion& version)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void MarkReady(Slot& slot, WorkerProcess& worker, Duration load_time, std::string code_stamp)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void ReportDeath(Slot& slot, WorkerVersion& version, const WorkerEnd& end, int failures)
      ABSL_LOCKS_EXCLUDED(mutex_);

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
  std::set<int> indexes_ ABSL_GUARDED_BY(mutex_);
  std::vector<VersionRef> versions_ ABSL_GUARDED_BY(mutex_);  // Those adopted, oldest first.
  std::int64_t next_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t outdated_before_ ABSL_GUARDED_BY(mutex_) = 0;  // A serial.
  RolloutRef rollout_ ABSL_GUARDED_BY(mutex_);
  absl::Status shut_down_ ABSL_GUARDED_BY(mutex_);
  bool has_timer_ ABSL_GUARDED_BY(mutex_) = false;
  std::list<Slot> slots_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
};

// An old version's worker is kept this long after a reload, or after a task of that version, since
// more such tasks may be on their way.
inline constexpr std::chrono::milliseconds kOldWorkerLinger(200);

}  // namespace threadmill::service
