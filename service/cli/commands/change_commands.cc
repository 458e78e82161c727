// `task cancel`, `task wake` and `task rerun`.
#include <algorithm>
#include <thread>

#include <google/protobuf/util/time_util.h>

#include "service/base/backoff.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// `done` is what the method does to a task, such as "cancelled".
template <typename Message>
absl::StatusOr<Message> ReadChange(const FilterFlags& flags, const char* done) {
  Message request;
  request.set_validate_only(flags.dry_run);
  ASSIGN_OR_RETURN(*request.mutable_filter(), ReadFilter(flags));
  if (request.filter().ByteSizeLong() > 0) return request;
  return Invalid("name a task to be ", done, ", or a filter such as --handler");
}

std::string DescribeChange(const Client& client, const FilterFlags& flags, const auto& response,
                           const char* done) {
  if (client.wants_json()) return JsonLine(response);
  return absl::StrCat(Count(response.task_count(), "task"), flags.dry_run ? " would be " : " ",
                      done, "\n");
}

template <typename Message, typename Response>
Exit ChangeByFilter(const Client& client, const FilterFlags& flags,
                    grpc::Status (Stub::*method)(grpc::ClientContext*, const Message&, Response*),
                    const char* done) {
  ASSIGN_OR_RETURN(const Message request, ReadChange<Message>(flags, done));
  ASSIGN_OR_RETURN(const auto response, client.Call(method, request, kForever));
  return Conclude(DescribeChange(client, flags, response, done));
}

}  // namespace

// While a pool is full it asks again, for the tasks that there were when it began.
Exit RunTaskRerun(const Client& client, const FilterFlags& flags) {
  ASSIGN_OR_RETURN(auto request, ReadChange<v1::RerunTasksRequest>(flags, "rerun"));
  v1::RerunTasksResponse total;
  for (int round = 0, idle_rounds = 0;; ++round) {
    ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RerunTasks, request, kForever));
    const std::int64_t count = total.task_count() + response.task_count();
    if (total.task_count() == 0) total = response;
    total.set_task_count(count);
    total.set_refused_task_count(response.refused_task_count());
    *total.mutable_refusal() = response.refusal();
    if (response.refusal().code() != static_cast<int>(absl::StatusCode::kResourceExhausted)) break;
    if (round == 0)
      Say(absl::StrCat(Count(response.refused_task_count(), "task"),
                       " must wait for room; it is safe to interrupt this and run it again"));
    const v1::TaskFilter& filter = request.filter();
    if (count > 0 &&
        (!filter.has_created_before() || filter.created_before() > total.first_create_time())) {
      *request.mutable_filter()->mutable_created_before() = total.first_create_time();
    }
    idle_rounds = response.task_count() > 0 ? 1 : std::min(idle_rounds + 1, 64);
    std::this_thread::sleep_for(
        Backoff(std::chrono::milliseconds(20), std::chrono::seconds(2), idle_rounds));
  }
  if (total.refused_task_count() == 0) total.clear_refusal();
  RETURN_IF_ERROR(Print(DescribeChange(client, flags, total, "rerun")));
  if (total.refused_task_count() == 0) return kExitSuccess;
  Say(absl::StrCat(Count(total.refused_task_count(), "task"),
                   " cannot be rerun: ", AsError(total.refusal()).message()));
  return kExitRefused;
}

Exit RunTaskWake(const Client& client, const FilterFlags& flags) {
  return ChangeByFilter(client, flags, &Stub::WakeTasks, "woken");
}

Exit RunTaskCancel(const Client& client, const FilterFlags& flags) {
  const std::vector<std::string>& ids = flags.ids;
  ASSIGN_OR_RETURN(v1::TaskFilter filter, ReadFilter(flags));
  filter.clear_ids();
  if (ids.empty() || filter.ByteSizeLong() > 0 || flags.dry_run) {
    return ChangeByFilter(client, flags, &Stub::CancelTasks, "cancelled");
  }
  int code = kExitSuccess;
  for (const std::string& id : ids) {
    v1::CancelTaskRequest request;
    request.set_id(id);
    const absl::StatusOr<v1::CancelTaskResponse> response =
        client.Call(&Stub::CancelTask, request, kForever);
    if (response.ok()) {
      const v1::Task& task = response->task();
      RETURN_IF_ERROR(
          Print(client.wants_json() ? JsonLine(task) : id + " " + Word(task.state()) + "\n"));
    } else if (ReasonOf(response.status()) == Reason::kUnknownTask) {
      Say(MessageOf(response.status()));  // One that is gone is no reason to spare the rest.
      code = kExitRefused;
    } else {
      return response.status();
    }
  }
  return code;
}

}  // namespace threadmill::service
