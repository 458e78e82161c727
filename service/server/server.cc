#include "service/server/server.h"

#include <filesystem>
#include <thread>

#include "service/backends/local/journal/left_tasks.h"
#include "service/backends/postgres/shared_declarations.h"
#include "service/base/log.h"
#include "service/base/text.h"
#include "service/config/load.h"
#include "service/handlers/process/scratch_folder.h"

namespace threadmill::service {
namespace {

// A changed command or address has another default folder, and so does not find its earlier tasks.
void WarnOfLeftTasks(const std::string& data_dir) {
  if (std::filesystem::path(data_dir).parent_path() != DefaultDataRoot()) return;
  for (const journal::LeftTasks& left : journal::FindLeftTasks(data_dir)) {
    Log(Level::kWarning, "a server with another command or address left unfinished tasks",
        {{"unfinished_tasks", left.count},
         {"remedy", "to run them, start a server with --data-dir " + left.data_dir +
                        "; to drop them, delete that folder"}});
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Config& loaded, AppLoader& apps) {
  LogWarnings(loaded);
  ScratchFolder::RemoveAbandoned();
  ScratchFolder::RemoveAbandoned(loaded.spool_dir);
  auto server = std::make_unique<Server>();
  ASSIGN_OR_RETURN(server->clock_, ServiceClock::Create("timers"));
  server->declarations_ = std::make_unique<DeclarationCatalog>(
      OpenDeclarationFile(loaded.data_dir, *server->clock_),
      loaded.postgres ? postgres::OpenDeclarationStore(*loaded.postgres) : nullptr,
      *server->clock_);
  const Config config = apps.UseCatalog(*server->declarations_, loaded);
  if (config.postgres) {
    ASSIGN_OR_RETURN(server->lease_clock_, ServiceClock::Create("pg-timers"));
  }
  ASSIGN_OR_RETURN(server->core_,
                   ServiceCore::Create(config, *server->clock_, server->lease_clock_.get()));
  WarnOfLeftTasks(config.data_dir);
  RETURN_IF_ERROR(server->Listen(config, apps));
  return server;
}

absl::Status Server::Listen(const Config& config, AppLoader& apps) {
  Api& api = core_->api();
  api.declarations = declarations_.get();
  RETURN_IF_ERROR(declarations_->Start([&api] { api.events.Publish(Event::kWorkersChanged); }));
  metrics_ = std::make_unique<ServiceMetrics>(api.pools);
  ASSIGN_OR_RETURN(grpc_server_,
                   Named("listen:", GrpcServer::Start(config, api, metrics_->calls())));
  if (!config.apps.empty()) RETURN_IF_ERROR(grpc_server_->ListenForApps(apps.address()));
  const HttpServer::Options probes = {.listen = config.metrics_listen,
                                      .router = std::bind_front(RouteProbes, std::cref(*metrics_)),
                                      .is_for_probes = true};
  ASSIGN_OR_RETURN(metrics_server_, Named("metrics_listen:", HttpServer::Start(probes, api)));
  if (!config.http_listen.empty()) {
    const HttpServer::Options options = {config.http_listen, RouteApi, &metrics_->http()};
    ASSIGN_OR_RETURN(http_server_, Named("http_listen:", HttpServer::Start(options, api)));
  }
  core_->StartStoredTasks();
  ASSIGN_OR_RETURN(reloader_, Reloader::Start({api.pools, *metrics_, apps, *grpc_server_}));
  Log(Level::kInfo, "listening",
      {{"address", grpc_server_->address()},
       {"http_address", http_server_ ? http_server_->address() : ""},
       {"metrics_address", metrics_server_->address()},
       {"data_dir", config.data_dir.empty() ? "none" : config.data_dir},
       {"handlers", JoinKeys(config.handlers)},
       {"instance", api.instance},
       {"version", kVersion}});
  return absl::OkStatus();
}

Server::~Server() {
  if (declarations_) {
    declarations_->Stop();
    declarations_->Join();
  }
  if (!grpc_server_) return;
  core_->api().closing = true;
  events().Publish(Event::kClosing);
  const Deadline deadline = After(std::chrono::seconds(5));
  while (core_->api().calls_in_flight > 0 && Clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Deadline Server::Drain() {
  PoolRegistry& pools = core_->api().pools;
  const Duration timeout = pools.snapshot()->config.drain_timeout;
  const Deadline deadline = After(timeout);
  draining_ = true;
  reloader_->GiveUp();
  pools.RecordCutShort();
  core_->BeginExit(deadline);
  pools.Shutdown("", /*now=*/false).IgnoreError();
  pools.RequestExit();
  Log(Level::kInfo, "draining", {{"drain_timeout", FormatDuration(timeout)}});
  return deadline;
}

void Server::StopNow(const char* why) {
  Log(Level::kWarning, "stopping now", {{"cause", why}});
  core_->api().pools.Shutdown("", /*now=*/true).IgnoreError();
}

std::int64_t Server::ReportExit() const {
  const PoolRegistry& pools = core_->api().pools;
  const std::int64_t left = core_->FinishExit();
  std::int64_t count = 0;
  for (const TaskRef& task : pools.CutShort()) {
    const bool is_kept = task->is_durable() && task->state() <= TaskState::kSucceeded;
    if (is_kept || !task->refusal().ok()) continue;
    ++count;
    Log(Level::kError, "task cut short",
        {{"task", task->id()},
         {"handler", task->request().handler},
         {"request_id", task->request().request_id},
         {"attempts", task->snapshot().attempt_count}});
  }
  // A durable pool has logged its own.
  for (const std::shared_ptr<Pool>& pool : pools.All())
    count += draining_ ? pool->put_back_count() : 0;
  const std::int64_t lost = core_->lost_follow_up_count();
  Log(Level::kInfo, "exiting",
      {{"tasks_cut_short", count}, {"follow_ups_lost", lost}, {"tasks_left_stored", left}});
  return count + lost;
}

}  // namespace threadmill::service
