#include "service/model/pool_settings.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

template <auto kMember>
PoolSetting::Field FieldAt() {
  using T = std::remove_reference_t<decltype(PoolConfig().*kMember)>;
  if constexpr (std::is_same_v<T, Duration>) {
    return {[](const PoolConfig& pool) -> std::int64_t { return (pool.*kMember).count(); },
            [](PoolConfig& pool, std::int64_t n) { pool.*kMember = std::chrono::nanoseconds(n); }};
  } else if constexpr (std::is_same_v<T, double>) {
    return {[](const PoolConfig& pool) { return std::bit_cast<std::int64_t>(pool.*kMember); },
            [](PoolConfig& pool, std::int64_t n) { pool.*kMember = std::bit_cast<double>(n); }};
  } else {
    return {[](const PoolConfig& pool) { return static_cast<std::int64_t>(pool.*kMember); },
            [](PoolConfig& pool, std::int64_t n) { pool.*kMember = static_cast<T>(n); }};
  }
}

absl::Status CheckLimit(const PoolSetting& setting, const PoolConfig& config) {
  const std::int64_t value = setting.field.get(config);
  if (!setting.may_be_none || value == 0) return absl::OkStatus();
  const std::string name = setting.name;
  if (setting.type == PoolSetting::Type::kRate) {
    const auto rate = std::bit_cast<double>(value);
    if (!std::isfinite(rate) || rate < kLeastRate || rate > kMostRate) {
      return Invalid(name, " is ", rate, "; it must be from ", kLeastRate, " to ", kMostRate,
                     " a second, or 0 for no limit");
    }
  }
  if (value < 0) return Invalid(name, " is ", value, "; it must be above 0, or 0 for no limit");
  if (name.starts_with("per_key.") && config.order != TaskOrder::kFair) {
    return Invalid(name, " needs queue_order: fair");
  }
  if (config.queue_capacity == 0 && name != "prefetch") {
    return Invalid(name, " needs a queue for tasks to wait in; set queue_capacity above 0");
  }
  const bool holds_starts = name.ends_with("rate") || name.ends_with("max_running");
  if (holds_starts && config.rejection == RejectionPolicy::kCallerRuns) {
    return Invalid(name,
                   " cannot go with rejection: caller_runs, which runs tasks past any limit; "
                   "choose another policy");
  }
  return absl::OkStatus();
}

// The limits of `per_key.keys` need of a pool what those of `per_key` do.
absl::Status CheckKeyOverrides(const PoolConfig& config) {
  if (config.keys.empty()) return absl::OkStatus();
  PoolConfig highest = config;
  const KeyLimits limits = config.HighestKeyLimits();
  highest.key_rate_per_second = limits.rate.per_second;
  highest.key_max_running = limits.max_running;
  highest.key_max_queued = limits.max_queued;
  for (const PoolSetting& setting : AllPoolSettings()) {
    const absl::Status fits = CheckLimit(setting, highest);
    if (!fits.ok())
      return Invalid("per_key.keys", fits.message().substr(std::strlen(setting.name)));
  }
  return absl::OkStatus();
}

absl::Status CheckPrefetch(const PoolConfig& config) {
  if (config.prefetch == 0) return absl::OkStatus();
  if (config.prefetch > kMostPrefetch) {
    return Invalid("prefetch is ", config.prefetch, "; it must be at most ", kMostPrefetch);
  }
  return config.shared ? absl::OkStatus() : Invalid("prefetch needs a durable pool and postgres");
}

}  // namespace

KeyLimits PoolConfig::LimitsOf(const std::string& key) const {
  const auto found = keys.find(key);
  const KeyOverrides own = found == keys.end() ? KeyOverrides() : found->second;
  return {{own.rate_per_second.value_or(key_rate_per_second)},
          own.max_running.value_or(key_max_running),
          own.max_queued.value_or(key_max_queued)};
}

KeyLimits PoolConfig::HighestKeyLimits() const {
  KeyLimits highest = {{key_rate_per_second}, key_max_running, key_max_queued};
  for (const auto& [key, own] : keys) {
    highest = {{std::max(highest.rate.per_second, own.rate_per_second.value_or(0))},
               std::max(highest.max_running, own.max_running.value_or(0)),
               std::max(highest.max_queued, own.max_queued.value_or(0))};
  }
  return highest;
}

const std::vector<PoolSetting>& AllPoolSettings() {
  using enum PoolSetting::Type;
  using enum PoolSetting::ChangedBy;
  using P = PoolConfig;
  // clang-format off
  static const std::vector<PoolSetting> kSettings = {
      {.name = "core_size", .type = kCount, .field = FieldAt<&P::core_size>(),
       .help = "Threads to keep"},
      {.name = "max_size", .type = kCount, .field = FieldAt<&P::max_size>(),
       .help = "Most threads", .least = 1},
      {.name = "keep_alive", .type = kDuration, .field = FieldAt<&P::keep_alive>(),
       .help = "Idle time after which a spare thread ends"},
      {.name = "allow_core_timeout", .type = kSwitch, .field = FieldAt<&P::allow_core_timeout>(),
       .help = "Let idle core threads end too; =false undoes it"},
      {.name = "prestart", .type = kSwitch, .field = FieldAt<&P::prestart>(),
       .help = "Start the core threads at once; =false undoes it", .changed_by = kReload},
      {.name = "queue_capacity", .type = kCapacity, .field = FieldAt<&P::queue_capacity>(),
       .help = "Most queued tasks; 0 is a hand-off; or unbounded"},
      {.name = "queue_order", .type = kChoice, .field = FieldAt<&P::order>(),
       .changed_by = kRestart, .choices = {"fifo", "lifo", "priority", "fair"},
       .placeholder = "ORDER"},
      {.name = "growth", .type = kChoice, .field = FieldAt<&P::growth>(),
       .choices = {"queue_first", "threads_first"}, .placeholder = "GROWTH"},
      {.name = "rejection", .type = kChoice, .field = FieldAt<&P::rejection>(),
       .choices = {"abort", "caller_runs", "discard", "discard_oldest", "block"},
       .placeholder = "POLICY"},
      {.name = "caller_runs_limit", .type = kCount, .field = FieldAt<&P::caller_runs_limit>(),
       .help = "Most tasks that run outside the pool at once", .changed_by = kReload, .least = 1},
      {.name = "adaptive", .type = kSwitch, .field = FieldAt<&P::adaptive>(),
       .help = "Find the best number of threads; =false undoes it"},
      {.name = "rate", .type = kRate, .field = FieldAt<&P::rate>(),
       .help = "Most starts, such as 100/s or 500/m; or none", .placeholder = "RATE",
       .may_be_none = true},
      {.name = "burst", .type = kCount, .field = FieldAt<&P::burst>(),
       .help = "Most starts at once under the rate", .least = 1},
      {.name = "max_running", .type = kCount, .field = FieldAt<&P::max_running>(),
       .help = "Most tasks in progress; or none", .least = 1, .may_be_none = true},
      {.name = "max_queue_delay", .type = kDuration, .field = FieldAt<&P::max_queue_delay>(),
       .help = "Refuse tasks that would wait longer; or none", .may_be_none = true},
      {.name = "per_key.max_running", .type = kCount, .field = FieldAt<&P::key_max_running>(),
       .help = "Most tasks of one key in progress; or none", .least = 1, .may_be_none = true},
      {.name = "per_key.max_queued", .type = kCount, .field = FieldAt<&P::key_max_queued>(),
       .help = "Most queued tasks of one key; or none", .least = 1, .may_be_none = true},
      {.name = "per_key.rate", .type = kRate, .field = FieldAt<&P::key_rate_per_second>(),
       .help = "Most starts of one key; or none", .placeholder = "RATE", .may_be_none = true},
      {.name = "durable", .type = kSwitch, .field = FieldAt<&P::durable>(),
       .help = "Store every task: in PostgreSQL if there is postgres.url, else in data_dir", .changed_by = kRestart,
       .is_printed = false},
      {.name = "prefetch", .type = kCount, .field = FieldAt<&P::prefetch>(),
       .help = "Most quick tasks that a shared pool claims ahead; or none", .least = 1,
       .may_be_none = true},
      {.name = "paused", .type = kSwitch, .field = FieldAt<&P::paused>(),
       .changed_by = kUpdate, .is_printed = false},
  };
  // clang-format on
  return kSettings;
}

std::string FormatSetting(const PoolSetting& setting, std::int64_t value) {
  using enum PoolSetting::Type;
  if (setting.may_be_none && value == 0) return "none";
  if (setting.type == kChoice) return setting.choices.at(value);
  if (setting.type == kRate) return FormatRate(std::bit_cast<double>(value));
  if (setting.type == kSwitch) return value != 0 ? "true" : "false";
  if (setting.type == kDuration) return FormatDuration(std::chrono::nanoseconds(value));
  return value == kUnbounded ? "unbounded" : std::to_string(value);
}

PoolConfig WithChanges(PoolConfig config, const PoolChanges& changes) {
  for (const auto& [setting, value] : changes) setting->field.set(config, value);
  return config;
}

absl::Status CheckPoolConfig(const PoolConfig& config, const std::string& worker) {
  RETURN_IF_ERROR(ResolveSettings(config, {}).status());
  for (const PoolSetting& setting : AllPoolSettings()) {
    RETURN_IF_ERROR(CheckLimit(setting, config));
  }
  RETURN_IF_ERROR(CheckKeyOverrides(config));
  RETURN_IF_ERROR(CheckPrefetch(config));
  if (config.burst < 1) return Invalid("burst is ", config.burst, "; it must be at least 1");
  if (config.shared && config.rejection != RejectionPolicy::kAbort) {
    return Invalid("rejection must be abort in a shared pool");
  }
  if (config.shared && config.queue_capacity == 0) {
    return Invalid("queue_capacity must be above 0 in a shared pool, where every task is queued");
  }
  if (config.shared && config.growth != Growth::kThreadsFirst) {
    return Invalid("growth must be threads_first in a shared pool");
  }
  if (!worker.empty() && config.rejection == RejectionPolicy::kCallerRuns) {
    return Invalid("rejection cannot be caller_runs, since handler ", worker,
                   " has workers only for the pool's threads");
  }
  if (config.is_remote() && config.rejection == RejectionPolicy::kCallerRuns)
    return Invalid("rejection cannot be caller_runs, since app ", config.remote_app, " is remote");
  if (config.is_remote() && config.adaptive)
    return Invalid("adaptive needs threads, and app ", config.remote_app, " has remote workers");
  return absl::OkStatus();
}

}  // namespace threadmill::service
