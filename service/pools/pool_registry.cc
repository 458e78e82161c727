#include "service/pools/pool_registry.h"

#include <algorithm>
#include <map>
#include <utility>

#include "service/base/text.h"

namespace threadmill::service {

bool AllTerminated(const Pools& pools) { return std::ranges::all_of(pools, &Pool::is_terminated); }

PoolRegistry::~PoolRegistry() {
  Shutdown("", /*now=*/true).IgnoreError();
  for (const std::shared_ptr<Pool>& pool : All()) pool->AwaitThreads();
}

absl::StatusOr<Pools> PoolRegistry::Find(const std::string& name) const {
  const std::shared_ptr<const ConfigSnapshot> current = snapshot();
  std::map<std::string, std::shared_ptr<Pool>> visible = current->pools;
  for (const std::shared_ptr<Pool>& pool : current->removed) {
    if (!pool->is_terminated()) visible.emplace(pool->name(), pool);
  }
  Pools found;
  for (const auto& [known, pool] : visible) {
    if (name.empty() || name == known) found.push_back(pool);
  }
  if (!found.empty()) return found;
  return Refuse(Reason::kUnknownPool, "there is no pool ", Quoted(name), "; the pools are ",
                JoinKeys(visible));
}

Pools PoolRegistry::All() const {
  const std::shared_ptr<const ConfigSnapshot> current = snapshot();
  Pools pools = current->removed;
  for (const auto& [name, pool] : current->pools) pools.push_back(pool);
  return pools;
}

absl::Status PoolRegistry::Apply(const Config& config, const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const auto tried, snapshot()->TryWorkers(config, context_, stop));
  const Lock changing(changing_);
  ASSIGN_OR_RETURN(ConfigSnapshot next, snapshot()->Next(config, tried, context_));
  for (const auto& [name, pool] : next.pools) {
    if (closed_) pool->Shutdown();
  }
  const Pools removed = next.removed;
  context_.spool.Configure(config.spool_dir, config.limits.spool_size, config.auth.shares);
  context_.budget.SetShares(config.auth.shares);
  snapshot_.Set(std::move(next));
  // Only now, so that a task that one of these refuses finds its handler's new pool.
  for (const std::shared_ptr<Pool>& pool : removed) {
    pool->SetRoutes({});
    pool->Shutdown();
  }
  context_.local.Configure(config, All());
  if (context_.durable != nullptr) context_.durable->Configure(config, All());
  context_.events.Publish(Event::kConfigApplied);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Pool>> PoolRegistry::Update(const std::string& name,
                                                           const PoolChanges& changes,
                                                           bool all_replicas) {
  ASSIGN_OR_RETURN(const Pools found, Find(name.empty() ? kDefaultName : name));
  Pool& pool = *found.front();
  if (const std::shared_ptr<const ConfigSnapshot> current = snapshot(); all_replicas) {
    const auto in_file = current->config.pools.find(pool.name());
    if (in_file == current->config.pools.end()) return PoolShutDown(pool.name());
    RETURN_IF_ERROR(pool.CheckUpdate(changes));
    RETURN_IF_ERROR(pool.Share(changes, in_file->second));
  }
  const Lock changing(changing_);
  RETURN_IF_ERROR(pool.Update(changes));
  return found.front();
}

absl::StatusOr<PoolRegistry::Stopping> PoolRegistry::Shutdown(const std::string& name, bool now) {
  const Lock changing(changing_);
  Stopping stopping;
  ASSIGN_OR_RETURN(stopping.pools, Find(name));
  closed_ = closed_ || name.empty();
  for (const std::shared_ptr<Pool>& pool : stopping.pools) pool->RefuseNewTasks();
  for (const std::shared_ptr<Pool>& pool : name.empty() ? All() : stopping.pools) {
    if (now) {
      std::ranges::move(pool->ShutdownNow(), std::back_inserter(stopping.cut_short));
    } else {
      pool->Shutdown();
    }
  }
  if (cut_short_) std::ranges::copy(stopping.cut_short, std::back_inserter(*cut_short_));
  return stopping;
}

void PoolRegistry::RecordCutShort() {
  const Lock changing(changing_);
  cut_short_.emplace();
}

Tasks PoolRegistry::CutShort() const {
  const Lock changing(changing_);
  return cut_short_.value_or(Tasks());
}

void PoolRegistry::RequestExit() {
  exit_requested_ = true;
  context_.events.Publish(Event::kExitRequested);
}

bool PoolRegistry::Probe() {
  const std::shared_ptr<const ConfigSnapshot> current = snapshot();
  for (const auto& [name, destination] : current->handlers) {
    if (warmed_up_) break;
    const PoolConfig settings = destination.pool->Settings();
    const int threads = std::min(settings.core_size, destination.pool->Stats().pool_size);
    if (settings.prestart && !destination.route->handler->IsWarm(threads)) {
      destination.pool->Prestart();
      return false;
    }
  }
  warmed_up_ = true;
  return std::ranges::any_of(All(), &Pool::is_running);
}

}  // namespace threadmill::service
