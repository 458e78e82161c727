// Warm workers: as many long-lived processes as the pool has threads.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/mutex.h"
#include "service/handlers/handler.h"
#include "service/handlers/worker_process.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// Each pool thread adds a *slot*, whose supervisor thread starts a worker, watches it and replaces
// it. An attempt borrows whichever worker is ready, so it never waits for one to load while another
// is idle.
class WorkerHandler final : public Handler {
 public:
  WorkerHandler(WorkerConfig config, Duration kill_grace, HandlerContext context)
      : config_(std::move(config)), kill_grace_(kill_grace), context_(std::move(context)) {}
  // Waits for the workers to exit.
  ~WorkerHandler() override;

  AttemptResult Run(const Attempt& attempt) override ABSL_LOCKS_EXCLUDED(mutex_);
  void AddThread() override ABSL_LOCKS_EXCLUDED(mutex_);
  // Waits for one worker to exit.
  void RemoveThread() override ABSL_LOCKS_EXCLUDED(mutex_);
  bool IsWarm(int threads) const override ABSL_LOCKS_EXCLUDED(mutex_);
  bool CanTakeWork() const override ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct StartFailure {
    absl::Status cause;
    std::string log;
  };

  // `mutex_` guards all but `stop`. The borrower may read `worker` without it.
  struct Slot {
    bool is_live() const { return worker != nullptr && !retiring; }
    bool is_ready() const { return is_live() && !borrowed; }

    WorkerProcess* worker = nullptr;  // While it can be borrowed, or is.
    bool borrowed = false;
    bool retiring = false;  // It is to be replaced, and gets no more attempts.
    absl::Status fault;     // Why; OK if it has merely served `max_tasks`.
    std::int64_t served = 0;
    bool was_ready = false;
    std::optional<StartFailure> start_failure;  // Until a start succeeds.
    std::stop_source stop;
    std::optional<Thread> supervisor;  // Absent while the system refuses a thread.
  };

  // How a worker ended.
  struct WorkerEnd {
    absl::Status error;    // OK if it was told to exit.
    std::string log = {};  // What it printed while it held no attempt.
    bool was_ready = false;
    bool was_stable = false;  // It took an attempt, or stayed ready for a good while.
  };

  void StartSupervisor(Slot& slot) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Supervise(Slot& slot) ABSL_LOCKS_EXCLUDED(mutex_);
  // Runs one worker from start to end.
  WorkerEnd RunWorker(Slot& slot) ABSL_LOCKS_EXCLUDED(mutex_);
  void MarkReady(Slot& slot, WorkerProcess& worker) ABSL_LOCKS_EXCLUDED(mutex_);
  void Report(Slot& slot, const WorkerEnd& end, int failures) ABSL_LOCKS_EXCLUDED(mutex_);

  // Returns null, with `failure` filled in, if the attempt is stopped or no worker can start.
  Slot* Borrow(const Attempt& attempt, AttemptResult& failure) ABSL_LOCKS_EXCLUDED(mutex_);
  void GiveBack(Slot& slot, bool served, absl::Status fault) ABSL_LOCKS_EXCLUDED(mutex_);

  const WorkerConfig config_;
  const Duration kill_grace_;
  const HandlerContext context_;
  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Slot> slots_ ABSL_GUARDED_BY(mutex_);  // Most recently used first.
  // These outlast the slots.
  bool ever_ready_ ABSL_GUARDED_BY(mutex_) = false;
  bool ever_failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service
