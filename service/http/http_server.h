// An HTTP server: its listener, and the threads that serve its connections.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "service/api/api.h"
#include "service/api/listener.h"
#include "service/http/router.h"
#include "service/monitor/http_metrics.h"

namespace threadmill::service {

class HttpLoop;

class HttpServer {
 public:
  struct Options {
    std::string listen;
    Router router;
    HttpMetrics* metrics = nullptr;  // Null if its requests and connections are not counted.
    // A server for probes never uses TLS, and has one thread. It makes room for a new connection by
    // closing its oldest, so that silent ones cannot keep a probe out.
    bool is_for_probes = false;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Options& options, Api& api);
  // Closes every connection.
  ~HttpServer();

  // With the port that was chosen, if it was 0.
  std::string address() const { return listener_->address(); }

 private:
  std::vector<std::shared_ptr<HttpLoop>> loops_;
  std::size_t accepted_ = 0;
  std::unique_ptr<Listener> listener_;
};

}  // namespace threadmill::service
