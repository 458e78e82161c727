// Owns the server's parts, and starts, reloads and stops them.
#pragma once

#include <memory>

#include "service/grpc/grpc_server.h"
#include "service/http/http_server.h"
#include "service/monitor/service_metrics.h"
#include "service/server/reloader.h"
#include "service/server/service_core.h"

namespace threadmill::service {

// For one thread. A process may start only one.
class Server {
 public:
  // `apps` has completed `loaded`.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Config& loaded, AppLoader& apps);
  // Gives clients a few seconds to read their replies. Every pool should have terminated.
  ~Server();

  Reloader& reloader() { return *reloader_; }

  // Drains every pool, and asks for the exit. Returns when to give up and call `StopNow`.
  Deadline Drain();
  void StopNow(const char* why);
  bool ShouldExit() const { return core_->api().pools.ShouldExit(); }
  // Logs the tasks that were cut short since `Drain`. Returns their number plus the lost
  // follow-ups.
  std::int64_t ReportExit() const;

  bool is_draining() const { return draining_; }
  EventBus& events() { return core_->api().events; }

 private:
  absl::Status Listen(const Config& config, AppLoader& apps);

  // Each uses those above it.
  std::unique_ptr<ServiceClock> clock_;
  std::unique_ptr<ServiceClock> lease_clock_;
  std::unique_ptr<DeclarationCatalog> declarations_;
  std::unique_ptr<ServiceCore> core_;
  std::unique_ptr<ServiceMetrics> metrics_;
  std::unique_ptr<HttpServer> metrics_server_;
  std::unique_ptr<GrpcServer> grpc_server_;
  std::unique_ptr<HttpServer> http_server_;
  std::unique_ptr<Reloader> reloader_;
  bool draining_ = false;
};

}  // namespace threadmill::service
