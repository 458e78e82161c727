#include "service/base/status.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

std::int64_t ReadValue(const PoolSetting& setting, const Node& node) {
  using enum PoolSetting::Type;
  if (setting.type == kSwitch) return node.AsBool() ? 1 : 0;
  if (setting.type == kCount) return node.AsInt(setting.least);
  if (setting.type == kDuration) return node.AsDuration().count();
  if (setting.type == kChoice) return static_cast<std::int64_t>(node.AsChoice(setting.choices));
  try {
    return node.Is("unbounded") ? kUnbounded : node.AsInteger(0);
  } catch (const ConfigError& error) {
    throw ConfigError(absl::StrCat(error.what(), ", or the word unbounded"));
  }
}

// The message begins with a key that was given, since no default is at fault.
void Require(const Section& pool, const absl::Status& check) {
  if (check.ok()) return;
  const std::string message = MessageOf(check);
  const std::size_t space = message.find(' ');
  pool[message.substr(0, space)]->Fail(message.substr(space + 1));
}

}  // namespace

PoolConfig ReadPool(const Node& node, const std::string& worker, const Limits& limits,
                    std::vector<std::string>& warnings) {
  std::vector<std::string> keys;
  for (const PoolSetting& setting : AllPoolSettings()) {
    if (setting.is_in_file()) keys.emplace_back(setting.name);
  }
  const Section pool(node, keys);
  PoolConfig config;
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
  if (const Node* value = pool["core_size"]) sizes.core_size = value->AsInt(0);
  if (const Node* value = pool["max_size"]) sizes.max_size = value->AsInt(0);
  const absl::StatusOr<PoolSettings> defaults = ResolveSettings(sizes);
  Require(pool, defaults.status());
  static_cast<PoolSettings&>(config) = *defaults;
  config.prestart = !worker.empty();
  config = WithChanges(config, given);

  if (config.durable && pool["growth"] != nullptr && config.growth == Growth::kQueueFirst) {
    warnings.push_back(pool["growth"]->Describe(
        "has no effect, since a durable pool grows to max_size whenever there is work"));
  }
  if (config.durable) config.growth = Growth::kThreadsFirst;
  Require(pool, CheckPoolConfig(config, worker));
  const bool never_fills =
      config.queue_capacity == kUnbounded || config.queue_capacity >= limits.pending_count;
  if (never_fills && config.growth == Growth::kQueueFirst &&
      config.max_size > std::max(config.core_size, 1)) {
    warnings.push_back(pool["max_size"]->Describe(
        "can never be reached, since the queue never fills; set queue_capacity below "
        "limits.pending_count, or set growth: threads_first"));
  }
  return config;
}

}  // namespace threadmill::service
