#include "service/backends/memory/memory_backend.h"

#include <utility>

#include "service/backends/memory/memory_pool.h"
#include "service/backends/memory/task_table.h"

namespace threadmill::service {
namespace {

class MemoryBackend final : public Backend {
 public:
  MemoryBackend(std::string instance, const BackendContext& context)
      : events_(context.events),
        table_(std::make_shared<TaskTable>(std::move(instance), context.clock)) {}

  absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                   const PoolConfig& config) override {
    auto pool = std::make_shared<MemoryPool>(name, *table_, events_);
    RETURN_IF_ERROR(pool->Start(config));
    return pool;
  }

  void Configure(const Config& config, const Pools& /*pools*/) override {
    table_->SetRetention(config.retention);
  }

  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override {
    ASSIGN_OR_RETURN(TaskRef task, table_->FindRepeat(request));
    if (!task) return otherwise;
    return task;
  }

  // It is asked last, and explains any id that it did not give.
  bool Owns(const std::string& /*id*/) const override { return true; }

  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until /*until*/) override {
    return table_->Find(id);
  }

  absl::StatusOr<TaskRef> Cancel(const std::string& id) override {
    ASSIGN_OR_RETURN(const std::shared_ptr<MemoryTask> task, table_->Find(id));
    task->Stop(StopCause::kCancelled);
    return task;
  }

  absl::StatusOr<Tasks> List(const TaskFilter& filter, const std::string& after) override {
    return table_->List(filter, after);
  }

  bool IsUp() const override { return true; }
  std::int64_t evictions() const override { return table_->evictions(); }

 private:
  EventBus& events_;
  const std::shared_ptr<TaskTable> table_;
};

}  // namespace

std::unique_ptr<Backend> MakeMemoryBackend(std::string instance, const BackendContext& context) {
  return std::make_unique<MemoryBackend>(std::move(instance), context);
}

}  // namespace threadmill::service
