#include "service/monitor/metrics_server.h"

#include <exception>
#include <utility>

#include <prometheus/exposer.h>

#include "service/base/status.h"
#include "service/config/address.h"

namespace threadmill::service {

MetricsServer::~MetricsServer() {
  if (metrics_) exposer_->RemoveCollectable(metrics_);
}

absl::StatusOr<std::string> MetricsServer::Start(const std::string& listen,
                                                 std::shared_ptr<prometheus::Collectable> metrics) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(listen));
  RETURN_IF_ERROR(address.CheckFree());
  try {
    exposer_ = new prometheus::Exposer(listen);
  } catch (const std::exception& error) {
    return Invalid("cannot listen on ", listen, ": ", error.what());
  }
  metrics_ = std::move(metrics);
  exposer_->RegisterCollectable(metrics_);
  address.port = exposer_->GetListeningPorts().at(0);
  return address.ToString();
}

}  // namespace threadmill::service
