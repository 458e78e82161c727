#include "service/grpc/connection_table.h"

#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "service/grpc/tcp_socket.h"

namespace threadmill::service {

int PeerPort(const grpc::ServerContext& call) {
  const std::string peer = call.peer();
  int port = 0;
  return absl::SimpleAtoi(peer.substr(peer.rfind(':') + 1), &port) ? port : 0;
}

void ConnectionTable::OnAccepted(int fd) {
  const int port = PeerPort(fd);
  const Lock lock(mutex_);
  const int earlier = std::exchange(port_by_fd_[fd], port);
  std::erase(fds_by_port_[earlier], fd);
  if (fds_by_port_[earlier].empty()) fds_by_port_.erase(earlier);
  if (port != 0) fds_by_port_[port].push_back(fd);
}

std::vector<int> ConnectionTable::SocketsFrom(int port) const {
  std::vector<int> fds;
  if (const Lock lock(mutex_); fds_by_port_.contains(port)) fds = fds_by_port_.at(port);
  // gRPC may have closed one, and its number may be something else's by now.
  std::erase_if(fds, [port](int fd) { return PeerPort(fd) != port; });
  return fds;
}

}  // namespace threadmill::service
