// The HTTP server behind /metrics, /readyz and /livez.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include <prometheus/exposer.h>

#include "absl/status/statusor.h"

namespace threadmill::service {

// The listener lasts as long as the process, because closing it takes up to two seconds.
class MetricsServer {
 public:
  MetricsServer() = default;
  MetricsServer(const MetricsServer&) = delete;
  MetricsServer& operator=(const MetricsServer&) = delete;
  // Waits for a scrape that is under way, and lets go of the metrics and of `is_ready`.
  ~MetricsServer();

  // Call it once in a process. Returns the address, with the port that was chosen if it was 0.
  absl::StatusOr<std::string> Start(const std::string& listen,
                                    std::shared_ptr<prometheus::Collectable> metrics);

  // Until this is called, /readyz says no. `is_ready` is called on other threads.
  void SetReadiness(std::function<bool()> is_ready);

 private:
  static inline prometheus::Exposer* exposer_ = nullptr;
  std::shared_ptr<prometheus::Collectable> metrics_;
};

}  // namespace threadmill::service
