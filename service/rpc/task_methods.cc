// The methods that are about tasks.
#include <algorithm>
#include <memory>
#include <utility>

#include "service/base/status.h"
#include "service/rpc/convert.h"
#include "service/rpc/methods.h"

namespace threadmill::service::methods {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kLargestPageSize = 1000;

template <typename Response>
absl::Status Answer(UnaryCall& call, const Job& job) {
  RETURN_IF_ERROR(job.refusal());
  Response response;
  ToWire(job, Output::kWith, *response.mutable_task());
  // The reply takes the place in the budget that the task has given up.
  call.Reply(response, response.task().has_end_time()
                           ? call.backend().tasks.budget().Hold(job.size())
                           : Budget::Charge());
  return absl::OkStatus();
}

template <typename Response>
absl::Status AnswerWhen(UnaryCall& call, const std::shared_ptr<Job>& job, Job::Until until,
                        void (Job::*leave)(Job::WatchId)) {
  const std::optional<Job::WatchId> watch = job->Watch(until, call.Waker());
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
  RETURN_IF_ERROR(tasks.table().Scan(request.page_token(), [&](const Job& job) {
    const auto wanted = [&](auto state) {
      return request.state() == 0 || request.state() == static_cast<int>(state);
    };
    if (!wanted(job.state()) || (!request.pool().empty() && job.pool_name() != request.pool()))
      return true;
    v1::Task task;
    ToWire(job, Output::kWithout, task);
    if (!wanted(task.state())) return true;  // It has moved on meanwhile.
    bytes += task.ByteSizeLong();
    if (page.tasks_size() == page_size || (bytes > kBatchSize && !page.tasks().empty())) {
      page.set_next_page_token(page.tasks().rbegin()->id());
      return false;
    }
    *page.add_tasks() = std::move(task);
    return true;
  }));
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
  const Job::Until until = message.wait() ? Job::Until::kEnded : Job::Until::kAdmitted;
  return AnswerWhen<v1::SubmitResponse>(call, job, until, &Job::Abandon);
}

absl::Status GetTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::GetTaskRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  ASSIGN_OR_RETURN(const auto job, call.backend().tasks.table().Find(request.id()));
  if (wait == Duration() || IsFinal(job->state())) return Answer<v1::GetTaskResponse>(call, *job);
  call.LimitWait(wait);
  return AnswerWhen<v1::GetTaskResponse>(call, job, Job::Until::kEnded, &Job::Unwatch);
}

absl::Status CancelTask(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::CancelTaskRequest>());
  ASSIGN_OR_RETURN(const auto job, call.backend().tasks.table().Find(request.id()));
  job->Stop(Job::Cause::kCancelled);
  return AnswerWhen<v1::CancelTaskResponse>(call, job, Job::Until::kEnded, &Job::Unwatch);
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
