#include "service/pools/config_snapshot.h"

#include <utility>

#include "service/base/log.h"
#include "service/base/text.h"
#include "service/handlers/process/process.h"

namespace threadmill::service {
namespace {

absl::Status CheckNeedsNoRestart(const Config& before, const Config& after) {
  const auto differs = [&](auto field) { return before.*field != after.*field; };
  for (const auto& [key, has_changed] :
       {std::pair{"listen", differs(&Config::listen)},
        {"metrics_listen", differs(&Config::metrics_listen)},
        {"http_listen", differs(&Config::http_listen)},
        {"whether tls is set", before.tls.key.empty() != after.tls.key.empty()},
        {"whether tls.client_ca_file is set",
         before.tls.client_ca.empty() != after.tls.client_ca.empty()},
        {"max_connection_age", differs(&Config::max_connection_age)},
        {"max_connection_age_grace", differs(&Config::max_connection_age_grace)},
        {"data_dir", differs(&Config::data_dir)},
        {"tracing", differs(&Config::tracing)},
        {"postgres", differs(&Config::postgres)}}) {
    if (has_changed) return Invalid("changing ", key, " needs a restart");
  }
  // Its workers could no longer reach the pool that has its tasks.
  for (const auto& [name, app] : before.remote_apps) {
    if (!after.remote_apps.contains(name) || after.remote_apps.at(name).pool != app.pool)
      return Invalid("removing remote app ", name, ", or changing its pool, needs a restart");
  }
  return absl::OkStatus();
}

// The live settings with only what the file changed, so that the rest keeps what UpdatePool made of
// it. A default that moved because it follows another setting does not override UpdatePool.
absl::StatusOr<PoolConfig> Reloaded(const Pool& pool, const PoolConfig& before,
                                    const Config& config) {
  const PoolConfig& after = config.pools.at(pool.name());
  if (before.remote_app != after.remote_app) {
    return Invalid("giving pool ", pool.name(), " a remote app needs a restart; or give the app a ",
                   "pool with a new name");
  }
  PoolConfig live = pool.Settings();
  for (const PoolSetting& setting : AllPoolSettings()) {
    const auto get = setting.field.get;
    const bool is_default =
        before.defaulted.contains(setting.name) && after.defaulted.contains(setting.name);
    if (setting.changed_by == PoolSetting::ChangedBy::kRestart) {
      // The first named client moves a default, and must not need a restart.
      const bool is_unedited =
          is_default && (get(before) == get(after) || before.has_clients() != after.has_clients());
      if (is_unedited || get(live) == get(after)) continue;
      return Invalid("changing pools.", pool.name(), ".", setting.name, " needs a restart");
    }
    if (get(before) == get(after)) continue;
    if (!is_default || get(live) == get(before)) setting.field.set(live, get(after));
  }
  live.keys = after.keys;
  live.shares = after.shares;
  const absl::Status fits = CheckPoolConfig(live, config.WorkerOf(pool.name()));
  if (fits.ok()) return live;
  if (live.order != after.order)
    return Invalid("making the queue_order of pool ", pool.name(), " fair needs a restart");
  return Invalid("with the settings that UpdatePool made, pools.", pool.name(), ".",
                 fits.message());
}

// Starts the pools that `previous` lacks, or none.
absl::Status AddPools(const ConfigSnapshot& previous, ConfigSnapshot& next,
                      const PoolsContext& context) {
  for (const auto& [name, wanted] : next.config.pools) {
    if (previous.pools.contains(name)) continue;
    const auto pool = context.BackendOf(wanted).CreatePool(name, wanted);
    if (!pool.ok()) {
      for (const auto& [added_name, added] : next.pools) added->Shutdown();
      return pool.status();
    }
    next.pools[name] = *pool;
  }
  return absl::OkStatus();
}

bool CanKeepHandler(const HandlerConfig& before, const HandlerConfig& after) {
  return before.kind == after.kind && before.params == after.params &&
         before.kill_grace == after.kill_grace;
}

std::shared_ptr<Handler> NewHandler(const std::string& name, const HandlerConfig& config,
                                    const Pool& pool, const HandlerCounters& counters,
                                    const PoolsContext& context,
                                    std::shared_ptr<Handler> app = {}) {
  const auto publish = [&events = context.events] { events.Publish(Event::kWorkersChanged); };
  return MakeHandler(
      config, {context.clock, pool.workers(), name, counters.workers(), publish, std::move(app)});
}

using Destinations = std::map<std::string, ConfigSnapshot::Destination>;

// The route of that name among `previous`, if `handler` leaves it in its pool. Otherwise null.
const Route* FindInSamePool(const Destinations& previous, const std::string& name,
                            const HandlerConfig& handler) {
  const auto found = previous.find(name);
  const bool stays = found != previous.end() && found->second.route->config.pool == handler.pool;
  return stays ? found->second.route.get() : nullptr;
}

// Keeps as much of `before`, the same handler in the same pool, as still fits: above all, warm
// workers. `before` may be null. `next` has its pools, and for a function its apps.
Route MakeRoute(const std::string& name, const HandlerConfig& handler, const Route* before,
                const ConfigSnapshot& next, const ConfigSnapshot::Handlers& tried,
                const PoolsContext& context) {
  Pool& pool = *next.pools.at(handler.pool);
  Route route = {.config = handler,
                 .limits = next.config.limits,
                 .params = Params(handler.params),
                 .handler = nullptr,
                 .counters = before ? before->counters : std::make_shared<HandlerCounters>()};
  if (before != nullptr) route.gate = before->gate;
  if (route.gate->Configure(handler.breaker, context.clock.Now())) pool.OnGateChanged(route);
  if (handler.is_remote()) {
    route.handler = pool.remote()->MakeHandler(name, std::get<RemoteConfig>(handler.kind));
  } else if (handler.function) {
    route.handler = NewHandler(name, handler, pool, *route.counters, context,
                               next.apps.at(handler.function->app).route->handler);
  } else if (handler.is_worker() && tried.contains(handler.pool)) {
    route.handler = tried.at(handler.pool);
  } else if (before != nullptr && CanKeepHandler(before->config, handler)) {
    route.handler = before->handler;
  } else {
    route.handler = NewHandler(name, handler, pool, *route.counters, context);
  }
  for (const auto& [client_name, client] : next.config.auth.clients) {
    if (client->MayUse(name)) route.counters->clients().Add(client_name);
  }
  route.tracer = context.tracer;
  route.logs_tasks = next.config.log_tasks;
  route.name = name;
  route.is_shared = pool.config()->shared;
  route.fork_targets = next.fork_targets;
  if (const auto version = route.handler->worker_version()) pool.workers()->Adopt(version);
  return route;
}

void AddRoutes(const ConfigSnapshot& previous, ConfigSnapshot& next,
               const ConfigSnapshot::Handlers& tried, const PoolsContext& context) {
  const auto add = [&](const std::string& name, const HandlerConfig& handler,
                       Destinations ConfigSnapshot::* section) {
    auto route = std::make_shared<Route>(MakeRoute(
        name, handler, FindInSamePool(previous.*section, name, handler), next, tried, context));
    (next.*section)[name] = {route, next.pools.at(handler.pool),
                             &context.BackendOf(next.config.pools.at(handler.pool))};
    return route;
  };
  for (const auto& [name, app] : next.config.apps) add(name, app, &ConfigSnapshot::apps);
  for (const auto& [name, app] : next.config.remote_apps)
    next.pools.at(app.pool)->remote()->SetLease(std::get<RemoteConfig>(app.kind).lease);
  std::map<std::string, std::shared_ptr<Route>> routes;
  for (const auto& [name, handler] : next.config.handlers)
    routes[name] = add(name, handler, &ConfigSnapshot::handlers);
  for (const auto& [name, schedule] : next.config.schedules) {
    next.schedules[name] = {name, schedule};
    if (previous.schedules.contains(name))
      next.schedules[name].state = previous.schedules.at(name).state;
    routes.at(schedule.request.handler)->schedules.push_back(next.schedules[name]);
  }
  std::map<std::string, Pool::Routes> by_pool;
  for (const auto& [name, route] : routes) {
    if (const std::string& follower = route->config.on_end.handler; !follower.empty()) {
      route->follow_up = routes.at(follower);
      route->follow_up_pool = next.handlers.at(follower).pool;
    }
    by_pool[route->config.pool][name] = route;
  }
  next.fork_targets->Set(
      {{routes.begin(), routes.end()}, next.config.auth.has_tokens(), next.config.auth.clients});
  for (const auto& [name, pool] : next.pools) pool->SetRoutes(std::move(by_pool[name]));
}

// Gives the settings of the pools that remain, unless `config` cannot follow `previous`.
absl::StatusOr<std::map<std::string, PoolConfig>> CheckChange(const ConfigSnapshot& previous,
                                                              const Config& config) {
  if (!previous.pools.empty()) RETURN_IF_ERROR(CheckNeedsNoRestart(previous.config, config));
  for (const auto& [name, handler] : config.handlers) {
    if (handler.runs_programs()) RETURN_IF_ERROR(CheckProcessSupport());
  }
  RETURN_IF_ERROR(CheckSandboxSupport(config));
  std::map<std::string, PoolConfig> kept;
  for (const auto& [name, pool] : previous.pools) {
    if (!config.pools.contains(name)) continue;
    ASSIGN_OR_RETURN(kept[name], Reloaded(*pool, previous.config.pools.at(name), config));
  }
  return kept;
}

}  // namespace

absl::StatusOr<const ConfigSnapshot::Destination*> ConfigSnapshot::FindHandler(
    const std::string& name) const {
  const auto found = handlers.find(name);
  if (found != handlers.end()) return &found->second;
  return Refuse(Reason::kUnknownHandler, "there is no handler ", Quoted(name),
                "; the handlers are ", JoinKeys(handlers));
}

absl::StatusOr<ConfigSnapshot::Handlers> ConfigSnapshot::TryWorkers(
    const Config& next_config, const PoolsContext& context, const std::stop_token& stop) const {
  RETURN_IF_ERROR(CheckChange(*this, next_config).status());
  Handlers tried;
  std::vector<std::pair<WorkerPool*, RolloutRef>> rollouts;
  for (const auto& [wanted, running] :
       {std::pair{&next_config.apps, &apps}, {&next_config.handlers, &handlers}}) {
    for (const auto& [name, after] : *wanted) {
      const Route* const route = FindInSamePool(*running, name, after);
      if (!after.is_worker() || after.function || route == nullptr || !route->config.is_worker() ||
          route->config.function || CanKeepHandler(route->config, after)) {
        continue;
      }
      const Pool& pool = *pools.at(after.pool);
      tried[after.pool] = NewHandler(name, after, pool, *route->counters, context);
      rollouts.emplace_back(pool.workers().get(),
                            pool.workers()->Try(tried[after.pool]->worker_version()));
    }
  }
  for (const auto& [workers, rollout] : rollouts)
    RETURN_IF_ERROR(workers->AwaitFirst(*rollout, stop));
  return tried;
}

absl::StatusOr<ConfigSnapshot> ConfigSnapshot::Next(const Config& next_config,
                                                    const Handlers& tried,
                                                    const PoolsContext& context) const {
  ASSIGN_OR_RETURN(auto kept, CheckChange(*this, next_config));
  ConfigSnapshot next = {.config = next_config, .fork_targets = fork_targets};
  RETURN_IF_ERROR(AddPools(*this, next, context));

  // Nothing fails from here on.
  for (const auto& [name, pool] : pools) {
    if (kept.contains(name)) {
      (next.pools[name] = pool)->Reconfigure(kept[name]);
      if (kept[name].has_clients() && kept[name].order != next_config.pools.at(name).order)
        Log(Level::kWarning, "the queue's order is not fair until a restart", {{"pool", name}});
    } else {
      next.removed.push_back(pool);
    }
  }
  for (const std::shared_ptr<Pool>& pool : removed) {
    if (!pool->is_terminated()) next.removed.push_back(pool);
  }
  AddRoutes(*this, next, tried, context);
  return next;
}

}  // namespace threadmill::service
