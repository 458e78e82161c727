// Applies new configurations, on a thread of its own, since a rollout can take minutes to begin.
#pragma once

#include <memory>
#include <string>

#include "service/base/mutex.h"
#include "service/monitor/service_metrics.h"
#include "service/pools/pool_registry.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

// For one thread.
class Reloader {
 public:
  static absl::StatusOr<std::unique_ptr<Reloader>> Start(PoolRegistry& pools,
                                                         ServiceMetrics& metrics);
  Reloader(PoolRegistry& pools, ServiceMetrics& metrics) : pools_(pools), metrics_(metrics) {}
  ~Reloader() { GiveUp(); }

  // Applies all of what was loaded or none of it, and logs and counts which. An earlier reload that
  // still waits for a worker is given up.
  void Reload(absl::StatusOr<Config> config);
  void GiveUp() { latest_.request_stop(); }

  // Whether the latest reload failed because a worker could not start, and its code has changed
  // since.
  bool HasMendedCode() const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Failed {
    Config config;
    std::string code_stamps;
  };

  void Apply(const absl::StatusOr<Config>& config, const std::stop_token& stop)
      ABSL_LOCKS_EXCLUDED(mutex_);

  PoolRegistry& pools_;
  ServiceMetrics& metrics_;
  std::stop_source latest_;
  mutable Mutex mutex_;
  std::optional<Failed> failed_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<ThreadPoolExecutor> thread_;
};

void LogWarnings(const Config& config);

}  // namespace threadmill::service
