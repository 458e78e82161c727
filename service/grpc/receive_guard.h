// Cuts off calls that send too large a message.

#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include <grpcpp/server_context.h>

#include "service/base/clock.h"
#include "service/base/mutex.h"
#include "service/grpc/connection_table.h"

namespace threadmill::service {

// gRPC shows nothing of a message until it has all come, so this asks the kernel how much the
// call's TCP connection has received meanwhile. Thread-safe.
class ReceiveGuard : public std::enable_shared_from_this<ReceiveGuard> {
 public:
  // `connections` must outlive the calls that it watches.
  // It looks at each of them once in `interval`.
  ReceiveGuard(ServiceClock& clock, const ConnectionTable& connections, std::int64_t limit,
               Duration interval)
      : clock_(clock), connections_(connections), limit_(limit), interval_(interval) {}

  // Between these, the call is cancelled if its connection receives over `limit` bytes.
  void Watch(grpc::ServerContext& call) ABSL_LOCKS_EXCLUDED(mutex_);
  void Unwatch(grpc::ServerContext& call) ABSL_LOCKS_EXCLUDED(mutex_);

  // Watches reflection, which is all that gRPC serves on threads of its own. Call it once.
  void WatchReflection();

 private:
  struct Watched {
    int port = -1;  // The client's; unknown until the first check.
    std::int64_t received_before = -1;
  };

  void Check() ABSL_LOCKS_EXCLUDED(mutex_);
  void ScheduleCheck() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ServiceClock& clock_;
  const ConnectionTable& connections_;
  const std::int64_t limit_;
  const Duration interval_;
  Mutex mutex_;
  std::map<grpc::ServerContext*, Watched> calls_ ABSL_GUARDED_BY(mutex_);
  bool scheduled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service
