#include "service/jobs/job_store.h"

#include <future>

namespace threadmill::service {

// A pool that stores the task answers later, but always does.
absl::StatusOr<MadeTask> JobStore::AwaitAdmission(const absl::StatusOr<TaskRef>& task) {
  RETURN_IF_ERROR(task.status());
  const auto admitted = std::make_shared<std::promise<void>>();
  if ((*task)->Watch(TaskHandle::Until::kAdmitted, [admitted] { admitted->set_value(); }))
    admitted->get_future().wait();
  RETURN_IF_ERROR((*task)->refusal());
  return MadeTask{(*task)->id(), (*task)->create_time()};
}

}  // namespace threadmill::service
