// The HTTP door: its listener, and the threads that serve its connections.
#pragma once

#include <memory>
#include <string>

#include "service/api/api.h"
#include "service/monitor/http_metrics.h"

namespace threadmill::service {

// Destroying it closes every connection.
class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& listen, Api& api,
                                                           HttpMetrics& metrics);
  virtual ~HttpServer() = default;

  // With the port that was chosen, if it was 0.
  virtual std::string address() const = 0;
};

}  // namespace threadmill::service
