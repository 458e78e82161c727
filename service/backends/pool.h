// A named pool: an executor, its handlers and its run state. Each backend adds how tasks reach it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "service/execution/dispatcher.h"
#include "service/execution/route.h"
#include "service/execution/verdict.h"
#include "service/handlers/worker/worker_pool.h"
#include "service/model/events.h"
#include "service/model/limits.h"
#include "service/model/task_handle.h"
#include "service/remote/remote_app.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

// It is TIDYING while its workers exit, and TERMINATED once both its executor and its backend have
// finished. Thread-safe, but its owner makes one shutdown at a time.
class Pool {
 public:
  using Routes = std::map<std::string, std::shared_ptr<const Route>>;

  virtual ~Pool();

  // Makes a checked request a task, to be started next, or finds the task that it repeats. If the
  // pool is shut down, the refusal comes at once and `request` is left as it is.
  virtual absl::StatusOr<TaskRef> Submit(Request& request, std::shared_ptr<const Route> route,
                                         Budget::Charge charge) = 0;

  // These two are for tasks that the server makes itself, which need no `Start`, and which no
  // rejection policy blocks or discards. `reservation` is this pool's, and lets the task in even if
  // a local pool is full or draining.
  virtual absl::StatusOr<TaskRef> SubmitReserved(Request request,
                                                 std::shared_ptr<const Route> route,
                                                 Budget::Charge charge,
                                                 Reservation reservation) = 0;
  absl::StatusOr<TaskRef> SubmitIfRoom(Request request, std::shared_ptr<const Route> route,
                                       Budget& budget);

  // What would become of a new task with that key and an empty payload, submitted now.
  Verdict Assess(const Route& route, const std::string& key, const Budget& budget);
  // What becomes of a task with which the queue does that.
  Verdict Judge(const Route& route, const std::string& key, Forecast queue);

  // All of `changes`, or none. It logs what changed.
  absl::Status Update(const PoolChanges& changes) ABSL_LOCKS_EXCLUDED(updating_);
  absl::Status CheckUpdate(const PoolChanges& changes) const;
  // Has every replica make them, also later ones unless `in_file` has that value. It blocks.
  virtual absl::Status Share(const PoolChanges& /*changes*/, const PoolConfig& /*in_file*/) {
    return Invalid("all_replicas needs a durable pool in PostgreSQL, and pool \"", name_,
                   "\" is local");
  }
  // For settings that `CheckPoolConfig` has passed. Threads that cannot be prestarted start later.
  void Reconfigure(const PoolConfig& config) ABSL_LOCKS_EXCLUDED(updating_);
  void SetRoutes(Routes routes) { routes_.Set(std::move(routes)); }
  void Prestart();

  // Before several pools are shut down, so that none accepts a task whose follow-up is for one that
  // has been shut down already.
  virtual void RefuseNewTasks() {}
  virtual void Shutdown() = 0;
  // Returns the tasks that it returned or cancelled, the queued ones first and in their order.
  virtual Tasks ShutdownNow() = 0;
  virtual void AwaitThreads();

  const std::string& name() const { return name_; }
  std::shared_ptr<const Routes> routes() const { return routes_.Get(); }
  const std::shared_ptr<WorkerPool>& workers() const { return workers_; }
  // Null unless it is the pool of a remote app.
  RemoteApp* remote() const { return remote_.get(); }
  std::vector<WorkerFigures> ListWorkers() const {
    return remote_ ? remote_->List() : workers_->List();
  }
  RunState run_state() const { return state_; }
  bool is_running() const { return state_ == RunState::kRunning; }
  bool is_terminated() const { return state_ == RunState::kTerminated; }
  struct Figures : PoolStats {
    std::int64_t running_task_count = 0;
    std::int64_t waiting_parent_count = 0;
    Duration oldest_queued_age = {};
    std::int64_t key_full_count = 0;  // These two are among the rejected.
    std::int64_t queue_delay_count = 0;
    std::int64_t refused_task_count = 0;
  };
  Figures Stats() const;
  // The settings in force.
  PoolConfig Settings() const;
  // The same without a copy, but it does not show that a shutdown has resumed the pool.
  std::shared_ptr<const PoolConfig> config() const { return config_.Get(); }
  // The handlers whose attempts may not start now.
  std::vector<std::string> HeldHandlers() const;
  virtual void OnGateChanged(const Route& route) = 0;
  // The attempts that `ShutdownNow` interrupted, for another replica to make again.
  virtual std::int64_t put_back_count() const { return 0; }
  // The claims on stored tasks that it gave back before their attempts began.
  virtual std::int64_t released_claim_count() const { return 0; }

  // Names the journal that stores its tasks. Empty if it has none.
  virtual std::string journal_id() const { return ""; }
  // Whether, although it is shut down, it stores a task that nobody waits for. That is so while the
  // server exits, so that a running task can enqueue its successor.
  virtual bool stores_for_later() const { return false; }

  // For the backend.
  ThreadPoolExecutor& executor() { return *executor_; }
  Dispatcher& dispatcher() { return dispatcher_; }
  // For a refusal that did not come from the executor, which counts its own. Returns `refusal`.
  absl::Status CountRefusal(absl::Status refusal);
  // For any refusal. It also counts those that a limit caused, by their reason.
  void CountReason(Reason reason);
  // Once, after a shutdown, when the backend has no more to do for this pool.
  void OnBackendFinished() { OnPartFinished(); }

 protected:
  // What the backend holds for the pool, outside its executor.
  struct Backlog {
    std::int64_t queued = 0;
    std::int64_t scheduled = 0;
    bool has_work = false;
    Duration oldest_age = {};  // Of those in the executor too.
    std::int64_t waiting_parents = 0;
  };

  Pool(std::string name, ServiceClock& clock, EventBus& events)
      : name_(std::move(name)), clock_(clock), events_(events) {}

  // For a remote app, the backend must then start `remote`.
  absl::Status StartExecutor(const PoolConfig& config, std::shared_ptr<WorkQueue> queue = {});
  virtual void Apply(const PoolConfig& config);
  // Does nothing if the pool has got that far already.
  void Advance(RunState state);
  virtual Backlog backlog() const = 0;
  // What the queue would do with that entry, which has no attempt.
  virtual Forecast Predict(AttemptEntry entry) const;
  // Fills in what only the backend knows.
  virtual void Describe(const std::string& key, AdmissionState& state) = 0;
  // Whether tasks that could start are waiting outside the executor for a thread.
  virtual bool wants_threads() const { return false; }

 private:
  void OnPartFinished();
  bool MayStartMore(bool has_retry) const;
  void OnSignal(const Route& route, AttemptSignal signal);

  const std::string name_;
  ServiceClock& clock_;
  EventBus& events_;
  const std::shared_ptr<WorkerPool> workers_ = std::make_shared<WorkerPool>();
  Dispatcher dispatcher_{std::bind_front(&Pool::OnSignal, this),
                         std::bind_front(&Pool::MayStartMore, this)};
  Mutex updating_;
  AtomicSnapshot<Routes> routes_;
  AtomicSnapshot<PoolConfig> config_;
  std::atomic<RunState> state_ = RunState::kRunning;
  std::atomic<std::int64_t> rejections_ = 0;
  std::atomic<std::int64_t> refusals_ = 0;
  std::atomic<std::int64_t> key_full_count_ = 0;
  std::atomic<std::int64_t> queue_delay_count_ = 0;
  std::atomic<int> unfinished_parts_ = 2;  // The executor and the backend.
  // These are last, since the threads of both use the rest.
  std::unique_ptr<RemoteApp> remote_;
  std::unique_ptr<ThreadPoolExecutor> executor_;
};

using Pools = std::vector<std::shared_ptr<Pool>>;

// A handler's route, and the pool that has it.
absl::StatusOr<std::pair<std::shared_ptr<Pool>, std::shared_ptr<const Route>>> FindRoute(
    const Pools& pools, const std::string& handler);

}  // namespace threadmill::service
