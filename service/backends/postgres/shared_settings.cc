#include "service/backends/postgres/shared_settings.h"

#include <algorithm>
#include <vector>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/pool_queries.h"
#include "service/base/background_loop.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {

absl::Status SharedSettings::Store(const PoolChanges& changes, const PoolConfig& in_file) {
  std::vector<StoredSetting> settings;
  for (const auto& [setting, value] : changes) {
    std::erase_if(settings, [name = setting->name](auto& earlier) { return earlier.name == name; });
    settings.push_back({setting->name, value, value != setting->field.get(in_file)});
  }
  Connection connection(context_.config.url, "settings");
  const auto stored = StoreSettings(connection, pool_.name(), settings).Get();
  if (!stored.ok())
    return StoreUnavailable("the change may or may not have been stored, and a repeat is safe");
  {
    const Lock lock(mutex_);
    for (const StoredSetting& setting : *stored)
      versions_[setting.name] = std::max(versions_[setting.name], setting.version);
  }
  context_.announce({.settings_changed = true});
  return absl::OkStatus();
}

bool SharedSettings::Sync(Connection& connection,
                          const std::shared_ptr<const Pool::Routes>& routes) {
  const bool is_reloaded = synced_routes_.lock() != routes;
  if (!hinted_.exchange(false) && !is_reloaded && Clock::now() < next_look_) return true;
  next_look_ = After(kPollInterval);
  Pending<Hold> pending_holds = ReadHolds(connection, pool_.name());
  const auto stored = ReadSettings(connection, pool_.name()).Get();
  if (!stored.ok()) return !is_reloaded;

  for (const Hold& hold : pending_holds.Get().value_or(std::vector<Hold>())) {
    const bool is_new = std::exchange(hold_ends_[hold.handler], hold.end_time) != hold.end_time;
    if ((is_new || is_reloaded) && routes->contains(hold.handler))
      routes->at(hold.handler)->gate->PauseUntil(context_.clock.After(hold.time_left));
  }

  PoolChanges changes;
  const PoolConfig now = pool_.Settings();
  for (const auto& [name, value, overrides, version] : *stored) {
    const auto setting = std::ranges::find(AllPoolSettings(), name, &PoolSetting::name);
    const Lock lock(mutex_);
    const bool is_new = version > versions_[name];
    versions_[name] = std::max(versions_[name], version);
    if (setting == AllPoolSettings().end() || setting->field.get(now) == value) continue;
    if ((is_new && has_synced_) || (overrides && (is_new || is_reloaded)))
      changes.emplace_back(&*setting, value);
  }
  if (const absl::Status updated = changes.empty() ? absl::OkStatus() : pool_.Update(changes);
      !updated.ok()) {
    Log(Level::kWarning, "ignoring settings that were stored for all replicas",
        {{"pool", pool_.name()}, {"error", MessageOf(updated)}});
    std::erase_if(changes, [](const auto& change) {
      return change.first->is_in_file();
    });  // A pause still holds.
    if (!changes.empty()) pool_.Update(changes).IgnoreError();
  }
  synced_routes_ = routes;
  return has_synced_ = true;
}

}  // namespace threadmill::service::postgres
