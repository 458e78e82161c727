#include "service/monitor/service_metrics.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>

#include "service/base/log.h"
#include "service/base/text.h"
#include "threadmill/pool_collector.h"

namespace threadmill::service {
namespace {

// Adds a counter for each value of the label `result`.
void AddResults(MetricsPage& page, const char* name, const char* help, const Labels& labels,
                const std::vector<std::pair<const char*, std::int64_t>>& counts) {
  for (const auto& [result, count] : counts)
    page.Counter(name, help, count, With(labels, "result", result));
}

// What the service knows of a pool beyond the library's `PoolMetrics`.
void AddPoolSeries(Pool& pool, const Pool::Figures& stats, MetricsPage& page) {
  const std::shared_ptr<const PoolConfig> config = pool.config();
  const Labels labels = {{"pool", pool.name()}};
  page.Gauge("threadmill_pool_running_tasks", "Attempts in progress.", stats.running_task_count,
             labels);
  page.Gauge("threadmill_pool_durable", "1 if the pool stores every task.", config->durable,
             labels);
  page.Counter("threadmill_pool_released_claims_total",
               "Durable tasks that were claimed, and put back unstarted.",
               pool.released_claim_count(), labels);
  page.Gauge("threadmill_pool_limit",
             "Threads that may run tasks now: max_size, or fewer if it is adaptive.", stats.limit,
             labels);
  page.Gauge("threadmill_pool_oldest_queued_seconds",
             "How long the longest-queued task has waited.",
             std::chrono::duration<double>(stats.oldest_queued_age).count(), labels);
  if (config->rate > 0) {
    page.Gauge("threadmill_pool_rate_limit", "The most starts a second, if that is limited.",
               config->rate, labels);
  }
  if (config->max_running > 0) {
    page.Gauge("threadmill_pool_max_running", "The most attempts in progress, if that is limited.",
               config->max_running, labels);
  }
  for (const auto& [reason, count] : {std::pair{Reason::kKeyFull, stats.key_full_count},
                                      {Reason::kQueueDelay, stats.queue_delay_count}}) {
    page.Counter("threadmill_pool_shed_tasks_total",
                 "Submissions refused by max_queue_delay or per_key.max_queued.", count,
                 With(labels, "reason", NameOf(reason)));
  }
  const std::vector<std::string> held = pool.HeldHandlers();
  const std::shared_ptr<const Pool::Routes> routes = pool.routes();
  page.Gauge("threadmill_pool_waiting_parents",
             "Tasks that have forked, and wait for their children.", stats.waiting_parent_count,
             labels);
  for (const auto& [name, route] : *routes) {
    page.Gauge("threadmill_handler_held",
               "1 while the handler's tasks are held back for its backend's sake.",
               std::ranges::count(held, name), With(labels, "handler", name));
  }
}

void AddHandlerSeries(const Route& route, const Labels& labels, MetricsPage& page) {
  HandlerCounters& counters = *route.counters;
  for (const auto& [state, name] : kOutcomes) {
    page.Counter("threadmill_tasks_total", "Tasks that ended, by final state.",
                 counters.ended(state), With(labels, "state", name));
  }
  page.Distribution("threadmill_task_queue_seconds",
                    "Time from when an attempt fell due to when it started.", counters.queue_time(),
                    labels);
  page.Distribution("threadmill_task_run_seconds", "Time for which an attempt held its thread.",
                    counters.run_time(), labels);
  const auto add_attempts = [&](const std::string& reason, std::int64_t count) {
    page.Counter("threadmill_attempts_total",
                 "Attempts that ended by themselves, by why they failed.", count,
                 With(labels, "reason", reason));
  };
  add_attempts("NONE", counters.succeeded_attempts());
  for (const FailureReason reason : kAttemptFailures)
    add_attempts(Failure{reason}.ReasonName(), counters.failed_attempts(reason));
  page.Counter("threadmill_leases_lost_total", "Expired leases that this replica found.",
               counters.failed_attempts(FailureReason::kLeaseLost), labels);
  page.Gauge("threadmill_breaker_open", "1 while only probes may start.",
             route.gate->is_breaker_open(), labels);
  if (route.config.may_fork()) {
    page.Counter("threadmill_forks_total", "Attempts that ended in a fork.", counters.forks(),
                 labels);
    page.Counter("threadmill_fork_children_total", "Child tasks that the handler's forks named.",
                 counters.forked_children(), labels);
  }
  if (!route.follow_up) return;
  const HandlerCounters::FollowUps& tries = counters.follow_ups();
  AddResults(page, "threadmill_follow_ups_total",
             "Tries to submit the follow-up of one of the handler's tasks.", labels,
             {{"submitted", tries.submitted}, {"deferred", tries.deferred}, {"lost", tries.lost}});
}

void AddClientSeries(const ClientUsage& usage, const Labels& labels, MetricsPage& page) {
  for (const auto& [client, figures] : usage.figures()) {
    const Labels own = With(labels, "client", client);
    for (const auto& [state, name] : kOutcomes) {
      page.Counter("threadmill_client_tasks_total",
                   "A named client's tasks that ended, by final state.",
                   figures.ended.at(static_cast<std::size_t>(state)), With(own, "state", name));
    }
    page.Counter("threadmill_client_run_seconds_total",
                 "Time for which the handler ran a named client's attempts.", figures.run_seconds,
                 own);
  }
}

void AddWorkerSeries(const WorkerCounters& counters, Pool& pool, const Labels& labels,
                     MetricsPage& page) {
  page.Counter("threadmill_worker_starts_total", "Worker processes started.", counters.starts,
               labels);
  page.Counter("threadmill_worker_deaths_total",
               "Worker processes that died, failed to start or broke the protocol.",
               counters.deaths, labels);
  page.Gauge("threadmill_workers_ready", "Workers that can be given tasks.",
             std::ranges::count(pool.workers()->List(), true, &WorkerFigures::is_ready), labels);
  AddResults(page, "threadmill_worker_rollouts_total", "Rollouts that ended.", labels,
             {{"success", counters.finished_rollouts}, {"failure", counters.failed_rollouts}});
  page.Gauge("threadmill_worker_rollout_failed",
             "1 if the latest rollout of the settings in force failed.",
             counters.has_failed_rollout, labels);
}

// Workers of one host and version share their series, so that a restarted worker adds none.
void AddRemoteSeries(const RemoteApp& app, const Labels& labels, MetricsPage& page) {
  const std::vector<WorkerFigures> workers = app.List();
  page.Gauge("threadmill_remote_workers", "Remote workers that are connected.", workers.size(),
             labels);
  page.Counter("threadmill_remote_workers_lost_total",
               "Remote workers whose lease ended while they held attempts.", app.lost_count(),
               labels);
  page.Counter("threadmill_remote_workers_dropped_total",
               "Remote workers that broke the protocol or flooded the server.", app.dropped_count(),
               labels);
  std::map<std::pair<std::string, std::string>, std::array<std::int64_t, 3>> groups;
  for (const WorkerFigures& worker : workers) {
    auto& [count, slots, running] = groups[{worker.host, worker.version}];
    ++count;
    slots += worker.slots;
    running += worker.running;
  }
  for (const auto& [names, sums] : groups) {
    const Labels own = With(With(labels, "host", names.first), "version", names.second);
    page.Gauge("threadmill_remote_worker_count", "Connected workers of that host and version.",
               sums[0], own);
    page.Gauge("threadmill_remote_worker_slots",
               "Attempts that the workers of that host and version can run at once.", sums[1], own);
    page.Gauge("threadmill_remote_worker_running_tasks",
               "Attempts that the workers of that host and version hold.", sums[2], own);
  }
}

void AddConfiguredSeries(const ConfigSnapshot& snapshot, MetricsPage& page) {
  for (const auto& [name, destination] : snapshot.handlers) {
    const Route& route = *destination.route;
    const Labels labels = {{"pool", route.config.pool}, {"handler", name}};
    AddHandlerSeries(route, labels, page);
    AddClientSeries(route.counters->clients(), labels, page);
    if (!route.config.is_worker() && !route.config.is_remote()) continue;
    const WorkerCounters& workers = *route.counters->workers();
    page.Distribution("threadmill_worker_batch_size", "Tasks in each batch sent to a worker.",
                      workers.batch_sizes, labels);
    if (!route.config.function) AddWorkerSeries(workers, *destination.pool, labels, page);
  }
  for (const auto& [name, app] : snapshot.apps) {
    AddWorkerSeries(*app.route->counters->workers(), *app.pool,
                    {{"pool", app.pool->name()}, {"handler", name}}, page);
  }
  for (const auto& [name, app] : snapshot.config.remote_apps)
    AddRemoteSeries(*snapshot.pools.at(app.pool)->remote(), {{"pool", app.pool}, {"app", name}},
                    page);
  for (const auto& [name, schedule] : snapshot.schedules) {
    const ScheduleState figures = *schedule.state->Get();
    AddResults(page, "threadmill_schedule_ticks_total",
               "Ticks that this replica dealt with, by what became of them.", {{"schedule", name}},
               {{"submitted", figures.submitted},
                {"skipped", figures.skipped},
                {"missed", figures.missed}});
    page.Gauge("threadmill_schedule_refused", "1 while the latest tick's task is refused.",
               figures.is_refused, {{"schedule", name}});
  }
}

void AddJournalSeries(const JournalFigures& journal, const Retention& retention,
                      MetricsPage& page) {
  page.Gauge("threadmill_journal_up", "0 while data_dir cannot be written.", journal.is_up);
  page.Counter("threadmill_journal_commits_total", "Commits of the journal.", journal.commits);
  page.Counter("threadmill_journal_errors_total", "Writes to data_dir that failed.",
               journal.errors);
  page.Gauge("threadmill_journal_bytes", "Bytes of the files in data_dir.", journal.bytes);
  page.Gauge("threadmill_journal_result_bytes", "Bytes of the results that data_dir retains.",
             journal.result_bytes);
  page.Gauge("threadmill_journal_result_limit_bytes",
             "Limit on the bytes of retained results: retention.disk_size.", retention.disk_size);
  page.Gauge("threadmill_journal_orphaned_tasks",
             "Stored tasks that wait because no local pool has their handler.",
             journal.orphaned_tasks);
}

void AddResourceSeries(const PoolsContext& context, MetricsPage& page) {
  if (const Tracer* tracer = context.tracer) {
    AddResults(page, "threadmill_spans_total", "Spans, by what became of them.", {},
               {{"exported", tracer->exported()}, {"dropped", tracer->dropped()}});
  }
  const Budget::Amount pending = context.budget.used();
  page.Gauge("threadmill_pending_tasks", "Unfinished tasks and unsent replies.", pending.count);
  page.Gauge("threadmill_pending_bytes", "Bytes of unfinished tasks and unsent replies.",
             pending.bytes);
  page.Gauge("threadmill_spool_bytes", "Bytes of payloads and outputs on disk.",
             context.spool.used());
  page.Gauge("threadmill_spool_limit_bytes", "Limit on the bytes in the spool: limits.spool_size.",
             context.spool.limit());
  const Backend* const store = context.durable;
  page.Counter("threadmill_evictions_total", "Results that retention has dropped.",
               context.local.evictions() + (store != nullptr ? store->evictions() : 0));
  if (store != nullptr)
    page.Gauge("threadmill_store_up", "0 while work in the database fails.", store->IsUp());
}

}  // namespace

Families ServiceMetrics::Collect() const {
  MetricsPage page;
  std::vector<NamedPoolStats> snapshots;
  const Pools pools = *pools_.Find("");
  for (const std::shared_ptr<Pool>& pool : pools) {
    const Pool::Figures stats = pool->Stats();
    snapshots.push_back({pool->name(), stats});
    AddPoolSeries(*pool, stats, page);
  }
  std::ranges::move(PoolMetrics(snapshots), std::inserter(page.families, page.families.begin()));
  AddConfiguredSeries(*pools_.snapshot(), page);
  AddResourceSeries(pools_.context(), page);
  if (const std::optional<JournalFigures> journal = pools_.context().local.journal_figures())
    AddJournalSeries(*journal, pools_.snapshot()->config.retention, page);
  AddResults(page, "threadmill_config_reloads_total", "Reloads of a changed configuration.", {},
             {{"success", reloads_applied_}, {"failure", reloads_failed_}});
  page.Gauge("threadmill_config_last_reload_successful",
             "0 while the configuration on disk is not the one in force.", last_reload_applied_);
  page.Counter("threadmill_log_lines_dropped_total", "Log lines that could not be written.",
               DroppedLogLines());
  page.Gauge("threadmill_build_info", "Always 1.", 1, {{"version", kVersion}});
  calls_.Collect(page);
  http_.Collect(page);
  AddProcess(page);
  return std::move(page.families);
}

}  // namespace threadmill::service
