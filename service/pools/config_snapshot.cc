#include "service/pools/config_snapshot.h"

#include <utility>

#include "service/handlers/process.h"

namespace threadmill::service {
namespace {

absl::Status CheckListenersUnchanged(const Config& before, const Config& after) {
  const auto restart = [](const char* key) {
    return Invalid("changing ", key, " needs a restart");
  };
  if (before.listen != after.listen) return restart("listen");
  if (before.metrics_listen != after.metrics_listen) return restart("metrics_listen");
  if (before.tls.key.empty() != after.tls.key.empty()) return restart("whether tls is set");
  if (before.tls.client_ca.empty() != after.tls.client_ca.empty()) {
    return restart("whether tls.client_ca_file is set");
  }
  if (before.max_connection_age != after.max_connection_age) return restart("max_connection_age");
  if (before.max_connection_age_grace != after.max_connection_age_grace) {
    return restart("max_connection_age_grace");
  }
  if (before.postgres != after.postgres) return restart("postgres");
  return absl::OkStatus();
}

// The live settings with only what the file changed, so that the rest keeps what UpdatePool made of
// it. A default that moved because it follows another setting does not override UpdatePool.
absl::StatusOr<PoolConfig> Reloaded(const Pool& pool, const PoolConfig& before,
                                    const Config& config) {
  const PoolConfig& after = config.pools.at(pool.name());
  PoolConfig live = pool.Settings();
  for (const PoolSetting& setting : AllPoolSettings()) {
    const auto get = setting.field.get;
    if (get(before) == get(after)) continue;
    if (setting.changed_by == PoolSetting::ChangedBy::kRestart) {
      return Invalid("changing pools.", pool.name(), ".", setting.name, " needs a restart");
    }
    const bool is_default =
        before.defaulted.contains(setting.name) && after.defaulted.contains(setting.name);
    if (!is_default || get(live) == get(before)) setting.field.set(live, get(after));
  }
  const absl::Status fits = CheckPoolConfig(live, config.WorkerOf(pool.name()));
  if (fits.ok()) return live;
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

// Keeps as much of `before`, the same handler in the same pool, as still fits: above all, warm
// workers. `before` may be null.
Route MakeRoute(const std::string& name, const Config& config, const Pool& pool,
                const Route* before, const PoolsContext& context) {
  const HandlerConfig& handler = config.handlers.at(name);
  Route route = {.config = handler,
                 .limits = config.limits,
                 .params = Params(handler.params),
                 .handler = nullptr,
                 .counters = before ? before->counters : std::make_shared<HandlerCounters>()};
  if (before != nullptr) route.gate = before->gate;
  if (before != nullptr && before->config.kind == handler.kind &&
      before->config.params == handler.params && before->config.kill_grace == handler.kill_grace) {
    route.handler = before->handler;
    return route;
  }
  const auto on_ready = [&events = context.events] { events.Publish(Event::kWorkersChanged); };
  route.handler = MakeHandler(
      handler, {context.clock, pool.workers(), name, route.counters->workers(), on_ready});
  return route;
}

void AddRoutes(ConfigSnapshot& next, const PoolsContext& context) {
  for (const auto& [pool_name, pool] : next.pools) {
    const std::shared_ptr<const Pool::Routes> before = pool->routes();
    Pool::Routes routes;
    for (const auto& [name, handler] : next.config.handlers) {
      if (handler.pool != pool_name) continue;
      const Route* route = before->contains(name) ? before->at(name).get() : nullptr;
      routes[name] = std::make_shared<Route>(MakeRoute(name, next.config, *pool, route, context));
      next.handlers[name] = {routes[name], pool,
                             &context.BackendOf(next.config.pools.at(pool_name))};
    }
    pool->SetRoutes(std::move(routes));
  }
}

}  // namespace

absl::StatusOr<ConfigSnapshot> ConfigSnapshot::Next(const Config& next_config,
                                                    const PoolsContext& context) const {
  if (!pools.empty()) RETURN_IF_ERROR(CheckListenersUnchanged(config, next_config));
  for (const auto& [name, handler] : next_config.handlers) {
    if (handler.runs_programs()) RETURN_IF_ERROR(CheckProcessSupport());
  }
  std::map<std::string, PoolConfig> kept;
  for (const auto& [name, pool] : pools) {
    if (!next_config.pools.contains(name)) continue;
    ASSIGN_OR_RETURN(kept[name], Reloaded(*pool, config.pools.at(name), next_config));
  }
  ConfigSnapshot next = {.config = next_config};
  RETURN_IF_ERROR(AddPools(*this, next, context));

  // Nothing fails from here on.
  for (const auto& [name, pool] : pools) {
    if (kept.contains(name)) {
      (next.pools[name] = pool)->Reconfigure(kept[name]);
    } else {
      next.removed.push_back(pool);
    }
  }
  for (const std::shared_ptr<Pool>& pool : removed) {
    if (!pool->is_terminated()) next.removed.push_back(pool);
  }
  AddRoutes(next, context);
  return next;
}

}  // namespace threadmill::service
