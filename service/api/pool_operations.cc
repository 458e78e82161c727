// The operations that are about pools, and the rest of the configuration.
#include <algorithm>
#include <array>
#include <memory>

#include "service/api/operations.h"
#include "service/api/wire.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/handlers/process/process_tree.h"

namespace threadmill::service::operations {
namespace {

// Each fills in `resident_size` from /proc, which blocks while a worker's memory map is locked.
void MeasureWorkers(google::protobuf::RepeatedPtrField<v1::Worker>& workers) {
  for (v1::Worker& worker : workers) {
    if (worker.name().empty())
      worker.set_resident_size(MemoryUse::Of(static_cast<pid_t>(worker.pid())).resident);
  }
}
void MeasureWorkers(v1::RestartWorkersResponse& response) {
  MeasureWorkers(*response.mutable_workers());
}
void MeasureWorkers(auto& response) {
  for (v1::PoolStats& pool : *response.mutable_pools()) MeasureWorkers(*pool.mutable_workers());
}

template <typename Response>
absl::Status MeasureAndReply(UnaryCall& call, Response response) {
  return call.Offload(*call.api().stats, [response = std::move(response)](Api& /*api*/) mutable {
    MeasureWorkers(response);
    return UnaryCall::ReplyWith<Response>(std::move(response));
  });
}

// For a response with `pools`. One with no workers is sent at once.
absl::Status ReplyWithPools(UnaryCall& call, const Pools& pools, auto response) {
  for (const std::shared_ptr<Pool>& pool : pools)
    ToWire(*pool, call.api().budget, *response.add_pools());
  const bool has_workers = std::ranges::any_of(response.pools(), &v1::PoolStats::workers_size);
  return has_workers ? MeasureAndReply(call, std::move(response)) : call.Reply(response);
}

v1::ShutdownResponse ListReturned(const Tasks& cut_short) {
  v1::ShutdownResponse response;
  std::size_t bytes = 0;
  for (const TaskRef& task : cut_short) {
    if (task->state() != TaskState::kReturned) continue;
    response.set_returned_task_count(response.returned_task_count() + 1);
    if (bytes > kBatchSize) continue;
    ToWireWithoutOutput(*task, *response.add_returned_tasks());
    bytes += response.returned_tasks().rbegin()->ByteSizeLong();
    if (bytes > kBatchSize) response.mutable_returned_tasks()->RemoveLast();
  }
  return response;
}

absl::Status AnswerOnceTerminated(UnaryCall& call, const Pools& pools, Duration wait,
                                  const v1::ShutdownResponse& returned) {
  call.WakeOn({Event::kPoolChanged});
  const auto answer = [pools, returned](UnaryCall& woken) {
    if (!woken.expired() && !AllTerminated(pools)) return absl::OkStatus();
    return ReplyWithPools(woken, pools, returned);
  };
  call.Suspend(answer);
  call.LimitWait(wait);
  return answer(call);
}

absl::StatusOr<v1::UpdatePoolResponse> Update(const Api& api, const std::string& name,
                                              const PoolChanges& changes, bool all_replicas) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Pool> pool, api.pools.Update(name, changes, all_replicas));
  v1::UpdatePoolResponse response;
  ToWire(*pool, api.budget, *response.mutable_pool());
  MeasureWorkers(*response.mutable_pool()->mutable_workers());
  return response;
}

// What a named client needs to repeat a call safely and to size its window, and no figures.
absl::Status ReplyToClient(UnaryCall& call, const std::string& wanted, v1::StatsResponse response) {
  const Scope& scope = call.scope();
  response.set_client(scope.client());
  const std::shared_ptr<const ConfigSnapshot> snapshot = call.api().pools.snapshot();
  for (const auto& [name, pool] : snapshot->pools) {
    v1::PoolStats stats;
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [handler, route] : *routes) {
      if (scope.MayUse(handler)) stats.add_handlers(handler);
    }
    if (stats.handlers().empty() || (!wanted.empty() && wanted != name)) continue;
    const std::shared_ptr<const PoolConfig> config = pool->config();
    stats.set_name(name);
    stats.set_run_state(ToWire(pool->run_state()));
    stats.set_journal_id(pool->journal_id());
    stats.mutable_settings()->set_durable(config->durable);
    stats.mutable_settings()->set_queue_capacity(
        config->shares.Part(scope.client(), config->queue_capacity));
    *response.add_pools() = std::move(stats);
  }
  if (!wanted.empty() && response.pools().empty()) return Refusal(Reason::kUnknownPool, "");
  return call.Reply(std::move(response));
}

absl::StatusOr<v1::ListReplicasResponse> ReadReplicas(const Api& api) {
  v1::ListReplicasResponse response;
  ASSIGN_OR_RETURN(const Pools pools, api.pools.Find(""));
  v1::Replica& self = *response.add_replicas();
  self = api.self.Describe(pools, api.pools.snapshot()->config.retention);
  MeasureWorkers(self);
  Backend* const shared = api.pools.context().durable;
  if (shared == nullptr) return response;
  const absl::StatusOr<std::vector<ReplicaReport>> reports = shared->ReadReports();
  if (!reports.ok()) {
    ToWire(reports.status(), *response.mutable_refusal());
    return response;
  }
  for (const auto& [bytes, age] : *reports) {
    v1::Replica other;
    if (!other.ParseFromString(bytes)) continue;
    *other.mutable_report_age() = ToWire(age);
    *response.add_replicas() = std::move(other);
  }
  return response;
}

}  // namespace

absl::Status Stats(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::StatsRequest>());
  v1::StatsResponse response;
  response.set_instance(call.api().instance);
  response.set_role(call.MayCall(Access::kAdmin)    ? v1::ROLE_ADMIN
                    : call.MayCall(Access::kClient) ? v1::ROLE_CLIENT
                                                    : v1::ROLE_VIEWER);
  response.set_version(kVersion);
  response.set_shows_logs(call.scope().shows_logs());
  if (call.scope().is_client()) return ReplyToClient(call, request.pool(), std::move(response));
  ASSIGN_OR_RETURN(const Pools pools, call.api().pools.Find(request.pool()));
  response.set_spool_used_size(call.api().spool.used());
  response.set_spool_size(call.api().spool.limit());
  return ReplyWithPools(call, pools, std::move(response));
}

absl::Status ListReplicas(UnaryCall& call) {
  RETURN_IF_ERROR(call.Read<v1::ListReplicasRequest>().status());
  return call.Offload(*call.api().replicas,
                      [](Api& api) { return UnaryCall::ReplyWith(ReadReplicas(api)); });
}

absl::Status ListHandlers(UnaryCall& call) {
  // In the order of `HandlerConfig::kind`.
  static constexpr std::array kKinds = {"builtin", "command", "worker", "http", "worker", "steps"};
  RETURN_IF_ERROR(call.Read<v1::ListHandlersRequest>().status());
  const std::shared_ptr<const ConfigSnapshot> snapshot = call.api().pools.snapshot();
  v1::ListHandlersResponse response;
  for (const auto& [name, config] : snapshot->config.handlers) {
    if (!call.scope().MayUse(name)) continue;
    v1::Handler& handler = *response.add_handlers();
    handler.set_name(name);
    handler.set_pool(config.pool);
    handler.set_kind(kKinds.at(config.kind.index()));
    handler.set_content_type(config.content_type);
    if (const std::optional<FunctionConfig>& function = config.function) {
      handler.set_app(function->app);
      handler.set_description(function->description);
      handler.set_input_schema(function->input_schema);
      handler.set_output_schema(function->output_schema);
    }
    for (const auto& [param_name, declared] : config.params) {
      v1::Param& param = *handler.add_params();
      param.set_name(param_name);
      param.set_pattern(AsUtf8(declared.pattern));
      param.set_required(!declared.default_value);
      param.set_default_value(AsUtf8(declared.default_value.value_or("")));
    }
  }
  return call.Reply(response);
}

absl::Status ListSchedules(UnaryCall& call) {
  RETURN_IF_ERROR(call.Read<v1::ListSchedulesRequest>().status());
  const std::shared_ptr<const ConfigSnapshot> snapshot = call.api().pools.snapshot();
  v1::ListSchedulesResponse response;
  for (const auto& [name, schedule] : snapshot->schedules) {
    v1::Schedule& message = *response.add_schedules();
    message.set_name(name);
    message.set_handler(schedule.config.request.handler);
    message.set_when(schedule.config.times.text);
    ToWire(schedule.config.times.Next(call.api().clock.WallTime()), *message.mutable_next_time());
    if (const std::optional<MadeTask> last = schedule.state->LastTask()) {
      message.set_last_task_id(last->id);
      ToWire(last->create_time, *message.mutable_last_time());
    }
  }
  return call.Reply(response);
}

absl::Status UpdatePool(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::UpdatePoolRequest>());
  ASSIGN_OR_RETURN(const PoolChanges changes, FromWire(request));
  return call.Offload(
      *call.api().changes,
      [request, changes](Api& api) {
        return UnaryCall::ReplyWith(Update(api, request.pool(), changes, request.all_replicas()));
      },
      UnaryCall::IfClientLeft::kRun);
}

// The rollout goes on if the caller leaves.
absl::Status RestartWorkers(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::RestartWorkersRequest>());
  const std::shared_ptr<const ConfigSnapshot> snapshot = call.api().pools.snapshot();
  std::string name = request.handler();
  if (name.empty()) {
    const bool means_app = snapshot->apps.size() == 1 && !snapshot->handlers.contains(kDefaultName);
    name = means_app ? snapshot->apps.begin()->first : kDefaultName;
  }
  const auto handler = snapshot->config.handlers.find(name);
  if (snapshot->config.remote_apps.contains(name) ||
      (handler != snapshot->config.handlers.end() && handler->second.is_remote()))
    return Invalid(name, " has remote workers; restart them where they run");
  ASSIGN_OR_RETURN(const auto* destination, snapshot->apps.contains(name)
                                                ? &snapshot->apps.at(name)
                                                : snapshot->FindHandler(name));
  const VersionRef version = destination->route->handler->worker_version();
  if (!version) {
    return Invalid("handler ", name, " is not a worker, so it keeps no process running to restart");
  }
  call.WakeOn({Event::kWorkersChanged});
  const std::shared_ptr<WorkerPool> workers = destination->pool->workers();
  ASSIGN_OR_RETURN(const RolloutRef rollout, workers->Restart(version));
  call.Suspend([workers, rollout](UnaryCall& woken) {
    const std::optional<absl::Status> result = workers->ResultOf(*rollout);
    if (!result) return absl::OkStatus();
    RETURN_IF_ERROR(*result);
    v1::RestartWorkersResponse response;
    for (const WorkerFigures& worker : workers->List()) {
      if (worker.is_ready) ToWire(worker, *response.add_workers());
    }
    return MeasureAndReply(woken, std::move(response));
  });
  return absl::OkStatus();
}

absl::Status Shutdown(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<v1::ShutdownRequest>());
  ASSIGN_OR_RETURN(const Duration wait, FromWire(request.wait_timeout(), "wait_timeout"));
  if (!v1::ShutdownMode_IsValid(request.mode())) {
    return Invalid("mode is ", request.mode(), ", which is not a ShutdownMode");
  }
  return call.Offload(
      *call.api().changes,
      [request, wait](Api& api) -> UnaryCall::Action {
        const auto stopping =
            api.pools.Shutdown(request.pool(), request.mode() == v1::SHUTDOWN_MODE_NOW);
        if (!stopping.ok()) return UnaryCall::ReplyWith<v1::ShutdownResponse>(stopping.status());
        if (request.exit_process()) api.pools.RequestExit();
        return [wait, pools = stopping->pools,
                returned = ListReturned(stopping->cut_short)](UnaryCall& stopped) {
          return AnswerOnceTerminated(stopped, pools, wait, returned);
        };
      },
      UnaryCall::IfClientLeft::kRun);
}

}  // namespace threadmill::service::operations
