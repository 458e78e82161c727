// Accepting connections, for gRPC and HTTP alike. gRPC's own listener stops for good the first time
// descriptors run out.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "service/base/poll.h"
#include "service/config/address.h"
#include "threadmill/thread.h"

namespace threadmill::service {

class Listener {
 public:
  // Takes over a connected, non-blocking socket.
  using Receiver = std::function<void(int listening_fd, int fd)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Open(const std::string& address);
  ~Listener();

  // With `spares_descriptors`, it closes new connections at once while three quarters of the
  // descriptor limit are in use, which leaves the rest for running tasks and for probes.
  absl::Status Start(Receiver receiver, bool spares_descriptors = true);

  // With the port that was chosen, if it was 0.
  std::string address() const { return address_.ToString(); }

 private:
  void AcceptUntilStopped(const Receiver& receiver, bool spares_descriptors) const;

  Address address_;
  Fd socket_;
  EventFd stop_;
  Thread thread_;
};

}  // namespace threadmill::service
