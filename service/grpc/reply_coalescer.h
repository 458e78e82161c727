// Has replies that are ready together share packets.
#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "service/grpc/connection_table.h"

namespace threadmill::service {

// gRPC writes each reply to its socket at once, and the packet costs both sides more than a small
// task does. So a socket that gets several replies in a row is corked until the last. For one
// thread.
class ReplyCoalescer {
 public:
  explicit ReplyCoalescer(const ConnectionTable& connections) : connections_(connections) {}

  // Once this returns, all that `send_replies` wrote is on its way.
  void Coalesce(absl::FunctionRef<void()> send_replies) {
    is_coalescing_ = true;
    send_replies();
    is_coalescing_ = false;
    for (const int fd : corked_) SetCork(fd, 0);
    corked_.clear();
    replies_by_port_.clear();
  }

  void BeforeReply(const grpc::ServerContext& call) {
    if (!is_coalescing_) return;
    const int port = PeerPort(call);
    if (++replies_by_port_[port] != 2) return;
    for (const int fd : connections_.SocketsFrom(port)) {
      SetCork(fd, 1);
      corked_.push_back(fd);
    }
  }

 private:
  // If the socket has been closed and its number reused, clearing a cork that is not set is
  // harmless.
  static void SetCork(int fd, int value) {
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &value, sizeof(value));
  }

  const ConnectionTable& connections_;
  bool is_coalescing_ = false;
  absl::flat_hash_map<int, int> replies_by_port_;
  std::vector<int> corked_;
};

}  // namespace threadmill::service
