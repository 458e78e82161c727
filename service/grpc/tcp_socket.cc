#include "service/grpc/tcp_socket.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace threadmill::service {

int PeerPort(int fd) {
  sockaddr_in6 peer = {};  // Both families keep the port in the same place.
  socklen_t size = sizeof(peer);
  getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
  return peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6 ? ntohs(peer.sin6_port) : 0;
}

std::int64_t BytesReceived(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return static_cast<std::int64_t>(info.tcpi_bytes_received);
}

void SetCorked(int fd, bool is_corked) {
  const int value = is_corked ? 1 : 0;
  setsockopt(fd, IPPROTO_TCP, TCP_CORK, &value, sizeof(value));
}

}  // namespace threadmill::service
