// `stats`, `health`, `pool update`, `handler`, `worker`, `schedule` and `shutdown`.
#include <algorithm>

#include "grpc/health/v1/health.grpc.pb.h"
#include "service/base/status.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"

namespace threadmill::service {

namespace {

// `default` always exists, also when every handler is in another pool.
absl::Status CheckDefaultIsMeant(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Stats());
  std::vector<std::string> others;
  for (const v1::PoolStats& pool : response.pools()) {
    if (pool.handlers().empty()) continue;
    if (pool.name() == kDefaultName) return absl::OkStatus();
    others.push_back(pool.name());
  }
  if (others.empty()) return absl::OkStatus();
  return Invalid("which pool is meant? default has no handlers; name it or ",
                 JoinWords(others, "or"), ", as in: threadmill pool update ", others.front());
}

// Prints a table of `items`, or a line of JSON for each.
Exit ConcludeList(const Client& client, const auto& items, auto make_table) {
  return Conclude(client.wants_json() ? JsonLines(items) : make_table(items));
}

}  // namespace

Exit RunStats(const Client& client, const std::string& pool) {
  ASSIGN_OR_RETURN(const auto response, client.Stats(pool));
  if (client.wants_json()) return Conclude(JsonLine(response));
  if (!response.client().empty())
    return Conclude("client " + OneLine(response.client()) + " is not shown the pools' figures\n");
  std::string text = PoolTable(response.pools());
  for (const v1::PoolStats& each : response.pools()) {
    const auto note = [&](const std::string& line) {
      if (!line.empty()) absl::StrAppend(&text, OneLine(each.name()), ": ", line, "\n");
    };
    if (each.failed_attempt_count() > 0)
      note(Count(each.failed_attempt_count(), "attempt") + " failed");
    note(LimitsOf(each));
    std::ranges::for_each(DescribeAdmissions(each), note);
  }
  return Conclude(text);
}

Exit RunHealth(const Client& client, bool liveness) {
  namespace health = grpc::health::v1;
  health::HealthCheckRequest request;
  request.set_service(liveness ? "liveness" : "");
  ASSIGN_OR_RETURN(const auto response, client.Call(&health::Health::Stub::Check, request));
  const bool serving = response.status() == health::HealthCheckResponse::SERVING;
  return serving ? Conclude("SERVING\n") : Conclude("NOT_SERVING\n", kExitRefused);
}

Exit RunPoolUpdate(const Client& client, const UpdateFlags& flags) {
  ASSIGN_OR_RETURN(const v1::UpdatePoolRequest request, ReadUpdate(flags));
  if (!flags.pool) RETURN_IF_ERROR(CheckDefaultIsMeant(client));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::UpdatePool, request));
  return Conclude(client.wants_json() ? JsonLine(response.pool()) : Settings(response.pool()));
}

Exit RunHandlerList(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListHandlers, {}));
  return ConcludeList(client, response.handlers(), HandlerTable);
}

Exit RunWorkerList(const Client& client, const std::string& pool) {
  ASSIGN_OR_RETURN(const auto response, client.Stats(pool));
  google::protobuf::RepeatedPtrField<v1::Worker> workers;
  for (const v1::PoolStats& each : response.pools()) workers.MergeFrom(each.workers());
  return ConcludeList(client, workers, WorkerTable);
}

Exit RunWorkerRestart(const Client& client, const std::string& handler) {
  v1::RestartWorkersRequest request;
  ASSIGN_OR_RETURN(*request.mutable_handler(), ReadText("the handler", handler));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RestartWorkers, request, kForever));
  return ConcludeList(client, response.workers(), WorkerTable);
}

Exit RunReplicaList(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListReplicas, {}));
  if (response.has_refusal()) return AsError(response.refusal());
  return ConcludeList(client, response.replicas(), ReplicaTable);
}

Exit RunScheduleList(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListSchedules, {}));
  return ConcludeList(client, response.schedules(), ScheduleTable);
}

Exit RunScheduleNow(const Client& client, const std::string& name) {
  v1::RunScheduleRequest request;
  ASSIGN_OR_RETURN(*request.mutable_name(), ReadText("the schedule", name));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RunSchedule, request, kForever));
  return Conclude(client.wants_json() ? JsonLine(response.task()) : response.task().id() + "\n");
}

Exit RunShutdown(const Client& client, const ShutdownFlags& flags) {
  v1::ShutdownRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("--pool", flags.pool));
  request.set_mode(flags.now ? v1::SHUTDOWN_MODE_NOW : v1::SHUTDOWN_MODE_DRAIN);
  request.set_exit_process(flags.exit);
  if (flags.wait)
    RETURN_IF_ERROR(ReadDuration("--wait", *flags.wait, *request.mutable_wait_timeout()));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::Shutdown, request, kForever));

  RETURN_IF_ERROR(Print(client.wants_json() ? JsonLine(response) : PoolTable(response.pools())));
  if (response.returned_task_count() > 0) {
    Say(absl::StrCat(Count(response.returned_task_count(), "task"), " handed back, never started",
                     flags.exit ? "" : "; see threadmill task list --state returned"));
  }
  for (const v1::PoolStats& pool : response.pools()) {
    if (flags.wait && pool.run_state() != v1::RUN_STATE_TERMINATED) {
      Say(absl::StrCat("pool ", pool.name(), " has not terminated after ", *flags.wait));
      return kExitTaskFailed;
    }
  }
  return kExitSuccess;
}

}  // namespace threadmill::service
