// Everything the service does, with no transport.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/tasks/budget.h"
#include "service/tasks/control.h"
#include "service/tasks/job.h"
#include "service/tasks/job_table.h"
#include "service/tasks/listing.h"
#include "service/tasks/request.h"
#include "service/tasks/store.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service {

// Thread-safe.
class TaskService {
 public:
  using Handle = std::shared_ptr<TaskHandle>;

  // `open_store` is called if the configuration names a database.
  static absl::StatusOr<std::unique_ptr<TaskService>> Create(const Config& config,
                                                             const StoreOpener& open_store);
  // Stops whatever is left, and waits for it.
  ~TaskService();

  // These never block. The task may yet be refused, so watch it until it is admitted.

  // Checks the request and makes it a task, or finds the task that it repeats. Then `Start` it.
  absl::StatusOr<Handle> Submit(Request request);
  // The handle may be watched as far as `until`.
  absl::StatusOr<Handle> Find(const std::string& id, TaskHandle::Until until);
  absl::StatusOr<Handle> Cancel(const std::string& id);

  // As `ListTasks`. It blocks.
  absl::StatusOr<std::string> List(const TaskFilter& filter, const std::string& page_token,
                                   const TaskVisitor& visit);

  // Applies all of a changed configuration, or none of it.
  absl::Status Apply(const Config& config);

  Control& control() { return control_; }
  JobTable& table() { return table_; }
  Budget& budget() { return budget_; }
  // Null without a database.
  const Store* store() const { return store_.get(); }

 private:
  TaskService(std::unique_ptr<TimerQueue> timers, std::unique_ptr<ThreadPoolExecutor> janitor);

  absl::StatusOr<Handle> SubmitToStore(Request request,
                                       absl::StatusOr<std::shared_ptr<const Route>> route);

  std::unique_ptr<TimerQueue> timers_;
  Budget budget_;
  JobTable table_;
  Control control_;
  std::unique_ptr<Store> store_;
};

}  // namespace threadmill::service
