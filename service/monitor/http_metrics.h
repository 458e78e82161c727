// Counts of HTTP requests and connections.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "service/base/mutex.h"
#include "service/monitor/metrics_page.h"

namespace threadmill::service {

// Thread-safe.
class HttpMetrics {
 public:
  // `route` is one of the server's own patterns, and lasts for ever.
  void CountRequest(std::string_view route, int status) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    ++requests_[{route, status}];
  }
  void CountConnections(int change) { connections_ += change; }

  void Collect(MetricsPage& page) const ABSL_LOCKS_EXCLUDED(mutex_) {
    page.Gauge("threadmill_http_connections", "Open connections to http_listen.", connections_);
    const Lock lock(mutex_);
    for (const auto& [labels, count] : requests_) {
      page.Counter("threadmill_http_requests_total", "HTTP requests, by route and status.", count,
                   {{"route", std::string(labels.first)}, {"code", std::to_string(labels.second)}});
    }
  }

 private:
  std::atomic<std::int64_t> connections_ = 0;
  mutable Mutex mutex_;
  std::map<std::pair<std::string_view, int>, std::int64_t> requests_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
