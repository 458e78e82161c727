#include "service/model/pool_settings.h"

#include <type_traits>

#include "service/base/status.h"

namespace threadmill::service {
namespace {

template <auto kMember>
PoolSetting::Field FieldAt() {
  using T = std::remove_reference_t<decltype(PoolConfig().*kMember)>;
  if constexpr (std::is_same_v<T, Duration>) {
    return {[](const PoolConfig& pool) -> std::int64_t { return (pool.*kMember).count(); },
            [](PoolConfig& pool, std::int64_t n) { pool.*kMember = std::chrono::nanoseconds(n); }};
  } else {
    return {[](const PoolConfig& pool) { return static_cast<std::int64_t>(pool.*kMember); },
            [](PoolConfig& pool, std::int64_t n) { pool.*kMember = static_cast<T>(n); }};
  }
}

}  // namespace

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
      {.name = "queue_order", .type = kChoice, .field = FieldAt<&P::queue_order>(),
       .changed_by = kRestart, .choices = {"fifo", "lifo", "priority"}, .placeholder = "ORDER"},
      {.name = "growth", .type = kChoice, .field = FieldAt<&P::growth>(),
       .choices = {"queue_first", "threads_first"}, .placeholder = "GROWTH"},
      {.name = "rejection", .type = kChoice, .field = FieldAt<&P::rejection>(),
       .choices = {"abort", "caller_runs", "discard", "discard_oldest", "block"},
       .placeholder = "POLICY"},
      {.name = "caller_runs_limit", .type = kCount, .field = FieldAt<&P::caller_runs_limit>(),
       .help = "Most tasks that run outside the pool at once", .changed_by = kReload, .least = 1},
      {.name = "durable", .type = kSwitch, .field = FieldAt<&P::durable>(),
       .help = "Keep tasks in PostgreSQL; needs postgres.url in --config", .changed_by = kRestart,
       .is_printed = false},
      {.name = "paused", .type = kSwitch, .field = FieldAt<&P::paused>(),
       .changed_by = kUpdate, .is_printed = false},
  };
  // clang-format on
  return kSettings;
}

PoolConfig WithChanges(PoolConfig config, const PoolChanges& changes) {
  for (const auto& [setting, value] : changes) setting->field.set(config, value);
  return config;
}

absl::Status CheckPoolConfig(const PoolConfig& config, const std::string& worker) {
  RETURN_IF_ERROR(ResolveSettings(config, {}).status());
  if (config.durable && config.rejection != RejectionPolicy::kAbort) {
    return Invalid("rejection must be abort in a durable pool");
  }
  if (config.durable && config.queue_capacity == 0) {
    return Invalid("queue_capacity must be above 0 in a durable pool, where every task is queued");
  }
  if (config.durable && config.growth != Growth::kThreadsFirst) {
    return Invalid("growth must be threads_first in a durable pool");
  }
  if (!worker.empty() && config.rejection == RejectionPolicy::kCallerRuns) {
    return Invalid("rejection cannot be caller_runs, since handler ", worker,
                   " has workers only for the pool's threads");
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
