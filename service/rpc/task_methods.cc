// The methods that are about tasks.
#include <algorithm>
#include <memory>
#include <utility>

#include "service/base/status.h"
#include "service/rpc/convert.h"
#include "service/rpc/methods.h"

namespace threadmill::service::methods {
namespace {

using Until = TaskHandle::Until;

constexpr int kDefaultPageSize = 100;
constexpr int kLargestPageSize = 1000;
// No more than a call costs anyway.
constexpr std::int64_t kSmallResult = 16 * kKiB;

// Any number of calls can ask for one result, and each reply is a copy. They can ask again.
absl::Status CheckRoomForCopy(TaskService& tasks, const TaskHandle& job) {
  const std::int64_t limit = tasks.control().layout()->config.limits.pending_size;
  if (!IsFinal(job.state()) || job.size() < kSmallResult || tasks.budget().used().bytes <= limit) {
    return absl::OkStatus();
  }
  return Refuse(Reason::kPendingLimit, "unsent replies are past limits.pending_size, ", limit);
}

template <typename Response>
absl::Status Answer(UnaryCall& call, const TaskHandle& job) {
  RETURN_IF_ERROR(job.refusal());
  if constexpr (!std::is_same_v<Response, v1::SubmitResponse>) {
    RETURN_IF_ERROR(CheckRoomForCopy(call.backend().tasks, job));
  }
  Response response;
  ToWire(job, Output::kWith, *response.mutable_task());
  // The reply takes the place in the budget that the task has given up.
  call.Reply(response, response.task().has_end_time()
                           ? call.backend().tasks.budget().Hold(job.size())
                           : Budget::Charge());
  return absl::OkStatus();
}

template <typename Response>
absl::Status AnswerWhen(UnaryCall& call, const std::shared_ptr<TaskHandle>& job, Until until,
                        void (TaskHandle::*leave)(TaskHandle::WatchId)) {
  const std::optional<TaskHandle::WatchId> watch = job->Watch(until, call.Waker());
  if (!watch) return Answer<Response>(call, *job);
  call.Suspend([&call, job] { return Answer<Response>(call, *job); },
               [job, leave, watch] { (*job.*leave)(*watch); });
  return absl::OkStatus();
}

absl::StatusOr<v1::ListTasksResponse> ListPage(TaskService& tasks,
                                               const v1::ListTasksRequest& request) {
  const int page_size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kLargestPageSize);
  v1::ListTasksResponse page;
  std::size_t bytes = 0;
  TaskFilter filter = {.pool = request.pool()};
  if (request.state() != 0) filter.state = static_cast<TaskState>(request.state());
  const auto add = [&](const TaskHandle& job) {
    v1::Task task;
    ToWire(job, Output::kWithout, task);
    if (filter.state && task.state() != request.state()) return true;  // It has moved on meanwhile.
    bytes += task.ByteSizeLong();
    if (page.tasks_size() == page_size || (bytes > kBatchSize && !page.tasks().empty())) {
      return false;
    }
    *page.add_tasks() = std::move(task);
    return true;
  };
  ASSIGN_OR_RETURN(*page.mutable_next_page_token(), tasks.List(filter, request.page_token(), add));
  // A pool that was removed can still have results.
  if (page.tasks().empty() && request.page_token().empty()) {
    RETURN_IF_ERROR(tasks.control().Find(request.pool()).status());
  }
  return page;
}

}  // namespace

absl::Status Submit(UnaryCall& call) {
  ASSIGN_OR_RETURN(auto message, call.Read<v1::SubmitRequest>());
  ASSIGN_OR_RETURN(Request request, FromWire(message));
  ASSIGN_OR_RETURN(const auto job, call.backend().tasks.Submit(std::move(request)));
  call.loop().Defer([job] { job->Start(); });
  const Until until = message.wait() ? Until::kEnded : Until::kAdmitted;
  return AnswerWhen<v1::SubmitResponse>(call, job, until, &TaskHandle::Abandon);
}

absl::Status GetTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::GetTaskRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  const Until until = wait == Duration() ? Until::kKnown : Until::kEnded;
  ASSIGN_OR_RETURN(const auto job, call.backend().tasks.Find(request.id(), until));
  // The wait begins only once there is a task to show when it runs out.
  const auto wait_for_end = [&call, job, wait] {
    if (wait == Duration() || IsFinal(job->state())) return Answer<v1::GetTaskResponse>(call, *job);
    call.LimitWait(wait);
    return AnswerWhen<v1::GetTaskResponse>(call, job, Until::kEnded, &TaskHandle::Unwatch);
  };
  const std::optional<TaskHandle::WatchId> watch = job->Watch(Until::kKnown, call.Waker());
  if (!watch) return wait_for_end();
  call.Suspend(wait_for_end, [job, watch] { job->Unwatch(*watch); });
  return absl::OkStatus();
}

absl::Status CancelTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::CancelTaskRequest>());
  ASSIGN_OR_RETURN(const auto job, call.backend().tasks.Cancel(request.id()));
  return AnswerWhen<v1::CancelTaskResponse>(call, job, Until::kEnded, &TaskHandle::Unwatch);
}

absl::Status ListTasks(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::ListTasksRequest>());
  if (!v1::TaskState_IsValid(request.state())) {
    return Invalid("state is ", request.state(), ", which is not a TaskState");
  }
  if (request.page_size() < 0) return Invalid("page_size is negative");
  return call.Offload(*call.backend().reader, [&call, request]() -> UnaryCall::Action {
    return [&call, page = ListPage(call.backend().tasks, request)] {
      if (page.ok()) call.Reply(*page);
      return page.status();
    };
  });
}

}  // namespace threadmill::service::methods
