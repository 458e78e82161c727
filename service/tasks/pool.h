// A named pool: an executor, and the tasks that are accepted but are not in it.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/mutex.h"
#include "service/config/config.h"
#include "service/tasks/crew.h"
#include "service/tasks/news.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

class Job;
using Jobs = std::vector<std::shared_ptr<Job>>;

// Its run state is its executor's, except that it is not over until caller-run tasks are, and that
// it is TIDYING while its workers exit. Thread-safe.
class Pool {
 public:
  using Seat = std::list<std::shared_ptr<Job>>::iterator;

  static absl::StatusOr<std::shared_ptr<Pool>> Create(const std::string& name,
                                                      const PoolConfig& config, News& news);
  // For `Create`.
  Pool(std::string name, bool durable, News& news)
      : name_(std::move(name)), durable_(durable), news_(news) {}

  const std::string& name() const { return name_; }
  bool durable() const { return durable_; }
  ThreadPoolExecutor& executor() { return *executor_; }
  // Where tasks go under `caller_runs`, since a gRPC thread cannot stand in for the caller.
  ThreadPoolExecutor& callers() { return *callers_; }
  Crew& crew() { return crew_; }
  // Fills a core that has grown. If it cannot, the threads start on demand.
  void Prestart();

  // A job has a seat from before its admission until it ends. There is none after shutdown.
  std::optional<Seat> Enter(std::shared_ptr<Job> job) ABSL_LOCKS_EXCLUDED(mutex_);
  void Leave(Seat seat) ABSL_LOCKS_EXCLUDED(mutex_);
  void CountScheduled(int change) { scheduled_ += change; }

  // A durable pool has no jobs. A store feeds its executor, and it is not over until that stops.
  void StartFeeding() ABSL_LOCKS_EXCLUDED(mutex_);
  void StopFeeding() ABSL_LOCKS_EXCLUDED(mutex_);
  // What `Stats` says of the queue that replicas share.
  void SetBacklog(std::int64_t queued, std::int64_t scheduled) ABSL_LOCKS_EXCLUDED(mutex_);
  void CountRejection() ABSL_LOCKS_EXCLUDED(mutex_);
  // The attempts that `ShutdownNow` interrupted, for another replica to make again.
  std::atomic<std::int64_t>& put_back() { return put_back_; }

  // Held while a job that has fallen due moves into the executor, where `ShutdownNow` could miss
  // it.
  Mutex& turnstile() ABSL_LOCK_RETURNED(turnstile_) { return turnstile_; }

  void Shutdown() ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns the jobs that it returned or cancelled, the queued ones first and in their order.
  Jobs ShutdownNow() ABSL_LOCKS_EXCLUDED(mutex_, turnstile_);
  void AwaitTermination();

  PoolStats Stats() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Advance(RunState state) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnExecutorTerminated() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string name_;
  const bool durable_;
  News& news_;
  Crew crew_;
  std::atomic<std::int64_t> scheduled_ = 0;
  std::atomic<std::int64_t> put_back_ = 0;
  Mutex turnstile_;
  Mutex mutex_;
  RunState state_ ABSL_GUARDED_BY(mutex_) = RunState::kRunning;
  std::list<std::shared_ptr<Job>> seats_ ABSL_GUARDED_BY(mutex_);
  std::int64_t turned_away_ ABSL_GUARDED_BY(mutex_) = 0;
  int live_executors_ ABSL_GUARDED_BY(mutex_) = 2;
  bool fed_ ABSL_GUARDED_BY(mutex_) = false;
  std::int64_t stored_queue_depth_ ABSL_GUARDED_BY(mutex_) = 0;
  // Last, since their hooks use the rest.
  std::unique_ptr<ThreadPoolExecutor> callers_;
  std::unique_ptr<ThreadPoolExecutor> executor_;
};

}  // namespace threadmill::service
