// gearman PORT WORKERS: native echo workers for the gearmand on that port, and a client that keeps
// a batch of jobs in flight.
#include <libgearman/gearman.h>

#include <algorithm>
#include <string>
#include <thread>

#include "driver/protocol.h"

namespace threadmill::benchmarks {
namespace {

constexpr std::int64_t kBatch = 256;
constexpr std::size_t kPayloadSize = 64;

void Work(in_port_t port) {
  gearman_worker_st* worker = gearman_worker_create(nullptr);
  gearman_worker_add_server(worker, "127.0.0.1", port);
  const auto echo = [](gearman_job_st* job, void*, std::size_t* size, gearman_return_t* result) {
    *result = GEARMAN_SUCCESS;
    return gearman_job_take_workload(job, size);
  };
  gearman_worker_add_function(worker, "echo", 0, echo, nullptr);
  while (gearman_worker_work(worker) == GEARMAN_SUCCESS) {
  }
  Fail("a gearman worker failed");
}

Figures Round(gearman_client_st* client, std::int64_t count) {
  const std::string payload(kPayloadSize, 'x');
  const Clock::time_point start = Clock::now();
  std::int64_t echoed = 0;
  for (std::int64_t sent = 0; sent < count;) {
    for (const std::int64_t end = std::min(sent + kBatch, count); sent < end; ++sent) {
      gearman_return_t added = GEARMAN_SUCCESS;
      gearman_client_add_task(client, nullptr, &echoed, "echo", "", payload.data(), payload.size(),
                              &added);
    }
    if (gearman_client_run_tasks(client) != GEARMAN_SUCCESS) Fail(gearman_client_error(client));
  }
  if (echoed != count) Fail("gearman did not echo every job");
  return {{"seconds", SecondsSince(start)}};
}

void Run(in_port_t port, int workers) {
  for (int i = 0; i < workers; ++i) std::thread(Work, port).detach();
  gearman_client_st* client = gearman_client_create(nullptr);
  gearman_client_add_server(client, "127.0.0.1", port);
  gearman_client_add_options(client, GEARMAN_CLIENT_FREE_TASKS);
  gearman_client_set_complete_fn(client, [](gearman_task_st* task) {
    if (gearman_task_data_size(task) == kPayloadSize) {
      ++*static_cast<std::int64_t*>(gearman_task_context(task));
    }
    return GEARMAN_SUCCESS;
  });
  Serve([client](std::int64_t count) { return Round(client, count); });
}

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  if (argc != 3) threadmill::benchmarks::Fail("usage: gearman PORT WORKERS");
  threadmill::benchmarks::Run(static_cast<in_port_t>(std::stoi(argv[1])), std::stoi(argv[2]));
}
