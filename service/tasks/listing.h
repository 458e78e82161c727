// One list of the tasks in memory and those in a store.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "service/tasks/job_table.h"
#include "service/tasks/store.h"

namespace threadmill::service {

// Returns false if there is no room for the task, which then begins the next page.
using TaskVisitor = std::function<bool(const TaskHandle&)>;

// Visits the tasks that match, oldest first, from where `page_token` left off. Returns the next
// token, or nothing at the end. `store` may be null. It blocks.
absl::StatusOr<std::string> ListTasks(JobTable& table, Store* store, const TaskFilter& filter,
                                      const std::string& page_token, const TaskVisitor& visit);

}  // namespace threadmill::service
