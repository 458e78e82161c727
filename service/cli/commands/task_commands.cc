// `submit`, and the `task` commands that read.
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "service/api/wire.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"
#include "service/cli/render/event_printer.h"
#include "service/cli/restart_wait.h"
#include "service/cli/task_events.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

int ExitCodeFor(const v1::Task& task) {
  return !HasEnded(task) || HasSucceeded(task) ? kExitSuccess : kExitTaskFailed;
}

// As if the handler had run here: its output, its log, and success or failure.
Exit PrintResult(const v1::Task& task) {
  RETURN_IF_ERROR(Print(task.output()));
  PrintLog(task.log());
  if (HasSucceeded(task) && !task.evicted()) return kExitSuccess;
  Say(absl::StrCat("task ", task.id(), HasEnded(task) ? " " : " is still ", Outcome(task)));
  return kExitTaskFailed;
}

absl::StatusOr<std::string> ReadPayload(const Client& client, const Flag& flag) {
  if (flag) return *flag;
  if (isatty(STDIN_FILENO) != 0) {
    RETURN_IF_ERROR(client.Stats().status());  // Before anything is typed.
    Say("type the payload, then Ctrl-D");
  }
  return ReadAll(STDIN_FILENO, "standard input", kLargestPayload);
}

void MovePast(const v1::TaskEvent& event, v1::WatchTaskRequest& place) {
  if (event.has_task()) place.set_id(event.task().id());
  if (event.log_end() > 0) place.set_log_offset(event.log_end());
  if (!event.has_output()) return;
  place.set_attempt(event.output().attempt());
  place.set_output_offset(event.output().offset() + std::ssize(event.output().data()));
}

// Shows the events that `call` gives, and after a restart of the server those that follow them.
Exit Follow(const Client& client, const RestartWait& restart,
            const std::function<absl::StatusOr<v1::SubmitResult>(const EventHandler&)>& call) {
  EventPrinter printer;
  v1::WatchTaskRequest place;
  const EventHandler show = [&](const v1::TaskEvent& event) {
    MovePast(event, place);
    return client.wants_json() ? Print(JsonLine(event)) : printer.Show(event);
  };
  absl::StatusOr<v1::SubmitResult> result = call(show);
  while (result.ok() && result->has_refusal() && !place.id().empty() &&
         restart.Outlast(AsError(result->refusal()))) {
    result = CallWatch(client, v1::WatchTaskRequest(place), show);
  }
  const bool succeeded = result.ok() && HasSucceeded(result->task()) && !result->task().evicted();
  RETURN_IF_ERROR(printer.Close(succeeded));
  if (succeeded) return kExitSuccess;
  if (absl::IsDataLoss(result.status())) {
    Say(MessageOf(result.status()));
    return kExitTaskFailed;
  }
  RETURN_IF_ERROR(result.status());
  if (result->has_refusal()) return AsError(result->refusal());
  Say(absl::StrCat("task ", result->task().id(), " ", Outcome(result->task())));
  return kExitTaskFailed;
}

// A server names a task before the reply only if that task is stored.
Exit GoOnWaiting(const Client& client, const absl::Status& error) {
  if (TaskIdOf(error).empty() || !RestartWait(client, /*is_stored=*/true).Outlast(error))
    return error;
  GetFlags flags;
  flags.id = TaskIdOf(error);
  flags.wait = FormatDuration(kLongestDuration);
  flags.output = !client.wants_json();
  return RunTaskGet(client, flags);
}

}  // namespace

Exit RunSubmit(const Client& client, const SubmitFlags& flags) {
  ASSIGN_OR_RETURN(v1::SubmitRequest request, ReadTask(flags.task));
  ASSIGN_OR_RETURN(*request.mutable_request_id(), ReadText("--request-id", flags.request_id));
  request.set_wait(!flags.no_wait);
  request.set_cancel_on_leave(request.wait());
  // A plain call does not pay for asking the server.
  const bool may_go_on = flags.stream || !request.request_id().empty();
  ASSIGN_OR_RETURN(const RestartWait restart, may_go_on ? RestartWait::ForRequest(client, request)
                                                        : RestartWait(client, /*is_stored=*/false));
  if (flags.stream) {
    request.set_payload(flags.payload.value_or(""));
    if (!flags.payload && isatty(STDIN_FILENO) != 0) Say("type the payload, then Ctrl-D");
    return Follow(client, restart, [&](const EventHandler& handle) {
      grpc::ClientContext context;
      const int input = flags.payload ? -1 : STDIN_FILENO;
      return CallRun(client, context, request, input, "standard input", handle);
    });
  }
  ASSIGN_OR_RETURN(*request.mutable_payload(), ReadPayload(client, flags.payload));
  auto response = client.Call(&Stub::Submit, request, kForever);
  while (!response.ok() && restart.Outlast(response.status()))
    response = client.Call(&Stub::Submit, request, kForever);
  if (!response.ok()) return may_go_on ? response.status() : GoOnWaiting(client, response.status());

  const v1::Task& task = response->task();
  if (!client.wants_json() && !flags.no_wait) return PrintResult(task);
  RETURN_IF_ERROR(Print(client.wants_json() ? JsonLine(task) : task.id() + "\n"));
  const int code = ExitCodeFor(task);
  if (code != kExitSuccess) Say(absl::StrCat("task ", task.id(), " ", Outcome(task)));
  return code;
}

Exit RunTaskGet(const Client& client, const GetFlags& flags) {
  v1::GetTaskRequest request;
  ASSIGN_OR_RETURN(*request.mutable_id(), ReadText("the id", flags.id));
  request.set_with_request(flags.request || flags.payload);
  if (flags.wait)
    RETURN_IF_ERROR(ReadDuration("--wait", *flags.wait, *request.mutable_wait_timeout()));
  ASSIGN_OR_RETURN(const RestartWait restart, flags.wait
                                                  ? RestartWait::ForTask(client)
                                                  : RestartWait(client, /*is_stored=*/false));
  const Duration wait = flags.wait ? *ParseDuration(*flags.wait) : Duration();
  const Deadline end = After(wait);
  auto response = client.Call(&Stub::GetTask, request, kForever);
  while (!response.ok() && restart.Outlast(response.status())) {
    *request.mutable_wait_timeout() = ToWire(std::max<Duration>(end - Clock::now(), {}));
    response = client.Call(&Stub::GetTask, request, kForever);
  }
  RETURN_IF_ERROR(response.status());

  const v1::Task& task = response->task();
  if (flags.payload && !task.has_request()) {
    Say(absl::StrCat("task ", task.id(), " no longer has its request"));
    return kExitTaskFailed;
  }
  if (flags.payload) return Conclude(task.request().payload());
  if (flags.output && HasSucceeded(task) && task.output_size() > std::ssize(task.output())) {
    return RunTaskWatch(client, task.id());
  }
  if (flags.output) return PrintResult(task);
  return Conclude(client.wants_json() ? JsonLine(task) : Details(task),
                  flags.wait && !HasEnded(task) ? kExitTaskFailed : ExitCodeFor(task));
}

Exit RunTaskWatch(const Client& client, const std::string& id) {
  RETURN_IF_ERROR(ReadText("the id", id).status());
  ASSIGN_OR_RETURN(const RestartWait restart, RestartWait::ForTask(client));
  v1::WatchTaskRequest request;
  request.set_id(id);
  return Follow(client, restart,
                [&](const EventHandler& handle) { return CallWatch(client, request, handle); });
}

Exit RunTaskList(const Client& client, const ListFlags& flags) {
  constexpr std::int64_t kPageSize = 1000;
  v1::ListTasksRequest request;
  ASSIGN_OR_RETURN(*request.mutable_filter(), ReadFilter(flags.filter));
  request.set_newest_first(flags.newest_first);
  std::int64_t left = std::numeric_limits<std::int32_t>::max();
  if (flags.limit) {
    ASSIGN_OR_RETURN(left, ReadInteger("--limit", *flags.limit, 1, left));
  }

  Table table = TableOfTasks();
  do {
    request.set_page_size(static_cast<std::int32_t>(std::min(left, kPageSize)));
    ASSIGN_OR_RETURN(const auto page, client.Call(&Stub::ListTasks, request));
    for (const v1::Task& task : page.tasks()) table.Add(TaskRow(task));
    const std::string rows = table.Take();
    RETURN_IF_ERROR(Print(client.wants_json() ? JsonLines(page.tasks()) : rows));
    left -= page.tasks_size();
    request.set_page_token(page.next_page_token());
  } while (left > 0 && !request.page_token().empty());
  return kExitSuccess;
}

}  // namespace threadmill::service
