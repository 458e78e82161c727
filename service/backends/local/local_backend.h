// The tasks of local pools: in memory, and in the journal if there is a `data_dir`.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "service/backends/backend.h"
#include "service/backends/local/local_fork_store.h"
#include "service/backends/local/local_job_store.h"
#include "service/backends/local/task_table.h"
#include "service/jobs/fork_runner.h"
#include "service/jobs/job_runner.h"

namespace threadmill::service {

// Its owner calls `Recover` and starts the threads of `jobs` and `forks` first. At the end it stops
// and joins those, and calls `CloseJournal`. Thread-safe.
class LocalBackend final : public Backend {
 public:
  explicit LocalBackend(const BackendContext& context);
  // A timer may hold the table for a moment longer, but its tasks must not outlive the spool.
  ~LocalBackend() override { tasks_->Clear(); }

  // Opens `data_dir`, if there is one. Its tasks enter their pools in `Configure`, and none of
  // those pools starts a task before `StartStoredTasks`.
  absl::Status Recover(const Config& config);
  void StartStoredTasks() ABSL_LOCKS_EXCLUDED(adopting_);
  // Once every pool has terminated. It answers those who wait for a task that stays stored, and
  // returns how many such tasks there are.
  std::int64_t FinishExit();
  void CloseJournal();

  absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                   const PoolConfig& config) override;
  void Configure(const Config& config, const Pools& pools) override;
  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override {
    return tasks_->FindRepeat(request, otherwise);
  }
  // It is asked last, and explains any id that it did not give.
  bool Owns(const std::string& /*id*/) const override { return true; }
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until /*until*/,
                               const std::string& caller) override {
    return tasks_->Find(id, caller);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id, const std::string& caller) override;
  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                          bool count_only) override;
  absl::Status Rerun(const TaskSelection& selection, bool count_only, RerunResult& result) override;
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) override;
  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) override {
    return tasks_->List(listing, after);
  }
  void BeginExit(Deadline deadline) override;
  std::optional<JournalFigures> journal_figures() const override ABSL_LOCKS_EXCLUDED(adopting_);
  bool IsUp() const override { return journal_ == nullptr || journal_->CheckUp().ok(); }
  std::int64_t evictions() const override { return tasks_->evictions(); }
  JobRunner& jobs() { return jobs_; }
  ForkRunner& forks() { return forks_; }

  // The rest is for its pools and tasks.
  ServiceClock& clock() const { return context_.clock; }
  const std::string& instance() const { return context_.instance; }
  Spool& spool() const { return context_.spool; }
  Budget& budget() const { return context_.budget; }
  // Null without `data_dir`.
  journal::Journal* journal() const { return journal_.get(); }
  // Waits until the journal, if there is one, has every change so far.
  absl::Status Flush() const { return journal_ ? journal_->Flush() : absl::OkStatus(); }
  bool has_started() const { return has_started_; }
  bool holds_stored_tasks() const { return journal_ != nullptr && !has_started_; }
  bool is_exiting() const { return is_exiting_; }
  Deadline exit_deadline() const { return exit_deadline_; }
  bool has_finished_exit() const { return has_finished_exit_; }
  TaskTable& tasks() const { return *tasks_; }
  LocalJobStore& job_store() { return job_store_; }
  LocalForkStore& fork_store() { return fork_store_; }
  // A copy of a pool's name that lasts as long as this does, so that tasks need none of their own.
  const std::string& Intern(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return *pool_names_.insert(name).first;
  }

 private:
  // Gives each stored task that has no pool to the local pool that now has its handler.
  void Adopt(const Config& config, const Pools& pools) ABSL_LOCKS_EXCLUDED(adopting_);
  std::int64_t CountOrphans() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(adopting_);

  const BackendContext context_;
  std::unique_ptr<journal::Journal> journal_;
  std::atomic<std::int64_t> largest_payload_ = 0;
  std::atomic<Deadline> exit_deadline_ = kNever;
  std::atomic<bool> has_started_ = false;  // Written under `adopting_`.
  std::atomic<bool> is_exiting_ = false;
  std::atomic<bool> has_finished_exit_ = false;
  const std::shared_ptr<TaskTable> tasks_ =
      std::make_shared<TaskTable>(instance(), clock(), spool());
  LocalJobStore job_store_{*this, context_};
  JobRunner jobs_{job_store_, context_};
  LocalForkStore fork_store_{*this};
  ForkRunner forks_{fork_store_, context_, [this] { return jobs_.pools(); }};
  Mutex rerunning_;
  mutable Mutex adopting_;
  // Those of earlier processes that have no pool yet, in the order of their queues.
  std::vector<std::shared_ptr<LocalTask>> unadopted_ ABSL_GUARDED_BY(adopting_);
  std::set<std::shared_ptr<Pool>> paused_until_start_ ABSL_GUARDED_BY(adopting_);
  Mutex mutex_;
  std::set<std::string> pool_names_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
