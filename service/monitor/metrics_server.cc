#include "service/monitor/metrics_server.h"

#include <CivetServer.h>

#include <exception>
#include <string_view>
#include <utility>

#include "service/base/mutex.h"
#include "service/base/status.h"
#include "service/config/address.h"

namespace threadmill::service {
namespace {

// A connection holds a thread, and a probe must not have to wait for a slow scraper.
constexpr const char* kServerThreads = "8";
// Nor for long behind a connection that says nothing.
constexpr const char* kRequestMilliseconds = "2000";

// Never destroyed, like the listener that reads it.
struct Readiness {
  static Readiness& Get() {
    static auto* const kOnly = new Readiness;
    return *kOnly;
  }

  Mutex mutex;
  std::function<bool()> is_ready ABSL_GUARDED_BY(mutex);
};

bool IsReady() {
  Readiness& readiness = Readiness::Get();
  const Lock lock(readiness.mutex);
  return readiness.is_ready && readiness.is_ready();
}

// Returns the HTTP status, or 0 to pass the request on.
int AnswerProbe(mg_connection* connection) {
  const char* uri = mg_get_request_info(connection)->local_uri;
  const std::string_view path = uri == nullptr ? "" : uri;
  if (path != "/readyz" && path != "/livez") return 0;
  const bool ok = path == "/livez" || IsReady();
  mg_printf(connection, "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
            ok ? "200 OK" : "503 Service Unavailable");
  return ok ? 200 : 503;
}

}  // namespace

void MetricsServer::SetReadiness(std::function<bool()> is_ready) {
  Readiness& readiness = Readiness::Get();
  const Lock lock(readiness.mutex);
  readiness.is_ready = std::move(is_ready);
}

MetricsServer::~MetricsServer() {
  SetReadiness(nullptr);
  if (metrics_) exposer_->RemoveCollectable(metrics_);
}

absl::StatusOr<std::string> MetricsServer::Start(const std::string& listen,
                                                 std::shared_ptr<prometheus::Collectable> metrics) {
  ASSIGN_OR_RETURN(Address address, Address::Parse(listen));
  RETURN_IF_ERROR(address.Listen().status());  // The HTTP server would not say why it cannot.
  CivetCallbacks callbacks;
  callbacks.begin_request = AnswerProbe;
  try {
    exposer_ = new prometheus::Exposer({"listening_ports", listen, "num_threads", kServerThreads,
                                        "request_timeout_ms", kRequestMilliseconds},
                                       &callbacks);
  } catch (const std::exception& error) {
    return Invalid("cannot listen on ", listen, ": ", error.what());
  }
  metrics_ = std::move(metrics);
  exposer_->RegisterCollectable(metrics_);
  address.port = exposer_->GetListeningPorts().at(0);
  return address.ToString();
}

}  // namespace threadmill::service
