// The operations on all the tasks that a filter matches.
#include "service/api/operations.h"
#include "service/api/wire.h"
#include "service/base/log.h"

namespace threadmill::service::operations {
namespace {

template <typename Response>
using BulkWork = absl::StatusOr<Response> (*)(const Scope&, const TaskSelection&, bool count_only);

// `done` is the log's message.
template <typename Message, typename Response>
absl::Status ServeInBulk(UnaryCall& call, BulkWork<Response> work, const char* done) {
  ASSIGN_OR_RETURN(const auto request, call.Read<Message>());
  ASSIGN_OR_RETURN(const TaskSelection selection, FromWire(request.filter()));
  if (selection == TaskSelection()) return Invalid("filter is empty; set at least one field");
  const auto serve = [work, done, selection, scope = call.scope(),
                      count_only =
                          request.validate_only()](const Api& api) -> absl::StatusOr<Response> {
    ASSIGN_OR_RETURN(Response response, work(scope, selection, count_only));
    // A pool that was removed can still have tasks.
    if (response.task_count() == 0) RETURN_IF_ERROR(api.pools.Find(selection.pool).status());
    if (!count_only && response.task_count() > 0)
      Log(Level::kInfo, done, {{"count", response.task_count()}});
    return response;
  };
  return call.Offload(*call.api().bulk,
                      [serve](Api& api) { return UnaryCall::ReplyWith(serve(api)); });
}

template <typename Response, BulkAction kAction>
absl::StatusOr<Response> ApplyToAll(const Scope& scope, const TaskSelection& selection,
                                    bool count_only) {
  ASSIGN_OR_RETURN(const std::int64_t count, scope.ApplyToAll(kAction, selection, count_only));
  Response response;
  response.set_task_count(count);
  return response;
}

absl::StatusOr<v1::RerunTasksResponse> RerunAll(const Scope& scope, const TaskSelection& selection,
                                                bool count_only) {
  ASSIGN_OR_RETURN(const RerunResult result, scope.Rerun(selection, count_only));
  v1::RerunTasksResponse response;
  response.set_task_count(result.count);
  response.set_refused_task_count(result.refused);
  if (!result.refusal.ok()) ToWire(result.refusal, *response.mutable_refusal());
  for (const MadeTask& task : result.first_tasks) response.add_ids(task.id);
  if (!result.first_tasks.empty())
    ToWire(result.first_tasks.front().create_time, *response.mutable_first_create_time());
  return response;
}

}  // namespace

absl::Status CancelTasks(UnaryCall& call) {
  return ServeInBulk<v1::CancelTasksRequest>(
      call, ApplyToAll<v1::CancelTasksResponse, BulkAction::kCancel>, "tasks cancelled");
}

absl::Status WakeTasks(UnaryCall& call) {
  return ServeInBulk<v1::WakeTasksRequest>(
      call, ApplyToAll<v1::WakeTasksResponse, BulkAction::kWake>, "tasks woken");
}

absl::Status RerunTasks(UnaryCall& call) {
  return ServeInBulk<v1::RerunTasksRequest>(call, RerunAll, "tasks rerun");
}

}  // namespace threadmill::service::operations
