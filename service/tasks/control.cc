#include "service/tasks/control.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "service/base/log.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/tasks/refusal.h"

namespace threadmill::service {
namespace {

// A job holds its layout for microseconds; a listing can for much longer, and need not be waited
// for.
constexpr std::chrono::seconds kArrivalPatience(1);

bool IsWarm(const Layout& layout) {
  return std::ranges::all_of(layout.routes, [&](const auto& entry) {
    const Route& route = *entry.second;
    if (!layout.config.pools.at(route.config.pool).prestart) return true;
    const PoolStats stats = route.pool->Stats();
    if (route.handler->IsWarm(std::min(stats.settings.core_size, stats.pool_size))) return true;
    route.pool->Prestart();  // Threads that time out take their workers with them.
    return false;
  });
}

}  // namespace

bool AllTerminated(const Pools& pools) {
  return std::ranges::all_of(
      pools, [](const auto& pool) { return pool->Stats().run_state == RunState::kTerminated; });
}

std::shared_ptr<const Layout> Control::layout() const {
  const Lock lock(layout_mutex_);
  return layout_;
}

absl::StatusOr<Pools> Control::Find(const std::string& name) const {
  const std::shared_ptr<const Layout> current = layout();
  std::map<std::string, std::shared_ptr<Pool>> visible = current->pools;
  for (const std::shared_ptr<Pool>& pool : current->removed) {
    if (pool->Stats().run_state != RunState::kTerminated) visible.emplace(pool->name(), pool);
  }
  Pools found;
  for (const auto& [known, pool] : visible) {
    if (name.empty() || name == known) found.push_back(pool);
  }
  if (!found.empty()) return found;
  return Refuse(Reason::kUnknownPool, "there is no pool ", Quoted(name), "; the pools are ",
                JoinKeys(visible));
}

Pools Control::All() const {
  const std::shared_ptr<const Layout> current = layout();
  Pools pools = current->removed;
  for (const auto& [name, pool] : current->pools) pools.push_back(pool);
  return pools;
}

absl::Status Control::Apply(const Config& config) {
  const Lock changing(changing_);
  const std::shared_ptr<const Layout> previous = layout();
  ASSIGN_OR_RETURN(Layout made, previous->Next(config, news_, *janitor_));
  const auto next = std::make_shared<const Layout>(std::move(made));
  for (const auto& [name, pool] : next->pools) {
    if (closed_) pool->Shutdown();
  }
  {
    const Lock lock(layout_mutex_);
    layout_ = next;
  }
  // Only now that their handlers lead elsewhere, and the jobs that were on their way have arrived.
  for (const Deadline deadline = After(kArrivalPatience);
       !next->removed.empty() && previous.use_count() > 1 && Clock::now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  for (const std::shared_ptr<Pool>& pool : next->removed) pool->Shutdown();
  news_.Publish();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Pool>> Control::Update(const std::string& name,
                                                      const PoolUpdate& update) {
  const Lock changing(changing_);
  ASSIGN_OR_RETURN(const Pools found, Find(name.empty() ? kDefaultName : name));
  Pool& pool = *found.front();
  const std::shared_ptr<const Layout> current = layout();
  const absl::Status fits = current->Check(pool, update);
  if (!fits.ok()) return Invalid("settings.", fits.message());
  RETURN_IF_ERROR(pool.executor().Reconfigure(update));
  if (current->pools.contains(pool.name()) && current->config.pools.at(pool.name()).prestart) {
    pool.Prestart();
  }
  news_.Publish();
  Log(Level::kInfo, "pool updated", {{"pool", pool.name()}});
  return found.front();
}

absl::StatusOr<Control::Stopping> Control::Shutdown(const std::string& name, bool now) {
  const Lock changing(changing_);
  Stopping stopping;
  ASSIGN_OR_RETURN(stopping.pools, Find(name));
  closed_ = closed_ || name.empty();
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

void Control::RecordCutShort() {
  const Lock changing(changing_);
  cut_short_.emplace();
}

Jobs Control::CutShort() {
  const Lock changing(changing_);
  return cut_short_.value_or(Jobs());
}

void Control::RequestExit() {
  exit_requested_ = true;
  news_.Publish();
}

bool Control::IsReady() {
  const std::shared_ptr<const Layout> current = layout();
  if (!warmed_up_ && IsWarm(*current)) warmed_up_ = true;
  return warmed_up_ && std::ranges::any_of(current->pools, [](const auto& entry) {
           return entry.second->Stats().run_state == RunState::kRunning;
         });
}

}  // namespace threadmill::service
