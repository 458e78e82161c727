// One list of the tasks of several backends.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "service/backends/backend.h"

namespace threadmill::service {

// Returns false if there is no room for the task, which then begins the next page.
using TaskVisitor = std::function<bool(const TaskHandle&)>;

// Visits the tasks that match, oldest first, from where `page_token` left off. Returns the next
// token, or nothing at the end. It blocks.
absl::StatusOr<std::string> ListTasks(const std::vector<Backend*>& backends,
                                      const TaskFilter& filter, const std::string& page_token,
                                      const TaskVisitor& visit);

}  // namespace threadmill::service
