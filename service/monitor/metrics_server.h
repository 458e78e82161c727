// The HTTP server behind /metrics, /readyz and /livez.

#pragma once

#include <functional>
#include <memory>
#include <string>

#include <prometheus/collectable.h>

#include "absl/status/statusor.h"

namespace threadmill::service {

// It has one thread, which no client can hold up.
class MetricsServer {
 public:
  // `metrics` must outlive it. It and `is_ready` are called on that thread.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      const std::string& listen, const prometheus::Collectable& metrics,
      std::function<bool()> is_ready);
  virtual ~MetricsServer() = default;

  // With the port that was chosen, if it was 0.
  virtual std::string address() const = 0;
};

}  // namespace threadmill::service
