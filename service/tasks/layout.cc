#include "service/tasks/layout.h"

#include <utility>

#include "service/base/status.h"

namespace threadmill::service {
namespace {

// Only what the file changed, so that the rest keeps what `UpdatePool` made of it.
PoolUpdate Difference(const PoolConfig& before, const PoolConfig& after, const PoolSettings& live) {
  const auto changed = [&](auto field, bool in_file = true) {
    const bool moved = before.settings.*field != after.settings.*field;
    const bool updated = before.settings.*field != live.*field;
    return moved && (in_file || !updated) ? std::optional(after.settings.*field) : std::nullopt;
  };
  return {
      .core_size =
          changed(&PoolSettings::core_size, before.core_size_given || after.core_size_given),
      .max_size = changed(&PoolSettings::max_size, before.max_size_given || after.max_size_given),
      .keep_alive = changed(&PoolSettings::keep_alive),
      .allow_core_timeout = changed(&PoolSettings::allow_core_timeout),
      .queue_capacity = changed(&PoolSettings::queue_capacity),
      .growth = changed(&PoolSettings::growth),
      .rejection = changed(&PoolSettings::rejection)};
}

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
  if (before.postgres != after.postgres) return restart("postgres");
  return absl::OkStatus();
}

absl::Status CheckDurable(const PoolSettings& settings) {
  const auto must_be = [](const char* key, const char* what) {
    return Invalid(key, " must be ", what, " in a durable pool");
  };
  if (settings.rejection != RejectionPolicy::kAbort) return must_be("rejection", "abort");
  if (settings.queue_capacity == 0) return must_be("queue_capacity", "above 0");
  if (settings.growth != Growth::kThreadsFirst) return must_be("growth", "threads_first");
  return absl::OkStatus();
}

// Settles which pools `next` has, without touching those that exist.
absl::Status PlanPools(const Layout& previous, Layout& next, News& news) {
  for (const auto& [name, wanted] : next.config.pools) {
    if (!previous.pools.contains(name)) {
      ASSIGN_OR_RETURN(next.pools[name], Pool::Create(name, wanted, news));
      continue;
    }
    const PoolConfig& before = previous.config.pools.at(name);
    if (before.settings.queue_order != wanted.settings.queue_order) {
      return Invalid("changing pools.", name, ".queue_order needs a restart");
    }
    Pool& pool = *(next.pools[name] = previous.pools.at(name));
    if (pool.durable() != wanted.durable) {
      return Invalid("changing pools.", name, ".durable needs a restart");
    }
    const absl::Status fits = next.Check(pool, Difference(before, wanted, pool.Stats().settings));
    if (!fits.ok()) {
      return Invalid("with the settings that UpdatePool made, pools.", name, ".", fits.message());
    }
  }
  return absl::OkStatus();
}

// `PlanPools` has checked that the settings are valid.
void Reconfigure(Pool& pool, const PoolConfig& before, const PoolConfig& after) {
  pool.executor().Reconfigure(Difference(before, after, pool.Stats().settings)).IgnoreError();
  pool.callers().Reconfigure({.max_size = after.caller_runs_limit}).IgnoreError();
  if (after.prestart) pool.Prestart();
}

// A worker's destructor waits for its processes, which the last task to hold it must not.
std::shared_ptr<Handler> DestroyedOn(Executor& janitor, std::unique_ptr<Handler> handler) {
  return {handler.release(), [&janitor](Handler* unwanted) {
            auto destroy = [owner = std::unique_ptr<Handler>(unwanted)]() mutable {
              owner.reset();
            };
            janitor.Execute(std::move(destroy)).IgnoreError();
          }};
}

// Keeps as much of `before`, which may be null, as still fits: above all, warm workers.
Route MakeRoute(const std::string& name, const Layout& layout, const Route* before, News& news,
                Executor& janitor) {
  const HandlerConfig& config = layout.config.handlers.at(name);
  Route route = {.config = config,
                 .limits = layout.config.limits,
                 .params = Params(config.params),
                 .pool = layout.pools.at(config.pool),
                 .handler = nullptr,
                 .counters = std::make_shared<HandlerCounters>()};
  if (before != nullptr && before->pool == route.pool) {
    route.counters = before->counters;
    if (before->config.kind == config.kind && before->config.params == config.params &&
        before->config.kill_grace == config.kill_grace) {
      route.handler = before->handler;
      return route;
    }
  }
  route.handler =
      DestroyedOn(janitor, MakeHandler(config, {.name = name,
                                                .workers = route.counters->workers(),
                                                .on_worker_ready = [&news] { news.Publish(); }}));
  route.pool->crew().Enlist(route.handler);
  return route;
}

}  // namespace

absl::Status Layout::Check(Pool& pool, const PoolUpdate& update) const {
  ASSIGN_OR_RETURN(const PoolSettings settings, ResolveSettings(pool.Stats().settings, update));
  if (pool.durable()) return CheckDurable(settings);
  if (settings.rejection != RejectionPolicy::kCallerRuns) return absl::OkStatus();
  for (const auto& [name, handler] : config.handlers) {
    if (handler.pool == pool.name() && handler.is_worker()) {
      return Invalid("rejection cannot be caller_runs, since handler ", name,
                     " has workers only for the pool's threads");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Layout> Layout::Next(const Config& next_config, News& news,
                                    Executor& janitor) const {
  if (!pools.empty()) {
    RETURN_IF_ERROR(CheckListenersUnchanged(config, next_config));
  }
  Layout next = {.config = next_config};
  RETURN_IF_ERROR(PlanPools(*this, next, news));

  // Nothing fails from here on.
  for (const auto& [name, pool] : pools) {
    if (next.pools.contains(name)) {
      Reconfigure(*pool, config.pools.at(name), next_config.pools.at(name));
    } else {
      next.removed.push_back(pool);
    }
  }
  for (const std::shared_ptr<Pool>& pool : removed) {
    if (pool->Stats().run_state != RunState::kTerminated) next.removed.push_back(pool);
  }
  for (const auto& [name, handler] : next_config.handlers) {
    const Route* before = routes.contains(name) ? routes.at(name).get() : nullptr;
    next.routes[name] = std::make_shared<Route>(MakeRoute(name, next, before, news, janitor));
  }
  return next;
}

}  // namespace threadmill::service
