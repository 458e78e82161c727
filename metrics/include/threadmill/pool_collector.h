// Pools as Prometheus metrics.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>
#include <prometheus/registry.h>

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
//   collector->Add(pool);
//   exposer.RegisterCollectable(collector);
class PoolCollector final : public prometheus::Collectable {
 public:
  // Exports a `ThreadPoolExecutor` or `ScheduledExecutor` under its name, which must be unique, for
  // as long as it exists.
  template <typename Pool>
  void Add(const std::shared_ptr<Pool>& pool) {
    const std::lock_guard lock(mutex_);
    sources_.emplace_back([weak = std::weak_ptr(pool)]() -> std::optional<NamedPoolStats> {
      const std::shared_ptr<Pool> live = weak.lock();
      if (!live) return std::nullopt;
      return NamedPoolStats{live->name(), live->Stats()};
    });
  }

  std::vector<prometheus::MetricFamily> Collect() const override;

  // For code that can only export a registry, which accepts no collectors: writes the current
  // values into it. Call it before each scrape or push, from one thread at a time.
  void CopyTo(prometheus::Registry& registry) const;

 private:
  mutable std::mutex mutex_;
  // Guarded by `mutex_`. Collecting forgets the pools that are gone.
  mutable std::vector<std::function<std::optional<NamedPoolStats>()>> sources_;
};

}  // namespace threadmill
