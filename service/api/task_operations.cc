// The operations that are about tasks.
#include <algorithm>
#include <utility>

#include "service/api/operations.h"
#include "service/api/wire.h"
#include "service/base/status.h"

namespace threadmill::service::operations {
namespace {

using Leaver = TaskHandle::Leaver;
using Until = TaskHandle::Until;

constexpr int kDefaultPageSize = 100;
constexpr int kLargestPageSize = 1000;

// It blocks if the task's output is in the spool, and is at most `largest_output`.
template <typename Response>
absl::Status Describe(const TaskHandle& task, std::int64_t largest_output,
                      const std::optional<Request>& request, Response& response) {
  RETURN_IF_ERROR(ToWire(task, largest_output, *response.mutable_task()));
  if (request) ToWire(*request, *response.mutable_task()->mutable_request());
  return absl::OkStatus();
}

template <typename Response>
absl::Status AnswerFromSpool(UnaryCall& call, const TaskRef& task,
                             const std::optional<Request>& request) {
  const std::int64_t size = task->snapshot().output.size;
  const auto charge = std::make_shared<Budget::Charge>(call.scope().Hold(size));
  return call.Offload(call.api().spool.threads(), [=](Api& /*api*/) -> UnaryCall::Action {
    const auto response = std::make_shared<Response>();
    const absl::Status read = Describe(*task, size, request, *response);
    return [=](UnaryCall& woken) {
      return read.ok() ? woken.Reply(std::move(*response), std::move(*charge)) : read;
    };
  });
}

// Whether a reply about `task` has to read its output from the spool.
bool NeedsSpool(const TaskHandle& task, std::int64_t largest_output) {
  if (!task.request().streamed || !IsFinal(task.state())) return false;
  const OutputExtent output = task.snapshot().output;
  return output.is_on_disk && output.size <= largest_output;
}

template <typename Response>
absl::Status Answer(UnaryCall& call, const TaskRef& task,
                    const std::optional<Request>& request = {}) {
  RETURN_IF_ERROR(task->refusal());
  if constexpr (!std::is_same_v<Response, v1::SubmitResponse>) {
    RETURN_IF_ERROR(call.scope().CheckRoomForCopy(*task));
  }
  const std::int64_t largest_output = call.api().LargestOutput(*task);
  if (NeedsSpool(*task, largest_output)) return AnswerFromSpool<Response>(call, task, request);
  Response response;
  RETURN_IF_ERROR(Describe(*task, largest_output, request, response));
  // The reply takes the place in the budget that the task has given up.
  const v1::Task& sent = response.task();
  Budget::Charge charge =
      sent.has_end_time() || request
          ? call.scope().Hold(std::ssize(sent.output()) + std::ssize(sent.log()) +
                              std::ssize(sent.request().payload()))
          : Budget::Charge();
  return call.Reply(std::move(response), std::move(charge));
}

// Goes on with `then` once the task has got as far as `first`.
absl::Status Once(UnaryCall& call, const TaskRef& task, Until first, Leaver leaver,
                  UnaryCall::Action then) {
  const std::optional<TaskHandle::WatchId> watch = task->Watch(first, call.Waker());
  if (!watch) return then(call);
  call.Suspend(std::move(then), [task, leaver, watch] { task->Unwatch(*watch, leaver); });
  return absl::OkStatus();
}

template <typename Response>
absl::Status AnswerWhen(UnaryCall& call, const TaskRef& task, Until until, Leaver leaver) {
  return Once(call, task, until, leaver,
              [task](UnaryCall& ready) { return Answer<Response>(ready, task); });
}

absl::Status AnswerWithRequest(UnaryCall& call, const TaskRef& task) {
  RETURN_IF_ERROR(task->refusal());
  return call.Offload(
      *call.api().listings, [task, scope = call.scope()](Api& /*api*/) -> UnaryCall::Action {
        const absl::StatusOr<std::optional<Request>> request = scope.FindRequest(*task);
        return [task, request](UnaryCall& found) {
          RETURN_IF_ERROR(request.status());
          return Answer<v1::GetTaskResponse>(found, task, *request);
        };
      });
}

absl::StatusOr<v1::ListTasksResponse> ListPage(const Api& api, const Scope& scope,
                                               const v1::ListTasksRequest& request,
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
    if (request.omit_logs()) message.clear_log();
    bytes += message.ByteSizeLong();
    if (page.tasks_size() == page_size || (bytes > kBatchSize && !page.tasks().empty())) {
      return false;
    }
    *page.add_tasks() = std::move(message);
    return true;
  };
  ASSIGN_OR_RETURN(*page.mutable_next_page_token(),
                   scope.List({selection, request.newest_first()}, request.page_token(), add));
  // A pool that was removed can still have results.
  if (page.tasks().empty() && request.page_token().empty() && !scope.is_client()) {
    RETURN_IF_ERROR(api.pools.Find(selection.pool).status());
  }
  return page;
}

}  // namespace

absl::Status Submit(UnaryCall& call) {
  ASSIGN_OR_RETURN(auto message, call.Read<v1::SubmitRequest>());
  ASSIGN_OR_RETURN(Request request, FromWire(message));
  call.Trace(request);
  ASSIGN_OR_RETURN(const auto task, call.scope().Submit(std::move(request)));
  call.loop().Defer([task] { task->Start(); });
  const Until until = message.wait() ? Until::kEnded : Until::kAdmitted;
  if (!task->is_durable() || !message.wait() || !message.request_id().empty()) {
    return AnswerWhen<v1::SubmitResponse>(call, task, until, Leaver::kSubmitter);
  }
  // The task would outlive a broken connection, after which a client might submit it again.
  return Once(call, task, Until::kAdmitted, Leaver::kSubmitter, [task](UnaryCall& stored) {
    if (!IsFinal(task->state())) stored.Acknowledge(task->id());
    return AnswerWhen<v1::SubmitResponse>(stored, task, Until::kEnded, Leaver::kSubmitter);
  });
}

absl::Status GetTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::GetTaskRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  const Until until = wait == Duration() ? Until::kKnown : Until::kEnded;
  ASSIGN_OR_RETURN(const auto task, call.scope().Find(request.id(), until));
  // The wait begins only once there is a task to show when it runs out.
  const auto answer = [task, with_request = request.with_request()](UnaryCall& ready) {
    return with_request ? AnswerWithRequest(ready, task) : Answer<v1::GetTaskResponse>(ready, task);
  };
  const auto wait_for_end = [task, wait, answer](UnaryCall& known) {
    if (wait == Duration() || IsFinal(task->state())) return answer(known);
    known.LimitWait(wait);
    return Once(known, task, Until::kEnded, Leaver::kObserver, answer);
  };
  return Once(call, task, Until::kKnown, Leaver::kObserver, wait_for_end);
}

absl::Status CancelTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::CancelTaskRequest>());
  ASSIGN_OR_RETURN(const auto task, call.scope().Cancel(request.id()));
  return AnswerWhen<v1::CancelTaskResponse>(call, task, Until::kEnded, Leaver::kObserver);
}

absl::Status RunSchedule(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::RunScheduleRequest>());
  const std::shared_ptr<const ConfigSnapshot> snapshot = call.api().pools.snapshot();
  const auto found = snapshot->schedules.find(request.name());
  if (found == snapshot->schedules.end()) {
    return Refuse(Reason::kUnknownSchedule, "there is no schedule ", Quoted(request.name()),
                  "; the schedules are ",
                  snapshot->schedules.empty() ? "none" : JoinKeys(snapshot->schedules));
  }
  ASSIGN_OR_RETURN(const auto task, call.scope().Submit(Request(found->second.config.request)));
  task->Start();
  return Once(call, task, Until::kAdmitted, Leaver::kSubmitter,
              [task, state = found->second.state](UnaryCall& admitted) {
                RETURN_IF_ERROR(task->refusal());
                state->own_run.Set(MadeTask{task->id(), task->create_time()});
                return Answer<v1::RunScheduleResponse>(admitted, task);
              });
}

absl::Status ListTasks(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::ListTasksRequest>());
  if (!v1::TaskState_IsValid(request.state())) {
    return Invalid("state is ", request.state(), ", which is not a TaskState");
  }
  if (request.page_size() < 0) return Invalid("page_size is negative");
  ASSIGN_OR_RETURN(const TaskSelection selection, FromWire(request.filter()));
  return call.Offload(*call.api().listings, [request, selection, scope = call.scope()](Api& api) {
    return UnaryCall::ReplyWith(ListPage(api, scope, request, selection));
  });
}

}  // namespace threadmill::service::operations
