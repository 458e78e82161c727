// The narrowest view of a pool, for code that only hands out work.
#pragma once

#include "absl/status/status.h"
#include "threadmill/task.h"

namespace threadmill {

class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  // Takes charge of `task`. An error means that it was refused and will never run.
  virtual absl::Status Execute(Task task) = 0;
};

}  // namespace threadmill
