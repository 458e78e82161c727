// The pools and handlers that one configuration calls for.
#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "service/backends/backend.h"
#include "service/config/config.h"

namespace threadmill::service {

// What pools and handlers are made with. These outlive them.
struct PoolsContext : BackendContext {
  Backend& BackendOf(const PoolConfig& pool) const { return pool.shared ? *durable : local; }

  Backend& local;
  Backend* durable;  // Null without a database.
};

// Immutable once made. A reload makes the next one, which shares whatever did not change.
struct ConfigSnapshot {
  // Where a handler's tasks go.
  struct Destination {
    std::shared_ptr<const Route> route;
    std::shared_ptr<Pool> pool;
    Backend* backend;
  };

  // By pool, since each has at most one app or worker handler.
  using Handlers = std::map<std::string, std::shared_ptr<Handler>>;

  absl::StatusOr<const Destination*> FindHandler(const std::string& name) const;

  // Makes the apps and worker handlers that `next_config` changes, and waits for a first worker of
  // each to be ready. The old ones go on serving.
  absl::StatusOr<Handlers> TryWorkers(const Config& next_config, const PoolsContext& context,
                                      const std::stop_token& stop) const;

  // Applies `next_config` to the pools that remain, and starts the new pools and handlers; or fails
  // and changes nothing.
  absl::StatusOr<ConfigSnapshot> Next(const Config& next_config, const Handlers& tried,
                                      const PoolsContext& context) const;

  Config config = {};
  std::map<std::string, std::shared_ptr<Pool>> pools = {};
  // An app's route takes no task. It has the workers that the app's functions use.
  std::map<std::string, Destination> apps = {};
  std::map<std::string, Destination> handlers = {};
  std::map<std::string, Schedule> schedules = {};
  Pools removed = {};  // They may still be draining.
  // Every snapshot has the same, so a task that was admitted before a reload sees the new handlers.
  std::shared_ptr<AtomicSnapshot<ForkTargets>> fork_targets =
      std::make_shared<AtomicSnapshot<ForkTargets>>();
};

}  // namespace threadmill::service
