// Everything the service does, with no transport.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/tasks/budget.h"
#include "service/tasks/control.h"
#include "service/tasks/job.h"
#include "service/tasks/job_table.h"
#include "service/tasks/request.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service {

// Thread-safe.
class TaskService {
 public:
  static absl::StatusOr<std::unique_ptr<TaskService>> Create(const Config& config);
  // Stops whatever is left, and waits for it.
  ~TaskService();

  // Checks the request and offers it to its pool; or finds the job that it repeats. It never
  // blocks: the job may yet be refused, so watch it until it is admitted.
  absl::StatusOr<std::shared_ptr<Job>> Submit(Request request);

  // Applies all of a changed configuration, or none of it.
  absl::Status Apply(const Config& config);

  Control& control() { return control_; }
  JobTable& table() { return table_; }
  Budget& budget() { return budget_; }

 private:
  TaskService(std::unique_ptr<TimerQueue> timers, std::unique_ptr<ThreadPoolExecutor> janitor);

  std::unique_ptr<TimerQueue> timers_;
  Budget budget_;
  JobTable table_;
  Control control_;
};

}  // namespace threadmill::service
