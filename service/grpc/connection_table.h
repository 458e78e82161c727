// Finds the socket that a call came on, which gRPC does not tell.
#pragma once

#include <vector>

#include <grpcpp/server_context.h>

#include "absl/container/flat_hash_map.h"
#include "service/base/mutex.h"

namespace threadmill::service {

// The client's TCP port, or 0 if it has none.
int PeerPort(const grpc::ServerContext& call);

// It is not told when gRPC closes a socket, and it has at most an entry for each descriptor.
// Thread-safe.
class ConnectionTable {
 public:
  void OnAccepted(int fd) ABSL_LOCKS_EXCLUDED(mutex_);

  // The open sockets whose client has that port. Clients on several hosts may share one.
  std::vector<int> SocketsFrom(int port) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  mutable Mutex mutex_;
  absl::flat_hash_map<int, int> port_by_fd_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<int, std::vector<int>> fds_by_port_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
