// A pool's warm workers: one long-lived process for each of its threads.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/handlers/worker/supervisor.h"

namespace threadmill::service {

// It starts and stops supervisors as `PlanRollout` says, and lends their workers to attempts. An
// attempt borrows whichever worker is ready, so it never waits for one to load while another is
// idle. Thread-safe.
class WorkerPool : public std::enable_shared_from_this<WorkerPool> {
 public:
  // Every version must have been removed.
  ~WorkerPool();

  // Waits for a worker and calls `use`, whose error means that the worker must be replaced. Returns
  // the attempt's result instead if it is stopped, if no worker can start, or if its function is
  // gone.
  std::optional<AttemptResult> Lend(WorkerVersion& version, const Attempt& attempt,
                                    absl::FunctionRef<absl::Status(Supervisor&)> use);
  // During a long loan: whether the worker may be given more attempts.
  bool Review(Supervisor& supervisor);

  // As in `Handler`.
  bool IsWarm(const WorkerVersion& version, int threads) const;
  Readiness ReadinessOf(const WorkerVersion& version, std::string_view handler) const;
  bool IsMissing(const WorkerVersion& version, std::string_view handler) const;
  void WhenNotMissing(const VersionRef& version, std::string handler, std::function<void()> resume);
  // That of its latest worker to become ready. Null if none has, or if it is not an app's.
  std::shared_ptr<const Declaration> DeclarationOf(const WorkerVersion& version) const;
  // Those that have a process, oldest first.
  std::vector<WorkerFigures> List() const;

  void AddThread();
  // Waits for its worker to exit.
  void RemoveThread();
  // Makes it the version of new workers, unless it has been before.
  void Adopt(const VersionRef& version);
  // It has no more tasks.
  void RemoveVersion(const VersionRef& version);

  // Starts the first worker of a version that is to be adopted, and ends any other rollout. A
  // rollout's end is an `on_workers_changed`.
  RolloutRef Try(const VersionRef& version);
  // Waits for that worker to be ready.
  absl::Status AwaitFirst(const Rollout& rollout, const std::stop_token& stop);
  // Replaces every worker with one of the adopted `version`. It is refused during another
  // rollout, unless it `supersedes` that.
  absl::StatusOr<RolloutRef> Restart(const VersionRef& version, bool supersedes = false);
  std::optional<absl::Status> ResultOf(const Rollout& rollout) const;
  // Once the pool is shut down. That is the result of every rollout from now on.
  void EndRollouts(const absl::Status& cause);

 private:
  using Supervisors = std::list<Supervisor>;

  // The tasks of one version and function, while the app lacks that function.
  using Waiters = std::map<std::pair<VersionRef, std::string>, std::vector<std::function<void()>>>;

  Supervisors::iterator FindIdle(const WorkerVersion& task, std::string_view handler)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  // Null unless every worker for `task` has one.
  const StartFailure* FindStartFailure(const WorkerVersion& task, std::string_view handler) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  void TakeBack(Supervisor& supervisor, absl::Status fault) ABSL_LOCKS_EXCLUDED(shared_.mutex);

  // Carries out the plan, and wakes those that wait. `caller` is the supervisor whose thread this
  // is, if any, which so cannot be joined.
  void OnChange(const Supervisor* caller = nullptr) ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  void FollowPlan(const Supervisor* caller = nullptr) ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  void ResumeWaiters() ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  void PlanAgainAt(Deadline time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);
  // Until only workers that are lent out are stopping.
  void AwaitExits() ABSL_EXCLUSIVE_LOCKS_REQUIRED(shared_.mutex);

  Supervisor::Shared shared_ = {[this](const Supervisor* caller)
                                    ABSL_NO_THREAD_SAFETY_ANALYSIS { OnChange(caller); }};
  int threads_ ABSL_GUARDED_BY(shared_.mutex) = 0;
  bool has_timer_ ABSL_GUARDED_BY(shared_.mutex) = false;
  Waiters waiters_ ABSL_GUARDED_BY(shared_.mutex);
  Supervisors supervisors_ ABSL_GUARDED_BY(shared_.mutex);  // Most recently used first.
};

}  // namespace threadmill::service
