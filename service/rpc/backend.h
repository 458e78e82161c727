// What every call shares.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "service/tasks/task_service.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

inline constexpr const char* kApiService = "threadmill.v1.ExecutorService";

inline absl::Status Exiting() { return Refuse(Reason::kPoolShutDown, "the server is exiting"); }

struct Backend {
  explicit Backend(TaskService& service) : tasks(service) {}

  TaskService& tasks;
  // For work that takes time in proportion to the number of tasks, which a loop must not do.
  // They are apart so that no listing delays a shutdown.
  std::unique_ptr<ThreadPoolExecutor> reader;
  std::unique_ptr<ThreadPoolExecutor> changer;
  std::atomic<std::int64_t> calls_in_flight = 0;
  // The process is about to exit, so streams should finish. It is announced as `News`.
  std::atomic<bool> closing = false;
};

}  // namespace threadmill::service
