#include <algorithm>
#include <bit>
#include <map>

#include "service/base/status.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

constexpr const char* kPerKey = "per_key.";

// The settings that a pool gives, by name.
using Given = std::map<std::string, const Node*>;

std::int64_t ReadValue(const PoolSetting& setting, const Node& node) {
  using enum PoolSetting::Type;
  if (setting.may_be_none && node.Is("none")) return 0;
  if (setting.type == kSwitch) return node.AsBool() ? 1 : 0;
  if (setting.type == kChoice) return static_cast<std::int64_t>(node.AsChoice(setting.choices));
  if (setting.type == kRate)
    return std::bit_cast<std::int64_t>(node.Check(ParseRate(node.AsText())));
  if (setting.type == kDuration) {
    const std::int64_t span = node.AsDuration().count();
    if (span == 0 && setting.may_be_none) node.Fail("must be above 0, or the word none");
    return span;
  }
  try {
    if (setting.type == kCount) return node.AsInt(setting.least);
    return node.Is("unbounded") ? kUnbounded : node.AsInteger(0);
  } catch (const ConfigError& error) {
    if (setting.type == kCount && !setting.may_be_none) throw;
    throw ConfigError(
        absl::StrCat(error.what(), ", or the word ", setting.may_be_none ? "none" : "unbounded"));
  }
}

// `prefix` is the section's name and a dot, or empty for the pool itself.
void FindSettings(const Node& node, const std::string& prefix, Given& given) {
  std::vector<std::string> keys;
  for (const PoolSetting& setting : AllPoolSettings()) {
    const std::string name = setting.name;
    if (!setting.is_in_file() || !name.starts_with(prefix)) continue;
    const std::string key =
        name.substr(prefix.size(), name.find('.', prefix.size()) - prefix.size());
    if (keys.empty() || keys.back() != key) keys.push_back(key);
  }
  if (prefix == kPerKey) keys.emplace_back("keys");
  const Section section(node, keys);
  for (const std::string& key : keys) {
    if (section[key] == nullptr) continue;
    if (!prefix.empty() || std::ranges::count(AllPoolSettings(), key, &PoolSetting::name) > 0) {
      given[prefix + key] = section[key];
    } else {
      FindSettings(*section[key], prefix + key + ".", given);
    }
  }
}

// The message begins with a key that was given, since no default is at fault.
void Require(const Given& pool, const absl::Status& check) {
  if (check.ok()) return;
  const std::string message = MessageOf(check);
  const std::size_t space = message.find(' ');
  pool.at(message.substr(0, space))->Fail(message.substr(space + 1));
}

KeyOverrides ReadKeyOverrides(const Node& node) {
  const Section section(node, {"rate", "max_running", "max_queued"});
  const auto read = [&section](const std::string& key) {
    return ReadValue(*std::ranges::find(AllPoolSettings(), kPerKey + key, &PoolSetting::name),
                     *section[key]);
  };
  KeyOverrides own;
  if (section["rate"] != nullptr) own.rate_per_second = std::bit_cast<double>(read("rate"));
  if (section["max_running"] != nullptr) own.max_running = static_cast<int>(read("max_running"));
  if (section["max_queued"] != nullptr) own.max_queued = read("max_queued");
  return own;
}

// So that one client's backlog does not delay another's task. A client's share never fills the
// queue, so under queue_first the pool would not grow.
void SetDefaultsForClients(PoolConfig& config) {
  config.order = TaskOrder::kFair;
  config.growth = Growth::kThreadsFirst;
}

void WarnForClients(Given& pool, const PoolConfig& config, std::vector<std::string>& warnings) {
  if (config.order != TaskOrder::kFair) {
    warnings.push_back(pool["queue_order"]->Describe(
        "lets one named client's tasks delay another's; remove it, and the order is fair"));
  }
  if (config.growth == Growth::kQueueFirst && config.max_size > config.core_size) {
    warnings.push_back(pool["growth"]->Describe(
        "adds threads only to a full queue, which named clients cannot fill; remove it"));
  }
}

// Some pools cannot grow as queue_first.
void CheckGrowth(Given& pool, const PoolConfig& config, std::vector<std::string>& warnings) {
  if (pool["growth"] == nullptr || config.growth != Growth::kQueueFirst) return;
  if (config.shared) {
    warnings.push_back(pool["growth"]->Describe(
        "has no effect, since a shared pool grows to max_size whenever there is work"));
  } else if (config.adaptive) {
    pool["growth"]->Fail(
        "cannot be queue_first in an adaptive pool, which grows as threads_first; remove it");
  }
}

}  // namespace

PoolConfig ReadPool(const Node& node, bool has_postgres, Config& server) {
  const std::string worker = server.WorkerOf(node.key);
  std::vector<std::string>& warnings = server.warnings;
  Given pool;
  FindSettings(node, "", pool);
  PoolConfig config;
  for (const auto& [name, app] : server.remote_apps) {
    if (app.pool == node.key) config.remote_app = name;
  }
  PoolChanges given;
  for (const PoolSetting& setting : AllPoolSettings()) {
    if (const Node* value = pool[setting.name]) {
      given.emplace_back(&setting, ReadValue(setting, *value));
    } else {
      config.defaulted.insert(setting.name);
    }
  }

  // Each of these two sizes has a default that follows the other.
  PoolOptions sizes;
  if (config.is_remote()) sizes = {.core_size = 0, .max_size = kNoMaxSize};
  if (const Node* value = pool["core_size"]) sizes.core_size = value->AsInt(0);
  if (const Node* value = pool["max_size"]) sizes.max_size = value->AsInt(0);
  const absl::StatusOr<PoolSettings> defaults = ResolveSettings(sizes);
  Require(pool, defaults.status());
  static_cast<PoolSettings&>(config) = *defaults;
  config.prestart = !worker.empty();
  const bool has_clients = !server.auth.clients.empty();
  if (has_clients) SetDefaultsForClients(config);
  config = WithChanges(config, given);
  if (has_clients) WarnForClients(pool, config, warnings);
  if (const Node* keys = pool["per_key.keys"]) {
    for (const Node& key : keys->AsMap()) config.keys[key.key] = ReadKeyOverrides(key);
  }
  config.shared = config.durable && has_postgres;

  CheckGrowth(pool, config, warnings);
  if (config.burst > 1 && config.rate == 0)
    pool["burst"]->Fail("needs a rate; set one, or remove it");
  if (config.shared) config.growth = Growth::kThreadsFirst;
  // Tasks that are claimed ahead would start before another client's next task.
  if (config.shared && pool["prefetch"] == nullptr && !has_clients) config.prefetch = kMostPrefetch;
  Require(pool, CheckPoolConfig(config, worker));
  const bool never_fills =
      config.queue_capacity == kUnbounded || config.queue_capacity >= server.limits.pending_count;
  if (never_fills && !config.adaptive && !config.is_remote() &&
      config.growth == Growth::kQueueFirst && config.max_size > std::max(config.core_size, 1)) {
    warnings.push_back(pool["max_size"]->Describe(
        "can never be reached, since the queue never fills; set queue_capacity below "
        "limits.pending_count, or set growth: threads_first"));
  }
  return config;
}

}  // namespace threadmill::service
