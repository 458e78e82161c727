#include "service/backends/local/local_backend.h"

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
  context.spool.SetRetained({size, evict_oldest});
}

absl::StatusOr<std::shared_ptr<Pool>> LocalBackend::CreatePool(const std::string& name,
                                                               const PoolConfig& config) {
  auto pool = std::make_shared<LocalPool>(name, *this, context_.events);
  RETURN_IF_ERROR(pool->Start(config));
  return pool;
}

void LocalBackend::Configure(const Config& config, const Pools& pools) {
  tasks_->SetRetention(config.retention);
  jobs_.Configure(pools);
}

absl::StatusOr<TaskRef> LocalBackend::Cancel(const std::string& id) {
  ASSIGN_OR_RETURN(std::shared_ptr<LocalTask> task, tasks_->Find(id));
  task->Stop(StopCause::kCancelled);
  return task;
}

absl::StatusOr<std::int64_t> LocalBackend::ApplyToAll(BulkAction action,
                                                      const TaskSelection& selection,
                                                      bool count_only) {
  const bool cancels = action == BulkAction::kCancel;
  std::int64_t count = 0;
  tasks_->ForEach({selection, /*newest_first=*/cancels}, [&](LocalTask& task) {
    if (cancels ? IsFinal(task.state()) : task.state() != TaskState::kScheduled) return;
    if (count_only || (cancels ? task.Stop(StopCause::kCancelled) : task.Wake())) ++count;
  });
  return count;
}

absl::Status LocalBackend::Rerun(const TaskSelection& selection, bool count_only,
                                 RerunResult& result) {
  const Lock lock(rerunning_);
  return RerunUnsuccessful(selection, count_only, jobs_.pools(), job_store_, result);
}

absl::StatusOr<std::optional<Request>> LocalBackend::FindRequest(const std::string& id) {
  const absl::StatusOr<std::shared_ptr<LocalTask>> task = tasks_->Find(id);
  return task.ok() ? (*task)->CopyRequest() : std::nullopt;
}

}  // namespace threadmill::service
