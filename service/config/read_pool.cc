#include "service/config/read_pool.h"

#include "service/base/status.h"

namespace threadmill::service {
namespace {

PoolOptions ReadOptions(const Section& pool) {
  PoolOptions options;
  if (const Node* node = pool["core_size"]) options.core_size = node->AsInt(0);
  if (const Node* node = pool["max_size"]) options.max_size = node->AsInt(1);
  if (const Node* node = pool["keep_alive"]) options.keep_alive = node->AsDuration();
  if (const Node* node = pool["allow_core_timeout"]) options.allow_core_timeout = node->AsBool();
  if (const Node* node = pool["queue_capacity"]) {
    try {
      options.queue_capacity = node->Is("unbounded") ? kUnbounded : node->AsInteger(0);
    } catch (const ConfigError& error) {
      throw ConfigError(absl::StrCat(error.what(), ", or the word unbounded"));
    }
  }
  if (const Node* node = pool["queue_order"]) {
    options.queue_order = node->AsEnum<QueueOrder>({"fifo", "lifo", "priority"});
  }
  if (const Node* node = pool["growth"]) {
    options.growth = node->AsEnum<Growth>({"queue_first", "threads_first"});
  }
  if (const Node* node = pool["rejection"]) {
    options.rejection = node->AsEnum<RejectionPolicy>(
        {"abort", "caller_runs", "discard", "discard_oldest", "block"});
  }
  return options;
}

void MakeDurable(const Section& pool, PoolSettings& settings, std::vector<std::string>& warnings) {
  if (settings.rejection != RejectionPolicy::kAbort) {
    pool["rejection"]->Fail("must be abort in a durable pool");
  }
  if (settings.queue_capacity == 0) {
    pool["queue_capacity"]->Fail("must be above 0 in a durable pool, where every task is queued");
  }
  if (pool["growth"] != nullptr && settings.growth == Growth::kQueueFirst) {
    warnings.push_back(pool["growth"]->Describe(
        "has no effect, since a durable pool grows to max_size whenever there is work"));
  }
  settings.growth = Growth::kThreadsFirst;
}

}  // namespace

const std::vector<std::string>& PoolKeys() {
  static const std::vector<std::string> kKeys = {
      "core_size",   "max_size", "keep_alive", "allow_core_timeout", "prestart", "queue_capacity",
      "queue_order", "growth",   "rejection",  "caller_runs_limit",  "durable"};
  return kKeys;
}

PoolConfig ReadPool(const Node& node, bool has_worker, const Limits& limits,
                    std::vector<std::string>& warnings) {
  const Section pool(node, PoolKeys());
  const absl::StatusOr<PoolSettings> settings = ResolveSettings(ReadOptions(pool));
  if (!settings.ok()) {
    // The message begins with the key, which was given, since no default is at fault.
    const std::string message = MessageOf(settings.status());
    const std::size_t space = message.find(' ');
    pool[message.substr(0, space)]->Fail(message.substr(space + 1));
  }
  PoolConfig config = {.settings = *settings,
                       .prestart = has_worker,
                       .core_size_given = pool["core_size"] != nullptr,
                       .max_size_given = pool["max_size"] != nullptr};
  if (const Node* value = pool["prestart"]) config.prestart = value->AsBool();
  if (const Node* value = pool["caller_runs_limit"]) config.caller_runs_limit = value->AsInt(1);
  if (const Node* value = pool["durable"]) config.durable = value->AsBool();
  if (config.durable) MakeDurable(pool, config.settings, warnings);
  if (has_worker && settings->rejection == RejectionPolicy::kCallerRuns) {
    pool["rejection"]->Fail("cannot be caller_runs, since only the pool's threads have workers");
  }
  const bool never_fills =
      settings->queue_capacity == kUnbounded || settings->queue_capacity >= limits.pending_count;
  if (never_fills && config.settings.growth == Growth::kQueueFirst &&
      settings->max_size > std::max(settings->core_size, 1)) {
    warnings.push_back(pool["max_size"]->Describe(
        "can never be reached, since the queue never fills; set queue_capacity below "
        "limits.pending_count, or set growth: threads_first"));
  }
  return config;
}

}  // namespace threadmill::service
