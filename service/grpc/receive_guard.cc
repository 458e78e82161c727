#include "service/grpc/receive_guard.h"

#include <utility>

#include <grpcpp/server.h>

#include "service/base/log.h"
#include "service/grpc/tcp_socket.h"

namespace threadmill::service {
namespace {

class SyncCallbacks final : public grpc::Server::GlobalCallbacks {
 public:
  explicit SyncCallbacks(std::shared_ptr<ReceiveGuard> guard) : guard_(std::move(guard)) {}
  void PreSynchronousRequest(grpc::ServerContext* call) override { guard_->Watch(*call); }
  void PostSynchronousRequest(grpc::ServerContext* call) override { guard_->Unwatch(*call); }

 private:
  const std::shared_ptr<ReceiveGuard> guard_;
};

}  // namespace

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
  clock_.Schedule(clock_.After(interval_), [self = shared_from_this()] { self->Check(); });
}

void ReceiveGuard::Check() {
  const Lock lock(mutex_);
  std::map<int, std::int64_t> received;  // By port.
  for (auto& [call, watched] : calls_) {
    if (watched.port < 0) watched.port = PeerPort(*call);
    received[watched.port] = 0;
  }
  for (auto& [port, bytes] : received) {
    for (const int fd : connections_.SocketsFrom(port)) bytes += BytesReceived(fd);
  }
  for (auto& [call, watched] : calls_) {
    if (watched.received_before < 0) watched.received_before = received[watched.port];
    if (received[watched.port] - watched.received_before <= limit_) continue;
    call->TryCancel();
    static LogLimiter limiter;
    if (const std::optional<std::int64_t> omitted = limiter.Admit()) {
      Log(Level::kWarning, "call cut off for too large a message",
          {{"peer", call->peer()}, {"limit", limit_}, {"omitted", *omitted}});
    }
  }
  scheduled_ = false;
  ScheduleCheck();
}

}  // namespace threadmill::service
