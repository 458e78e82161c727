// Accepting connections, for either door. gRPC's own listener stops for good the first time
// descriptors run out.
#pragma once

#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <utility>

#include "service/base/fd.h"
#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/config/address.h"
#include "threadmill/thread.h"

namespace threadmill::service {

// Once three quarters of the descriptor limit are in use it closes new connections at once, which
// leaves the rest for running tasks.
class Listener {
 public:
  // Takes over a connected, non-blocking socket.
  using Receiver = std::function<void(int listening_fd, int fd)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Open(Address address) {
    std::unique_ptr<Listener> listener(new Listener);
    ASSIGN_OR_RETURN(listener->stop_, EventFd::Create());
    ASSIGN_OR_RETURN(listener->socket_, address.Listen());
    listener->address_ = std::move(address);
    return listener;
  }

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    stop_.Set();
    if (!address_.unix_path.empty()) unlink(address_.unix_path.c_str());
  }

  absl::Status Start(Receiver receiver) {
    ASSIGN_OR_RETURN(thread_, Thread::Start("listener", [this, receiver = std::move(receiver)] {
                       AcceptUntilStopped(receiver);
                     }));
    return absl::OkStatus();
  }

  // With the port that was chosen, if it was 0.
  const Address& address() const { return address_; }

 private:
  // After `accept` fails for want of a descriptor or memory.
  static constexpr std::chrono::milliseconds kAcceptRetryDelay{10};
  static constexpr std::chrono::seconds kWarningInterval{10};

  static std::int64_t DescriptorBudget() {
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<std::int64_t>(limit.rlim_cur / 4 * 3);
  }

  Listener() = default;
  void AcceptUntilStopped(const Receiver& receiver) const {
    const std::int64_t budget = DescriptorBudget();
    Deadline next_warning = {};
    std::array fds = {Readable(stop_.fd()), Readable(socket_.get())};
    for (Poll(fds, kNever); fds[0].revents == 0; Poll(fds, kNever)) {
      const int fd = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (fd < 0) {
        Poll(std::span(fds).first(1), After(kAcceptRetryDelay));
      } else if (fd < budget) {  // The kernel gives out the lowest number that is free.
        receiver(socket_.get(), fd);
      } else {
        close(fd);
        if (Clock::now() < next_warning) continue;
        next_warning = After(kWarningInterval);
        Log(Level::kWarning, "refusing connections", {{"descriptors_in_use", budget}});
      }
    }
  }

  Address address_;
  Fd socket_;
  EventFd stop_;
  Thread thread_;
};

}  // namespace threadmill::service
