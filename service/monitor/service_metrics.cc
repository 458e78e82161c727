#include "service/monitor/service_metrics.h"

#include "service/base/log.h"
#include "service/base/text.h"
#include "threadmill/pool_collector.h"

namespace threadmill::service {
namespace {

Families CollectPools(const Pools& pools) {
  std::vector<NamedPoolStats> snapshots;
  for (const std::shared_ptr<Pool>& pool : pools)
    snapshots.push_back({pool->name(), pool->Stats()});
  return PoolMetrics(snapshots);
}

void AddPoolExtras(const Pools& pools, Families& families) {
  auto running = Family::Gauge(families, "threadmill_pool_running_tasks", "Attempts in progress.");
  auto durable = Family::Gauge(families, "threadmill_pool_durable",
                               "1 if the pool's tasks outlive this process.");
  for (const std::shared_ptr<Pool>& pool : pools) {
    running.Add(pool->Stats().running_task_count, {{"pool", pool->name()}});
    durable.Add(pool->Settings().durable, {{"pool", pool->name()}});
  }
}

void AddHandlers(const ConfigSnapshot& snapshot, Families& families) {
  auto ended =
      Family::Counter(families, "threadmill_tasks_total", "Tasks that ended, by final state.");
  auto queued = Family::Distribution(families, "threadmill_task_queue_seconds",
                                     "Time from when an attempt fell due to when it started.");
  auto ran = Family::Distribution(families, "threadmill_task_run_seconds",
                                  "Time for which an attempt held its thread.");
  auto starts =
      Family::Counter(families, "threadmill_worker_starts_total", "Worker processes started.");
  auto deaths =
      Family::Counter(families, "threadmill_worker_deaths_total",
                      "Worker processes that died, failed to start or broke the protocol.");
  auto batches = Family::Distribution(families, "threadmill_worker_batch_size",
                                      "Tasks in each batch sent to a worker.");
  for (const auto& [name, destination] : snapshot.handlers) {
    const std::shared_ptr<const Route>& route = destination.route;
    const Labels labels = {{"pool", route->config.pool}, {"handler", name}};
    for (const auto& [state, state_name] : kOutcomes) {
      ended.Add(route->counters->ended(state), {labels[0], labels[1], {"state", state_name}});
    }
    queued.Add(route->counters->queue_time(), labels);
    ran.Add(route->counters->run_time(), labels);
    if (!route->config.is_worker()) continue;
    starts.Add(route->counters->workers()->starts, labels);
    deaths.Add(route->counters->workers()->deaths, labels);
    batches.Add(route->counters->workers()->batch_sizes, labels);
  }
}

}  // namespace

Families ServiceMetrics::Collect() const {
  const Pools pools = *pools_.Find("");
  Families families = CollectPools(pools);
  AddPoolExtras(pools, families);
  AddHandlers(*pools_.snapshot(), families);
  const Budget::Amount pending = pools_.context().budget.used();
  Family::Gauge(families, "threadmill_pending_tasks", "Unfinished tasks and unsent replies.")
      .Add(pending.count);
  Family::Gauge(families, "threadmill_pending_bytes",
                "Bytes of unfinished tasks and unsent replies.")
      .Add(pending.bytes);
  const Spool& spool = pools_.context().spool;
  Family::Gauge(families, "threadmill_spool_bytes", "Bytes of payloads and outputs on disk.")
      .Add(spool.used());
  Family::Gauge(families, "threadmill_spool_limit_bytes", "The most that may be.")
      .Add(spool.limit());
  const Backend* const store = pools_.context().durable;
  Family::Counter(families, "threadmill_evictions_total", "Results that retention has dropped.")
      .Add(pools_.context().memory.evictions() + (store != nullptr ? store->evictions() : 0));
  if (store != nullptr) {
    Family::Gauge(families, "threadmill_store_up", "0 while the database cannot be reached.")
        .Add(store->IsUp());
  }
  Family::Counter(families, "threadmill_config_reloads_total",
                  "Reloads of a changed configuration.")
      .Add(reloads_applied_, {{"result", "success"}})
      .Add(reloads_failed_, {{"result", "failure"}});
  Family::Gauge(families, "threadmill_config_last_reload_successful",
                "0 while the configuration on disk is not the one in force.")
      .Add(last_reload_applied_);
  Family::Counter(families, "threadmill_log_lines_dropped_total",
                  "Log lines that could not be written.")
      .Add(DroppedLogLines());
  Family::Gauge(families, "threadmill_build_info", "Always 1.").Add(1, {{"version", kVersion}});
  calls_.Collect(families);
  AddProcess(families);
  return families;
}

}  // namespace threadmill::service
