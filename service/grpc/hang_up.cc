// Closing a gRPC server so that a call which races with it can be retried.
#include <future>
#include <memory>

#include <grpc/grpc.h>

#include "service/grpc/loop.h"

namespace threadmill::service {

// `Server::Shutdown` stops taking calls before it tells clients so, and answers those that arrive
// in between with CANCELLED, which clients do not retry. So the connections are closed first.
// One that was still shaking hands could yet bring a call, but only the loops read, and they are
// held until that is closed too.
void HangUp(grpc::Server& server, const Loops& loops) {
  std::promise<void> closed;
  const std::shared_future<void> release = closed.get_future();
  for (const std::shared_ptr<Loop>& loop : loops) {
    const auto held = std::make_shared<std::promise<void>>();
    const std::future<void> arrival = held->get_future();
    loop->Post([held, release] {
      held->set_value();
      release.wait();
    });
    arrival.wait();
  }
  grpc_server_cancel_all_calls(server.c_server());
  // Unlike `Shutdown`, this does not wait for the loops to let go of their calls.
  grpc_completion_queue* const queue = grpc_completion_queue_create_for_pluck(nullptr);
  grpc_server_shutdown_and_notify(server.c_server(), queue, queue);
  closed.set_value();

  server.Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
  grpc_completion_queue_pluck(queue, queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
  grpc_completion_queue_destroy(queue);
}

}  // namespace threadmill::service
