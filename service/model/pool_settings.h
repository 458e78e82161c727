// A pool's settings, and the one table that describes them. The YAML reader, the flags and their
// help, reloads, UpdatePool and Stats all go by that table.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "service/base/shares.h"
#include "service/model/token_bucket.h"
#include "threadmill/pool_options.h"

namespace threadmill::service {

// Also the default of a durable pool.
inline constexpr int kMostPrefetch = 4096;

// The default `max_size` of a pool of remote workers.
inline constexpr int kNoMaxSize = std::numeric_limits<int>::max();

enum class TaskOrder : std::uint8_t { kFifo, kLifo, kPriority, kFair };

// What applies to the tasks of one key. A limit of 0 is none.
struct KeyLimits {
  TokenBucket::Rate rate;
  int max_running = 0;
  std::int64_t max_queued = 0;
};

// An entry of `per_key.keys`. What it leaves out is as for any other key.
struct KeyOverrides {
  bool operator==(const KeyOverrides&) const = default;

  std::optional<double> rate_per_second = {};
  std::optional<int> max_running = {};
  std::optional<std::int64_t> max_queued = {};
};

// The executor's settings, and the service's own. A limit of 0 is none.
struct PoolConfig : PoolSettings {
  TokenBucket::Rate pool_rate() const { return {rate, burst}; }
  KeyLimits LimitsOf(const std::string& key) const;
  // The highest of each limit, among the keys that have it.
  KeyLimits HighestKeyLimits() const;
  bool limits_starts() const { return rate > 0 || max_running > 0; }
  bool limits_starts_of_keys() const {
    return limits_rates_of_keys() || HighestKeyLimits().max_running > 0;
  }
  bool limits_rates_of_keys() const { return HighestKeyLimits().rate.per_second > 0; }
  bool has_clients() const { return !shares.by_client.empty(); }
  // How many tasks a named client may have queued. It is `kNoLimit` if the queue is unbounded, and
  // in a hand-off, which has no queue to divide.
  std::int64_t QueueShareOf(const std::string& client) const {
    return queue_capacity > 0 ? shares.Part(client, queue_capacity) : kNoLimit;
  }
  // The same, while `max_queue_delay` refuses tasks at that depth.
  std::int64_t SheddingShareOf(const std::string& client, std::int64_t depth) const {
    return shares.Part(client, std::max<std::int64_t>(depth, 1));
  }
  bool is_remote() const { return !remote_app.empty(); }

  TaskOrder order = TaskOrder::kFifo;  // In place of the executor's `queue_order`.
  bool prestart = false;
  int caller_runs_limit = 64;
  bool durable = false;
  bool shared = false;          // It is durable on a server that has `postgres`.
  std::string remote_app = {};  // If it is set, that app's workers take the place of threads.
  int prefetch = 0;
  double rate = 0;
  int burst = 1;
  int max_running = 0;
  Duration max_queue_delay = {};
  double key_rate_per_second = 0;
  int key_max_running = 0;
  std::int64_t key_max_queued = 0;
  std::map<std::string, KeyOverrides> keys = {};
  Shares shares = {};
  // The settings that the file leaves out, whose defaults may follow others.
  std::set<std::string> defaulted = {};
};

struct PoolSetting {
  enum class Type : std::uint8_t {
    kSwitch,
    kCount,
    kCapacity,  // A count, or `kUnbounded`.
    kDuration,
    kRate,
    kChoice,
  };
  enum class ChangedBy : std::uint8_t { kReloadOrUpdate, kReload, kUpdate, kRestart };
  // A value is a number: 0 or 1, a count, nanoseconds, a position in `choices`, or the bits of a
  // rate's `double`.
  struct Field {
    std::int64_t (*get)(const PoolConfig&);
    void (*set)(PoolConfig&, std::int64_t);
  };

  bool is_in_file() const { return changed_by != ChangedBy::kUpdate; }
  bool is_updatable() const { return changed_by == ChangedBy::kReloadOrUpdate || !is_in_file(); }

  // Its YAML key, its flag and, if clients can see it, its field in the wire's `PoolSettings`. A
  // dot parts a section from a key in it.
  const char* name;
  Type type;
  Field field;
  const char* help = "";  // A choice lists its choices instead.
  ChangedBy changed_by = ChangedBy::kReloadOrUpdate;
  int least = 0;                          // For a count.
  std::vector<std::string> choices = {};  // In the order of the enum's values.
  const char* placeholder = "N";          // For a count or a choice, in --help.
  bool may_be_none = false;               // The word stands for 0, which is no limit.
  bool is_printed = true;                 // By `threadmill pool update`, if it is on the wire.
};

const std::vector<PoolSetting>& AllPoolSettings();

// As the configuration would have it.
std::string FormatSetting(const PoolSetting& setting, std::int64_t value);

// Values for some of the settings.
using PoolChanges = std::vector<std::pair<const PoolSetting*, std::int64_t>>;
PoolConfig WithChanges(PoolConfig config, const PoolChanges& changes);

// Checks the settings against one another. `worker` names the pool's worker handler, if it has one.
// An error begins with the name of the setting at fault.
absl::Status CheckPoolConfig(const PoolConfig& config, const std::string& worker);

}  // namespace threadmill::service
