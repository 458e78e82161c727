#include "service/grpc/receive_guard.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <string>
#include <utility>

#include <grpcpp/server.h>

#include "absl/strings/numbers.h"
#include "service/api/call.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::milliseconds kGuardInterval(5);

// 0 unless `fd` is a connected TCP socket.
int PeerPort(int fd) {
  sockaddr_in6 peer = {};  // Both families keep the port in the same place.
  socklen_t size = sizeof(peer);
  getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
  return peer.sin6_family == AF_INET || peer.sin6_family == AF_INET6 ? ntohs(peer.sin6_port) : 0;
}

int PeerPort(const grpc::ServerContext& call) {
  const std::string peer = call.peer();
  int port = 0;
  return absl::SimpleAtoi(peer.substr(peer.rfind(':') + 1), &port) ? port : 0;
}

std::int64_t BytesReceived(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof(info);
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return static_cast<std::int64_t>(info.tcpi_bytes_received);
}

class SyncCallbacks final : public grpc::Server::GlobalCallbacks {
 public:
  explicit SyncCallbacks(std::shared_ptr<ReceiveGuard> guard) : guard_(std::move(guard)) {}
  void PreSynchronousRequest(grpc::ServerContext* call) override { guard_->Watch(*call); }
  void PostSynchronousRequest(grpc::ServerContext* call) override { guard_->Unwatch(*call); }

 private:
  const std::shared_ptr<ReceiveGuard> guard_;
};

}  // namespace

void ReceiveGuard::OnAccepted(int fd) {
  const int port = PeerPort(fd);
  const Lock lock(mutex_);
  if (fd >= std::ssize(port_by_fd_)) port_by_fd_.resize(fd + 1);
  port_by_fd_[fd] = port;
}

void ReceiveGuard::Watch(grpc::ServerContext& call) {
  const Lock lock(mutex_);
  calls_[&call] = {};
  ScheduleCheck();
}

void ReceiveGuard::Unwatch(grpc::ServerContext& call) {
  const Lock lock(mutex_);
  calls_.erase(&call);
}

void ReceiveGuard::WatchReflection() {
  grpc::Server::SetGlobalCallbacks(new SyncCallbacks(shared_from_this()));
}

void ReceiveGuard::ScheduleCheck() {
  if (calls_.empty() || std::exchange(scheduled_, true)) return;
  clock_.Schedule(clock_.After(kGuardInterval), [self = shared_from_this()] { self->Check(); });
}

void ReceiveGuard::Check() {
  const Lock lock(mutex_);
  std::map<int, std::int64_t> received;  // By port.
  for (auto& [call, watched] : calls_) {
    if (watched.port < 0) watched.port = PeerPort(*call);
    received[watched.port] = 0;
  }
  for (int fd = 0; fd < std::ssize(port_by_fd_); ++fd) {
    const int port = port_by_fd_[fd];
    // gRPC may have closed it, and the number may be something else's by now.
    if (port != 0 && received.contains(port) && PeerPort(fd) == port) {
      received[port] += BytesReceived(fd);
    }
  }
  for (auto& [call, watched] : calls_) {
    if (watched.received_before < 0) watched.received_before = received[watched.port];
    if (received[watched.port] - watched.received_before > kLargestOpenRequest) call->TryCancel();
  }
  scheduled_ = false;
  ScheduleCheck();
}

}  // namespace threadmill::service
