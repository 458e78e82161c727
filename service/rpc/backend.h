// What every call shares.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "grpc/health/v1/health.grpc.pb.h"
#include "service/tasks/task_service.h"
#include "threadmill/thread_pool_executor.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace threadmill::service {

// "Raw" methods carry bytes. So one class serves every unary method, and a request that does not
// parse gets a proper refusal.
using Api = v1::ExecutorService;
using RawApi = Api::WithRawMethod_Submit<Api::WithRawMethod_Shutdown<Api::WithRawMethod_Stats<
    Api::WithRawMethod_SubmitStream<Api::WithRawMethod_GetTask<Api::WithRawMethod_CancelTask<
        Api::WithRawMethod_ListTasks<Api::WithRawMethod_UpdatePool<Api::Service>>>>>>>>;
using Health = grpc::health::v1::Health;
using RawHealth = Health::WithRawMethod_Check<Health::WithRawMethod_Watch<Health::Service>>;

struct Backend {
  explicit Backend(TaskService& service) : tasks(service) {}

  TaskService& tasks;
  RawApi api;
  RawHealth health;
  // For work that takes time in proportion to the number of tasks, which a loop must not do.
  // They are apart so that no listing delays a shutdown.
  std::unique_ptr<ThreadPoolExecutor> reader;
  std::unique_ptr<ThreadPoolExecutor> changer;
  std::atomic<std::int64_t> calls_in_flight = 0;
  // The process is about to exit, so streams should finish. It is announced as `News`.
  std::atomic<bool> closing = false;
};

}  // namespace threadmill::service
