// The gRPC server.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/monitor/call_metrics.h"
#include "service/tasks/task_service.h"

namespace threadmill::service {

class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Config& config, TaskService& tasks,
                                                          CallMetrics& metrics);

  RpcServer() = default;
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;
  // Gives the replies that are owed a few seconds to be sent. Every pool must have terminated.
  virtual ~RpcServer() = default;

  // With the port that was chosen, if it was 0.
  virtual std::string address() const = 0;
};

}  // namespace threadmill::service
