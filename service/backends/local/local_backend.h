// Tasks that live and die with this process.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "service/backends/backend.h"
#include "service/backends/local/local_job_store.h"
#include "service/backends/local/task_table.h"
#include "service/jobs/job_runner.h"

namespace threadmill::service {

// Its owner starts the thread of `jobs` first, and stops and joins that thread last. Thread-safe.
class LocalBackend final : public Backend {
 public:
  explicit LocalBackend(const BackendContext& context);
  // A timer may hold the table for a moment longer, but its tasks must not outlive the spool.
  ~LocalBackend() override { tasks_->Clear(); }

  absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                   const PoolConfig& config) override;
  void Configure(const Config& config, const Pools& pools) override;
  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override {
    return tasks_->FindRepeat(request, otherwise);
  }
  // It is asked last, and explains any id that it did not give.
  bool Owns(const std::string& /*id*/) const override { return true; }
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until /*until*/) override {
    return tasks_->Find(id);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id) override;
  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                          bool count_only) override;
  absl::Status Rerun(const TaskSelection& selection, bool count_only, RerunResult& result) override;
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) override;
  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) override {
    return tasks_->List(listing, after);
  }
  bool IsUp() const override { return true; }
  std::int64_t evictions() const override { return tasks_->evictions(); }
  JobRunner& jobs() { return jobs_; }

  // The rest is for its pools and tasks.
  ServiceClock& clock() const { return context_.clock; }
  const std::string& instance() const { return context_.instance; }
  Spool& spool() const { return context_.spool; }
  TaskTable& tasks() const { return *tasks_; }
  LocalJobStore& job_store() { return job_store_; }
  // A copy of a pool's name that lasts as long as this does, so that tasks need none of their own.
  const std::string& Intern(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return *pool_names_.insert(name).first;
  }

 private:
  const BackendContext context_;
  const std::shared_ptr<TaskTable> tasks_ =
      std::make_shared<TaskTable>(instance(), clock(), spool());
  LocalJobStore job_store_{*tasks_, context_};
  JobRunner jobs_{job_store_, context_};
  Mutex rerunning_;
  Mutex mutex_;
  std::set<std::string> pool_names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
