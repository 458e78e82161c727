#include "threadmill/task.h"

#include "absl/cleanup/cleanup.h"

namespace threadmill {

void Task::operator()(const std::stop_token& stop) {
  const absl::Cleanup finish = [this] { Finish(); };
  Run(stop);
}

void Task::Abandon() noexcept {
  Drop(absl::CancelledError("the task was destroyed before it ran"));
}

}  // namespace threadmill
