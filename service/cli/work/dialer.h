// Finds the servers that --connect names, and makes a connection to one.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include <grpcpp/channel.h>

#include "service/cli/work/options.h"

namespace threadmill::service::work {

// One of the addresses that a name stands for.
struct Endpoint {
  Address named;
  std::string target;  // As gRPC writes it, such as ipv4:10.0.0.7:50051.
};

struct Connection {
  std::shared_ptr<grpc::Channel> channel;
  std::string token;
};

// Not thread-safe.
class Dialer {
 public:
  explicit Dialer(const Options& options) : options_(options), access_(options.access) {}

  // Resolves the names anew, which blocks. The order is random, so that workers spread over
  // replicas.
  std::vector<Endpoint> Resolve();
  // Reads the token and the TLS files again. No other channel shares the TCP connection.
  Connection Dial(const Endpoint& endpoint);

  // Logs why the worker has no server, unless it has logged that since the last `OnConnected`.
  void OnFailure(const std::string& address, const std::string& cause);
  void OnConnected(const Endpoint& endpoint);

 private:
  const Options& options_;
  ClientAccess access_;  // The last that could be read.
  std::set<std::string> logged_causes_;
};

}  // namespace threadmill::service::work
