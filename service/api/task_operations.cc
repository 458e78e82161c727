// The operations that are about tasks.
#include <algorithm>
#include <utility>

#include "service/api/operations.h"
#include "service/api/wire.h"
#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service::operations {
namespace {

using Until = TaskHandle::Until;

constexpr int kDefaultPageSize = 100;
constexpr int kLargestPageSize = 1000;
template <typename Response>
absl::Status Answer(UnaryCall& call, const TaskHandle& task) {
  RETURN_IF_ERROR(task.refusal());
  if constexpr (!std::is_same_v<Response, v1::SubmitResponse>) {
    RETURN_IF_ERROR(call.api().CheckRoomForCopy(task));
  }
  Response response;
  RETURN_IF_ERROR(ToWire(task, call.api().LargestOutput(task), *response.mutable_task()));
  // The reply takes the place in the budget that the task has given up.
  const v1::Task& sent = response.task();
  return call.Reply(response,
                    sent.has_end_time()
                        ? call.api().budget.Hold(std::ssize(sent.output()) + std::ssize(sent.log()))
                        : Budget::Charge());
}

template <typename Response>
absl::Status AnswerWhen(UnaryCall& call, const TaskRef& task, Until until,
                        void (TaskHandle::*leave)(TaskHandle::WatchId)) {
  const std::optional<TaskHandle::WatchId> watch = task->Watch(until, call.Waker());
  if (!watch) return Answer<Response>(call, *task);
  call.Suspend([task](UnaryCall& woken) { return Answer<Response>(woken, *task); },
               [task, leave, watch] { (*task.*leave)(*watch); });
  return absl::OkStatus();
}

// Goes on with `then` once the task has got as far as `first`.
absl::Status Once(UnaryCall& call, const TaskRef& task, Until first,
                  void (TaskHandle::*leave)(TaskHandle::WatchId), const UnaryCall::Action& then) {
  const std::optional<TaskHandle::WatchId> watch = task->Watch(first, call.Waker());
  if (!watch) return then(call);
  call.Suspend(then, [task, leave, watch] { (*task.*leave)(*watch); });
  return absl::OkStatus();
}

template <typename Response>
absl::StatusOr<Response> ApplyToAll(const Api& api, BulkAction action,
                                    const TaskSelection& selection, bool count_only) {
  ASSIGN_OR_RETURN(const std::int64_t count, api.tasks.ApplyToAll(action, selection, count_only));
  // A pool that was removed can still have tasks.
  if (count == 0) RETURN_IF_ERROR(api.pools.Find(selection.pool).status());
  if (!count_only) {
    Log(Level::kInfo, action == BulkAction::kCancel ? "tasks cancelled" : "tasks woken",
        {{"count", count}});
  }
  Response response;
  response.set_task_count(count);
  return response;
}

template <typename Message, typename Response>
absl::Status ServeInBulk(UnaryCall& call, BulkAction action) {
  ASSIGN_OR_RETURN(const auto request, call.Read<Message>());
  ASSIGN_OR_RETURN(const TaskSelection selection, FromWire(request.filter()));
  if (selection == TaskSelection()) return Invalid("filter is empty; set at least one field");
  return call.Offload(
      *call.api().bulk, [action, selection, count_only = request.validate_only()](Api& api) {
        return UnaryCall::ReplyWith(ApplyToAll<Response>(api, action, selection, count_only));
      });
}

absl::StatusOr<v1::ListTasksResponse> ListPage(const Api& api, const v1::ListTasksRequest& request,
                                               TaskSelection selection) {
  const int page_size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kLargestPageSize);
  v1::ListTasksResponse page;
  std::size_t bytes = 0;
  if (!request.pool().empty()) {
    if (!selection.pool.empty() && selection.pool != request.pool()) return page;
    selection.pool = request.pool();
  }
  if (request.state() != 0) {
    if (!selection.states.empty() && !selection.states.contains(FromWire(request.state())))
      return page;
    selection.states = {FromWire(request.state())};
  }
  const auto add = [&](const TaskHandle& task) {
    v1::Task message;
    ToWireWithoutOutput(task, message);
    if (!selection.states.empty() && !selection.states.contains(FromWire(message.state())))
      return true;  // It has moved on meanwhile.
    bytes += message.ByteSizeLong();
    if (page.tasks_size() == page_size || (bytes > kBatchSize && !page.tasks().empty())) {
      return false;
    }
    *page.add_tasks() = std::move(message);
    return true;
  };
  ASSIGN_OR_RETURN(*page.mutable_next_page_token(),
                   api.tasks.List({selection, request.newest_first()}, request.page_token(), add));
  // A pool that was removed can still have results.
  if (page.tasks().empty() && request.page_token().empty()) {
    RETURN_IF_ERROR(api.pools.Find(selection.pool).status());
  }
  return page;
}

}  // namespace

absl::Status Submit(UnaryCall& call) {
  ASSIGN_OR_RETURN(auto message, call.Read<v1::SubmitRequest>());
  ASSIGN_OR_RETURN(Request request, FromWire(message));
  ASSIGN_OR_RETURN(const auto task, call.api().tasks.Submit(std::move(request)));
  call.loop().Defer([task] { task->Start(); });
  const Until until = message.wait() ? Until::kEnded : Until::kAdmitted;
  if (!task->is_durable() || !message.wait() || !message.request_id().empty()) {
    return AnswerWhen<v1::SubmitResponse>(call, task, until, &TaskHandle::Abandon);
  }
  // The task would outlive a broken connection, after which a client might submit it again.
  return Once(call, task, Until::kAdmitted, &TaskHandle::Abandon, [task](UnaryCall& stored) {
    if (!IsFinal(task->state())) stored.Acknowledge(task->id());
    return AnswerWhen<v1::SubmitResponse>(stored, task, Until::kEnded, &TaskHandle::Abandon);
  });
}

absl::Status GetTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::GetTaskRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  const Until until = wait == Duration() ? Until::kKnown : Until::kEnded;
  ASSIGN_OR_RETURN(const auto task, call.api().tasks.Find(request.id(), until));
  // The wait begins only once there is a task to show when it runs out.
  const auto wait_for_end = [task, wait](UnaryCall& known) {
    if (wait == Duration() || IsFinal(task->state())) {
      return Answer<v1::GetTaskResponse>(known, *task);
    }
    known.LimitWait(wait);
    return AnswerWhen<v1::GetTaskResponse>(known, task, Until::kEnded, &TaskHandle::Unwatch);
  };
  return Once(call, task, Until::kKnown, &TaskHandle::Unwatch, wait_for_end);
}

absl::Status CancelTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::CancelTaskRequest>());
  ASSIGN_OR_RETURN(const auto task, call.api().tasks.Cancel(request.id()));
  return AnswerWhen<v1::CancelTaskResponse>(call, task, Until::kEnded, &TaskHandle::Unwatch);
}

absl::Status CancelTasks(UnaryCall& call) {
  return ServeInBulk<v1::CancelTasksRequest, v1::CancelTasksResponse>(call, BulkAction::kCancel);
}

absl::Status WakeTasks(UnaryCall& call) {
  return ServeInBulk<v1::WakeTasksRequest, v1::WakeTasksResponse>(call, BulkAction::kWake);
}

absl::Status ListTasks(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::ListTasksRequest>());
  if (!v1::TaskState_IsValid(request.state())) {
    return Invalid("state is ", request.state(), ", which is not a TaskState");
  }
  if (request.page_size() < 0) return Invalid("page_size is negative");
  ASSIGN_OR_RETURN(const TaskSelection selection, FromWire(request.filter()));
  return call.Offload(*call.api().listings, [request, selection](Api& api) {
    return UnaryCall::ReplyWith(ListPage(api, request, selection));
  });
}

}  // namespace threadmill::service::operations
