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
  auto released = Family::Counter(families, "threadmill_pool_released_claims_total",
                                  "Durable tasks that were claimed, and put back unstarted.");
  for (const std::shared_ptr<Pool>& pool : pools) {
    running.Add(pool->Stats().running_task_count, {{"pool", pool->name()}});
    durable.Add(pool->Settings().durable, {{"pool", pool->name()}});
    released.Add(pool->released_claim_count(), {{"pool", pool->name()}});
  }
}

void AddLimits(const Pools& pools, Families& families) {
  auto limit =
      Family::Gauge(families, "threadmill_pool_limit",
                    "Threads that may run tasks now: max_size, or fewer if it is adaptive.");
  auto oldest = Family::Gauge(families, "threadmill_pool_oldest_queued_seconds",
                              "How long the longest-queued task has waited.");
  auto rate = Family::Gauge(families, "threadmill_pool_rate_limit",
                            "The most starts a second, if that is limited.");
  auto cap = Family::Gauge(families, "threadmill_pool_max_running",
                           "The most attempts in progress, if that is limited.");
  auto shed = Family::Counter(families, "threadmill_pool_shed_tasks_total",
                              "Submissions refused by max_queue_delay or per_key.max_queued.");
  auto held = Family::Gauge(families, "threadmill_handler_held",
                            "1 while the handler's tasks are held back for its backend's sake.");
  for (const std::shared_ptr<Pool>& pool : pools) {
    const Pool::Figures stats = pool->Stats();
    const std::shared_ptr<const PoolConfig> config = pool->config();
    const Labels labels = {{"pool", pool->name()}};
    limit.Add(stats.limit, labels);
    oldest.Add(std::chrono::duration<double>(stats.oldest_queued_age).count(), labels);
    if (config->rate > 0) rate.Add(config->rate, labels);
    if (config->max_running > 0) cap.Add(config->max_running, labels);
    shed.Add(stats.key_full_count, {labels[0], {"reason", NameOf(Reason::kKeyFull)}});
    shed.Add(stats.queue_delay_count, {labels[0], {"reason", NameOf(Reason::kQueueDelay)}});
    const std::vector<std::string> names = pool->HeldHandlers();
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      held.Add(std::ranges::count(names, name), {labels[0], {"handler", name}});
    }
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

void AddTroubles(const ConfigSnapshot& snapshot, Families& families) {
  auto attempts = Family::Counter(families, "threadmill_attempts_total",
                                  "Attempts that ended by themselves, by why they failed.");
  auto leases = Family::Counter(families, "threadmill_leases_lost_total",
                                "Expired leases that this replica found.");
  auto breaker =
      Family::Gauge(families, "threadmill_breaker_open", "1 while only probes may start.");
  auto ready =
      Family::Gauge(families, "threadmill_workers_ready", "Workers that can be given tasks.");
  auto rollouts =
      Family::Counter(families, "threadmill_worker_rollouts_total", "Rollouts that ended.");
  auto failed = Family::Gauge(families, "threadmill_worker_rollout_failed",
                              "1 if the latest rollout of the settings in force failed.");
  for (const auto& [name, destination] : snapshot.handlers) {
    const Route& route = *destination.route;
    HandlerCounters& counters = *route.counters;
    const Labels labels = {{"pool", route.config.pool}, {"handler", name}};
    attempts.Add(counters.succeeded_attempts(), {labels[0], labels[1], {"reason", "NONE"}});
    for (const FailureReason reason : kAttemptFailures) {
      attempts.Add(counters.failed_attempts(reason),
                   {labels[0], labels[1], {"reason", Failure{reason}.ReasonName()}});
    }
    leases.Add(counters.failed_attempts(FailureReason::kLeaseLost), labels);
    breaker.Add(route.gate->is_breaker_open(), labels);
    if (!route.config.is_worker()) continue;
    ready.Add(
        std::ranges::count(destination.pool->workers()->List(), true, &WorkerFigures::is_ready),
        labels);
    rollouts
        .Add(counters.workers()->finished_rollouts, {labels[0], labels[1], {"result", "success"}})
        .Add(counters.workers()->failed_rollouts, {labels[0], labels[1], {"result", "failure"}});
    failed.Add(counters.workers()->has_failed_rollout, labels);
  }
}

void AddJobs(const ConfigSnapshot& snapshot, Families& families) {
  auto ticks = Family::Counter(families, "threadmill_schedule_ticks_total",
                               "Ticks that this replica dealt with, by what became of them.");
  auto refused = Family::Gauge(families, "threadmill_schedule_refused",
                               "1 while the latest tick's task is refused.");
  auto follow_ups = Family::Counter(families, "threadmill_follow_ups_total",
                                    "Tries to submit the follow-up of one of the handler's tasks.");
  for (const auto& [name, schedule] : snapshot.schedules) {
    const ScheduleState figures = *schedule.state->Get();
    for (const auto& [result, count] : {std::pair{"submitted", figures.submitted},
                                        {"skipped", figures.skipped},
                                        {"missed", figures.missed}}) {
      ticks.Add(count, {{"schedule", name}, {"result", result}});
    }
    refused.Add(figures.is_refused, {{"schedule", name}});
  }
  for (const auto& [name, destination] : snapshot.handlers) {
    if (!destination.route->follow_up) continue;
    const HandlerCounters::FollowUps& counts = destination.route->counters->follow_ups();
    for (const auto& [result, count] : {std::pair{"submitted", &counts.submitted},
                                        {"deferred", &counts.deferred},
                                        {"lost", &counts.lost}}) {
      follow_ups.Add(
          *count,
          {{"pool", destination.route->config.pool}, {"handler", name}, {"result", result}});
    }
  }
}

}  // namespace

Families ServiceMetrics::Collect() const {
  const Pools pools = *pools_.Find("");
  Families families = CollectPools(pools);
  AddPoolExtras(pools, families);
  AddLimits(pools, families);
  AddHandlers(*pools_.snapshot(), families);
  AddTroubles(*pools_.snapshot(), families);
  AddJobs(*pools_.snapshot(), families);
  if (const Tracer* tracer = pools_.context().tracer) {
    auto spans =
        Family::Counter(families, "threadmill_spans_total", "Spans, by what became of them.");
    spans.Add(tracer->exported(), {{"result", "exported"}});
    spans.Add(tracer->dropped(), {{"result", "dropped"}});
  }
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
  http_.Collect(families);
  AddProcess(families);
  return families;
}

}  // namespace threadmill::service
