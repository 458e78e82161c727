// The methods that are about pools.
#include <memory>
#include <utility>

#include "service/base/status.h"
#include "service/base/version.h"
#include "service/rpc/convert.h"
#include "service/rpc/methods.h"

namespace threadmill::service::methods {
namespace {

template <typename Response>
void AddPools(const Pools& pools, const Control& control, Response& response) {
  const std::shared_ptr<const Layout> layout = control.layout();
  for (const std::shared_ptr<Pool>& pool : pools) ToWire(*pool, *layout, *response.add_pools());
}

v1::ShutdownResponse ListReturned(const Jobs& cut_short) {
  v1::ShutdownResponse response;
  std::size_t bytes = 0;
  for (const std::shared_ptr<Job>& job : cut_short) {
    if (job->state() != TaskState::kReturned) continue;
    response.set_returned_task_count(response.returned_task_count() + 1);
    if (bytes > kBatchSize) continue;
    ToWire(*job, Output::kWithout, *response.add_returned_tasks());
    bytes += response.returned_tasks().rbegin()->ByteSizeLong();
    if (bytes > kBatchSize) response.mutable_returned_tasks()->RemoveLast();
  }
  return response;
}

absl::Status AnswerOnceTerminated(UnaryCall& call, const Pools& pools, Duration wait,
                                  const v1::ShutdownResponse& returned) {
  Control& control = call.backend().tasks.control();
  const auto subscription = std::make_shared<News::Subscription>(control.news(), call.Waker());
  call.Suspend([&call, &control, pools, subscription, returned] {
    if (!call.expired() && !AllTerminated(pools)) return absl::OkStatus();
    v1::ShutdownResponse response = returned;
    AddPools(pools, control, response);
    call.Reply(response);
    return absl::OkStatus();
  });
  call.LimitWait(AllTerminated(pools) ? Duration() : wait);
  return absl::OkStatus();
}

}  // namespace

absl::Status Stats(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::StatsRequest>());
  TaskService& tasks = call.backend().tasks;
  ASSIGN_OR_RETURN(const Pools pools, tasks.control().Find(request.pool()));
  v1::StatsResponse response;
  AddPools(pools, tasks.control(), response);
  response.set_instance(tasks.table().instance());
  response.set_version(kVersion);
  call.Reply(response);
  return absl::OkStatus();
}

absl::Status UpdatePool(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::UpdatePoolRequest>());
  ASSIGN_OR_RETURN(const PoolUpdate update, FromWire(request));
  return call.Offload(*call.backend().changer, [&call, request, update]() -> UnaryCall::Action {
    Control& control = call.backend().tasks.control();
    const absl::StatusOr<std::shared_ptr<Pool>> pool = control.Update(request.pool(), update);
    v1::UpdatePoolResponse response;
    if (pool.ok()) ToWire(**pool, *control.layout(), *response.mutable_pool());
    return [&call, status = pool.status(), response] {
      if (status.ok()) call.Reply(response);
      return status;
    };
  });
}

absl::Status Shutdown(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::ShutdownRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  if (!v1::ShutdownMode_IsValid(request.mode())) {
    return Invalid("mode is ", request.mode(), ", which is not a ShutdownMode");
  }
  return call.Offload(*call.backend().changer, [&call, request, wait]() -> UnaryCall::Action {
    Control& control = call.backend().tasks.control();
    const absl::StatusOr<Control::Stopping> stopping =
        control.Shutdown(request.pool(), request.mode() == v1::SHUTDOWN_MODE_NOW);
    if (!stopping.ok()) return [refusal = stopping.status()] { return refusal; };
    if (request.exit_process()) control.RequestExit();
    return [&call, wait, pools = stopping->pools, returned = ListReturned(stopping->cut_short)] {
      return AnswerOnceTerminated(call, pools, wait, returned);
    };
  });
}

}  // namespace threadmill::service::methods
