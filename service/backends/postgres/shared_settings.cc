#include "service/backends/postgres/shared_settings.h"

#include <algorithm>
#include <ranges>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/base/background_loop.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

constexpr const char* kStoreSettings = R"(
INSERT INTO threadmill_settings AS stored
SELECT @pool, setting, value, overrides = 1, 1
FROM unnest(@settings, @values, @overrides) AS given (setting, value, overrides) ORDER BY setting
ON CONFLICT (pool, setting) DO UPDATE
SET value = excluded.value, overrides = excluded.overrides, version = stored.version + 1
RETURNING setting, version)";

constexpr const char* kReadSettings = R"(
SELECT setting, version, value, overrides FROM threadmill_settings WHERE pool = @pool)";

}  // namespace

absl::Status SharedSettings::Store(const PoolChanges& changes, const PoolConfig& in_file) {
  std::map<std::string, std::pair<std::int64_t, bool>> by_name;
  for (const auto& [setting, value] : changes)
    by_name[setting->name] = {value, value != setting->field.get(in_file)};
  Connection connection(context_.config.url, "settings");
  const absl::StatusOr<Rows> rows = connection.Run(
      kStoreSettings,
      {{"pool", Text(pool_.name())},
       {"settings", Texts(std::views::keys(by_name))},
       {"values", Bigints(by_name, [](auto& entry) { return entry.second.first; })},
       {"overrides", Bigints(by_name, [](auto& entry) { return entry.second.second ? 1 : 0; })}});
  if (!rows.ok())
    return StoreUnavailable("the change may or may not have been stored, and a repeat is safe");
  {
    const Lock lock(mutex_);
    for (Row row : *rows) {
      std::int64_t& version = versions_[row.Bytes()];
      version = std::max(version, row.Integer());
    }
  }
  context_.announce({.settings_changed = true});
  return absl::OkStatus();
}

bool SharedSettings::Sync(Connection& connection) {
  const std::shared_ptr<const Pool::Routes> routes = pool_.routes();
  const bool is_reloaded = synced_routes_.lock() != routes;
  if (!hinted_.exchange(false) && !is_reloaded && Clock::now() < next_look_) return has_synced_;
  next_look_ = After(kPollInterval);
  const absl::StatusOr<Rows> rows = connection.Run(kReadSettings, {{"pool", Text(pool_.name())}});
  if (!rows.ok()) return has_synced_;

  PoolChanges changes;
  const PoolConfig now = pool_.Settings();
  for (Row row : *rows) {
    const std::string name = row.Bytes();
    const std::int64_t version = row.Integer();
    const std::int64_t value = row.Integer();
    const bool overrides = row.Integer() != 0;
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
