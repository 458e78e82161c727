// `stats`, `health`, `pool update`, `handler`, `worker` and `shutdown`.
#include "grpc/health/v1/health.grpc.pb.h"
#include "service/base/status.h"
#include "service/cli/client.h"
#include "service/cli/commands.h"
#include "service/cli/console.h"
#include "service/cli/describe.h"
#include "service/cli/requests.h"

namespace threadmill::service {

namespace {

// `default` always exists, also when every handler is in another pool.
absl::Status CheckDefaultIsMeant(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::Stats, {}));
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

}  // namespace

Exit RunStats(const ClientFlags& common, const std::string& pool) {
  v1::StatsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("--pool", pool));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::Stats, request));
  std::string text = PoolTable(response.pools());
  for (const v1::PoolStats& each : response.pools()) {
    const std::string limits = LimitsOf(each);
    if (each.failed_attempt_count() > 0) {
      absl::StrAppend(&text, OneLine(each.name()), ": ",
                      Count(each.failed_attempt_count(), "attempt"), " failed\n");
    }
    if (!limits.empty()) absl::StrAppend(&text, OneLine(each.name()), ": ", limits, "\n");
    for (const std::string& line : DescribeAdmissions(each)) {
      absl::StrAppend(&text, OneLine(each.name()), ": ", line, "\n");
    }
  }
  RETURN_IF_ERROR(Print(common.json ? JsonLine(response) : text));
  return kExitSuccess;
}

Exit RunHealth(const ClientFlags& common, bool liveness) {
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  namespace health = grpc::health::v1;
  health::HealthCheckRequest request;
  request.set_service(liveness ? "liveness" : "");
  ASSIGN_OR_RETURN(const auto response, client.Call(&health::Health::Stub::Check, request));
  const bool serving = response.status() == health::HealthCheckResponse::SERVING;
  RETURN_IF_ERROR(Print(serving ? "SERVING\n" : "NOT_SERVING\n"));
  return serving ? kExitSuccess : kExitRefused;
}

Exit RunPoolUpdate(const ClientFlags& common, const UpdateFlags& flags) {
  ASSIGN_OR_RETURN(const v1::UpdatePoolRequest request, ReadUpdate(flags));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  if (!flags.pool) RETURN_IF_ERROR(CheckDefaultIsMeant(client));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::UpdatePool, request));
  RETURN_IF_ERROR(Print(common.json ? JsonLine(response.pool()) : Settings(response.pool())));
  return kExitSuccess;
}

Exit RunHandlerList(const ClientFlags& common) {
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListHandlers, {}));
  std::string lines;
  Table table("<<<<");
  table.Add({"HANDLER", "POOL", "KIND", "PARAMS"});
  for (const v1::Handler& handler : response.handlers()) {
    std::string params;
    for (const v1::Param& param : handler.params()) {
      absl::StrAppend(&params, params.empty() ? "" : " ", param.name(), param.required() ? "" : "=",
                      param.default_value());
    }
    table.Add({handler.name(), handler.pool(), handler.kind(), params});
    lines += JsonLine(handler);
  }
  RETURN_IF_ERROR(Print(common.json ? lines : table.Take()));
  return kExitSuccess;
}

Exit RunWorkerList(const ClientFlags& common, const std::string& pool) {
  v1::StatsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("--pool", pool));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::Stats, request));
  google::protobuf::RepeatedPtrField<v1::Worker> workers;
  for (const v1::PoolStats& each : response.pools()) workers.MergeFrom(each.workers());
  RETURN_IF_ERROR(Print(DescribeWorkers(workers, common.json)));
  return kExitSuccess;
}

Exit RunWorkerRestart(const ClientFlags& common, const std::string& handler) {
  v1::RestartWorkersRequest request;
  ASSIGN_OR_RETURN(*request.mutable_handler(), ReadText("the handler", handler));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RestartWorkers, request, kForever));
  RETURN_IF_ERROR(Print(DescribeWorkers(response.workers(), common.json)));
  return kExitSuccess;
}

Exit RunShutdown(const ClientFlags& common, const ShutdownFlags& flags) {
  v1::ShutdownRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("--pool", flags.pool));
  request.set_mode(flags.now ? v1::SHUTDOWN_MODE_NOW : v1::SHUTDOWN_MODE_DRAIN);
  request.set_exit_process(flags.exit);
  if (flags.wait)
    RETURN_IF_ERROR(ReadDuration("--wait", *flags.wait, *request.mutable_wait_timeout()));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::Shutdown, request, kForever));

  RETURN_IF_ERROR(Print(common.json ? JsonLine(response) : PoolTable(response.pools())));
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
