// Pools as Prometheus metrics.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

#include "absl/status/status.h"
#include "threadmill/pool_stats.h"

namespace threadmill {

struct NamedPoolStats {
  std::string name;
  PoolStats stats;
};

// The `threadmill_pool_*` families, with a `pool` label.
std::vector<prometheus::MetricFamily> PoolMetrics(const std::vector<NamedPoolStats>& pools);

// Takes one snapshot of each pool per scrape, so it costs the pools' tasks nothing. Thread-safe.
//
//   auto collector = std::make_shared<PoolCollector>();
//   absl::Status added = collector->Add(pool);
//   exposer.RegisterCollectable(collector);
class PoolCollector final : public prometheus::Collectable {
 public:
  // Exports a `ThreadPoolExecutor` or `ScheduledExecutor` under its name for as long as it exists.
  // Fails if a live pool has that name. A scrape shares the pool for an instant, so to be sure that
  // it has drained, call `AwaitTermination` rather than relying on its destructor.
  template <typename Pool>
  absl::Status Add(const std::shared_ptr<Pool>& pool) {
    if (pool == nullptr) return absl::InvalidArgumentError("the pool is null");
    return AddSource(pool->name(), {pool, [raw = pool.get()] { return raw->Stats(); }});
  }

  // In order of the pools' names.
  std::vector<prometheus::MetricFamily> Collect() const override;

  // For code that can only export a registry, which accepts no collectors: writes the current
  // values into it. Call it before each scrape or push, from one thread at a time. The series of a
  // pool that is gone keep their last values.
  void CopyTo(prometheus::Registry& registry) const;

 private:
  struct Source {
    std::weak_ptr<const void> pool;
    std::function<PoolStats()> stats;  // Only while `pool` is locked.
  };

  absl::Status AddSource(const std::string& name, Source source);

  mutable std::mutex mutex_;
  // Guarded by `mutex_`. Adding a pool forgets those that are gone.
  std::map<std::string, Source> sources_;
};

}  // namespace threadmill
