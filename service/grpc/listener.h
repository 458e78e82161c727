// Accepting connections. gRPC's own listener stops for good the first time descriptors run out.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/base/poll.h"
#include "service/config/address.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// Once three quarters of the descriptor limit are in use it closes new connections at once, which
// leaves the rest for running tasks.
class Listener {
 public:
  // Takes over a connected, non-blocking socket.
  using Receiver = std::function<void(int listening_fd, int fd)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Open(Address address);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  absl::Status Start(Receiver receiver);
  // With the port that was chosen, if it was 0.
  const Address& address() const { return address_; }

 private:
  Listener() = default;
  void AcceptUntilStopped(const Receiver& receiver) const;

  Address address_;
  Fd socket_;
  EventFd stop_;
  Thread thread_;
};

}  // namespace threadmill::service
