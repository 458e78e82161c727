// The server's metrics.
#pragma once

#include <atomic>
#include <cstdint>

#include "service/monitor/call_metrics.h"
#include "service/monitor/http_metrics.h"
#include "service/pools/pool_registry.h"

namespace threadmill::service {

// Reads counters and snapshots when it is scraped, so it costs tasks nothing. Thread-safe.
class ServiceMetrics {
 public:
  explicit ServiceMetrics(const PoolRegistry& pools) : pools_(pools) {}

  void CountReload(bool applied) {
    ++(applied ? reloads_applied_ : reloads_failed_);
    last_reload_applied_ = applied;
  }

  CallMetrics& calls() { return calls_; }
  HttpMetrics& http() { return http_; }

  Families Collect() const;

 private:
  const PoolRegistry& pools_;
  CallMetrics calls_;
  HttpMetrics http_;
  std::atomic<std::int64_t> reloads_applied_ = 0;
  std::atomic<std::int64_t> reloads_failed_ = 0;
  std::atomic<bool> last_reload_applied_ = true;
};

}  // namespace threadmill::service
