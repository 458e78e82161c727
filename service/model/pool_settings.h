// A pool's settings, and the one table that describes them. The YAML reader, the flags and their
// help, reloads, UpdatePool and Stats all go by that table.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "threadmill/pool_options.h"

namespace threadmill::service {

// The executor's settings, and the service's own.
struct PoolConfig : PoolSettings {
  bool prestart = false;
  int caller_runs_limit = 64;
  bool durable = false;
  // The settings that the file leaves out, whose defaults may follow others.
  std::set<std::string> defaulted = {};
};

struct PoolSetting {
  enum class Type : std::uint8_t {
    kSwitch,
    kCount,
    kCapacity,  // A count, or `kUnbounded`.
    kDuration,
    kChoice,
  };
  enum class ChangedBy : std::uint8_t { kReloadOrUpdate, kReload, kUpdate, kRestart };
  // A value is a number: 0 or 1, a count, nanoseconds, or a position in `choices`.
  struct Field {
    std::int64_t (*get)(const PoolConfig&);
    void (*set)(PoolConfig&, std::int64_t);
  };

  bool is_in_file() const { return changed_by != ChangedBy::kUpdate; }
  bool is_updatable() const { return changed_by == ChangedBy::kReloadOrUpdate || !is_in_file(); }

  // Its YAML key, its flag and, if clients can see it, its field in the wire's `PoolSettings`.
  const char* name;
  Type type;
  Field field;
  const char* help = "";  // A choice lists its choices instead.
  ChangedBy changed_by = ChangedBy::kReloadOrUpdate;
  int least = 0;                          // For a count.
  std::vector<std::string> choices = {};  // In the order of the enum's values.
  const char* placeholder = "N";          // For a count or a choice, in --help.
  bool is_printed = true;                 // By `threadmill pool update`, if it is on the wire.
};

const std::vector<PoolSetting>& AllPoolSettings();

// Values for some of the settings.
using PoolChanges = std::vector<std::pair<const PoolSetting*, std::int64_t>>;
PoolConfig WithChanges(PoolConfig config, const PoolChanges& changes);

// Checks the settings against one another. `worker` names the pool's worker handler, if it has one.
// An error begins with the name of the setting at fault.
absl::Status CheckPoolConfig(const PoolConfig& config, const std::string& worker);

}  // namespace threadmill::service
