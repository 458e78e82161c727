// Has replies that are ready together share packets.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "service/grpc/connection_table.h"
#include "service/grpc/tcp_socket.h"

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
    // If one has been closed and its number reused, nothing else has corked that.
    for (const int fd : corked_) SetCorked(fd, false);
    corked_.clear();
    replies_by_port_.clear();
  }

  bool is_coalescing() const { return is_coalescing_; }

  // Only while it is coalescing. `port` is the client's.
  void BeforeReply(int port) {
    if (++replies_by_port_[port] != 2) return;
    for (const int fd : connections_.SocketsFrom(port)) {
      SetCorked(fd, true);
      corked_.push_back(fd);
    }
  }

 private:
  const ConnectionTable& connections_;
  bool is_coalescing_ = false;
  absl::flat_hash_map<int, int> replies_by_port_;
  std::vector<int> corked_;
};

}  // namespace threadmill::service
