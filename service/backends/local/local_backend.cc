#include "service/backends/local/local_backend.h"

#include <algorithm>
#include <map>

#include "service/backends/local/recovery.h"
#include "service/base/log.h"
#include "service/jobs/reruns.h"

namespace threadmill::service {

LocalBackend::LocalBackend(const BackendContext& context) : context_(context) {
  const std::weak_ptr<TaskTable> weak = tasks_;
  const auto size = [weak] {
    const std::shared_ptr<TaskTable> tasks = weak.lock();
    return tasks ? tasks->spooled_size() : 0;
  };
  const auto evict_oldest = [weak] {
    const std::shared_ptr<TaskTable> tasks = weak.lock();
    return tasks && tasks->EvictFromSpool();
  };
  const auto size_of = [weak](const std::string& client) {
    const std::shared_ptr<TaskTable> tasks = weak.lock();
    return tasks ? tasks->spooled_size_of(client) : 0;
  };
  context.spool.SetRetained({size, evict_oldest, size_of});
}

absl::Status LocalBackend::Recover(const Config& config) {
  if (config.data_dir.empty()) return absl::OkStatus();
  jobs_.HoldTicks();  // A tick that was missed must not be used up by a server that cannot listen.
  Recovery recovery(*this, config);
  ASSIGN_OR_RETURN(journal_, journal::Journal::Open(config, context_, recovery));
  const Lock lock(adopting_);
  unadopted_ = recovery.Finish();
  Log(Level::kInfo, "journal opened",
      {{"data_dir", config.data_dir}, {"unfinished_tasks", CountOrphans()}});
  return absl::OkStatus();
}

void LocalBackend::Adopt(const Config& config, const Pools& pools) {
  const Lock lock(adopting_);
  if (unadopted_.empty()) return;
  std::map<std::string, std::pair<std::shared_ptr<Pool>, std::shared_ptr<const Route>>> targets;
  for (const auto& [name, handler] : config.handlers) {
    const auto target = FindRoute(pools, name);
    if (target.ok() && !target->first->config()->shared) targets[name] = *target;
  }
  const absl::Time too_old = clock().WallTime() - absl::FromChrono(config.retention.failed_age);
  std::erase_if(unadopted_, [&](const std::shared_ptr<LocalTask>& task)
                                ABSL_EXCLUSIVE_LOCKS_REQUIRED(adopting_) {
                                  const auto target = targets.find(task->request().handler);
                                  if (target == targets.end()) {
                                    // A task that has ended waits here only to learn its handler's
                                    // `on_end`, and not for ever.
                                    const bool is_over = IsFinal(task->state()) &&
                                                         *task->snapshot().end_time <= too_old;
                                    if (is_over) task->OnFollowedUp();
                                    return is_over;
                                  }
                                  const auto& [pool, route] = target->second;
                                  // The pause also lets the queue's order apply to all of them.
                                  if (!has_started_ && paused_until_start_.insert(pool).second)
                                    pool->executor().Pause();
                                  return static_cast<LocalPool&>(*pool).Adopt(task, route);
                                });
  unadopted_.shrink_to_fit();
  if (const std::int64_t count = CountOrphans(); count > 0) {
    Log(Level::kWarning, "stored tasks have no handler",
        {{"count", count}, {"first_handler", unadopted_.front()->request().handler}});
  }
}

std::int64_t LocalBackend::CountOrphans() const {
  return std::ranges::count_if(unadopted_,
                               [](const auto& task) { return !IsFinal(task->state()); });
}

void LocalBackend::StartStoredTasks() {
  const Lock lock(adopting_);
  has_started_ = true;
  jobs_.ReleaseTicks();
  forks_.Wake();
  for (const std::shared_ptr<Pool>& pool : std::exchange(paused_until_start_, {}))
    pool->executor().Resume();
}

void LocalBackend::BeginExit(Deadline deadline) {
  if (is_exiting_) return;
  exit_deadline_ = deadline;
  is_exiting_ = true;
  forks_.Wake();  // To give up its reservations.
}

std::int64_t LocalBackend::FinishExit() {
  if (!journal_) return 0;
  journal_->Flush().IgnoreError();
  has_finished_exit_ = true;
  const std::vector<std::shared_ptr<LocalTask>> left = tasks_->ListUnfinished();
  for (const std::shared_ptr<LocalTask>& task : left) task->ReleaseWaiters();
  return std::ssize(left);
}

void LocalBackend::CloseJournal() {
  if (journal_) journal_->Close();
  const Lock lock(adopting_);
  paused_until_start_.clear();
}

std::optional<JournalFigures> LocalBackend::journal_figures() const {
  if (!journal_) return std::nullopt;
  JournalFigures figures = journal_->figures();
  figures.result_bytes = tasks_->stored_size();
  const Lock lock(adopting_);
  figures.orphaned_tasks = CountOrphans();
  return figures;
}

absl::StatusOr<std::shared_ptr<Pool>> LocalBackend::CreatePool(const std::string& name,
                                                               const PoolConfig& config) {
  auto pool = std::make_shared<LocalPool>(name, *this, context_.events);
  RETURN_IF_ERROR(pool->Start(config));
  return pool;
}

void LocalBackend::Configure(const Config& config, const Pools& pools) {
  tasks_->SetRetention(config.retention, config.auth.shares);
  largest_payload_ = config.limits.payload_size;
  jobs_.Configure(pools);
  Adopt(config, pools);
}

absl::StatusOr<TaskRef> LocalBackend::Cancel(const std::string& id, const std::string& caller) {
  ASSIGN_OR_RETURN(std::shared_ptr<NumberedTask> task, tasks_->Find(id, caller));
  task->Stop(StopCause::kCancelled);
  return task;
}

absl::StatusOr<std::int64_t> LocalBackend::ApplyToAll(BulkAction action,
                                                      const TaskSelection& selection,
                                                      bool count_only) {
  const bool cancels = action == BulkAction::kCancel;
  std::int64_t count = 0;
  bool has_stored = false;
  const auto apply = [&](NumberedTask& task) {
    if (count_only || (cancels ? task.Stop(StopCause::kCancelled) : task.Wake())) ++count;
    has_stored = has_stored || task.is_durable();
  };
  RETURN_IF_ERROR(tasks_->ForEach({selection, /*newest_first=*/cancels}, TaskState::kScheduled,
                                  cancels ? TaskState::kRunning : TaskState::kScheduled, apply));
  if (has_stored && !count_only) RETURN_IF_ERROR(Flush());
  return count;
}

absl::Status LocalBackend::Rerun(const TaskSelection& selection, bool count_only,
                                 RerunResult& result) {
  const Lock lock(rerunning_);
  RETURN_IF_ERROR(RerunUnsuccessful(selection, count_only, jobs_.pools(), job_store_, result));
  // So that the next call finds these tasks marked as rerun.
  if (result.count > 0 && !count_only) Flush().IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Request>> LocalBackend::FindRequest(const std::string& id) {
  const absl::StatusOr<std::shared_ptr<NumberedTask>> task = tasks_->Find(id);
  if (!task.ok()) return std::nullopt;
  ASSIGN_OR_RETURN(std::optional<Request> request, (*task)->CopyRequest());
  if (request && !ReadPayloadFile(*request, largest_payload_).ok()) return std::nullopt;
  return request;
}

}  // namespace threadmill::service
