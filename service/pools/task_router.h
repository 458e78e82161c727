// Checks requests, and passes each to the backend that it is for.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/pools/listing.h"
#include "service/pools/pool_registry.h"

namespace threadmill::service {

// Thread-safe, and only `List` blocks. A task may yet be refused, so watch it until it is admitted.
class TaskRouter {
 public:
  explicit TaskRouter(const PoolRegistry& pools) : pools_(pools), context_(pools.context()) {}

  // Checks the request and makes it a task, or finds the task that it repeats. Then `Start` it.
  absl::StatusOr<TaskRef> Submit(Request request) const;
  // As in `Backend`.
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until) const {
    return OwnerOf(id).Find(id, until);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id) const { return OwnerOf(id).Cancel(id); }
  // As `ListTasks`.
  absl::StatusOr<std::string> List(const TaskFilter& filter, const std::string& page_token,
                                   const TaskVisitor& visit) const;

 private:
  Backend& OwnerOf(const std::string& id) const;
  absl::StatusOr<TaskRef> SubmitNew(Request& request, const ConfigSnapshot& snapshot) const;

  const PoolRegistry& pools_;
  const PoolsContext& context_;
};

}  // namespace threadmill::service
