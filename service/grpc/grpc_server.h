// The gRPC server.
#pragma once

#include <memory>
#include <string>

#include "service/api/api.h"
#include "service/config/config.h"
#include "service/monitor/call_metrics.h"

namespace threadmill::service {

class GrpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Config& config, Api& api,
                                                           CallMetrics& metrics);

  // Closes the connections, so the calls should have ended.
  virtual ~GrpcServer() = default;

  // Also serves on that Unix socket, without TLS. Only the first call has an effect.
  virtual absl::Status ListenForApps(const std::string& address) = 0;

  // With the port that was chosen, if it was 0.
  virtual std::string address() const = 0;
};

}  // namespace threadmill::service
