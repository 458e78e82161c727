// Waiting on descriptors, and for other threads among them.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "service/base/fd.h"
#include "service/base/status.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// A time-out in the form that `poll` and libcurl take: rounded up, and at most a day.
inline int MillisecondsUntil(Deadline deadline) {
  const auto left =
      std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours(24));
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

// Waits until one of `fds` is ready or `deadline` passes. It may return early with none ready.
inline void Poll(std::span<pollfd> fds, Deadline deadline) {
  poll(fds.data(), fds.size(), deadline == kNever ? -1 : MillisecondsUntil(deadline));
}

inline pollfd Readable(int fd) { return {.fd = fd, .events = POLLIN, .revents = 0}; }
inline pollfd Writable(int fd) { return {.fd = fd, .events = POLLOUT, .revents = 0}; }

// A descriptor that any thread can make readable.
class Bell {
 public:
  static absl::StatusOr<Bell> Create() {
    Bell bell;
    ASSIGN_OR_RETURN(bell.fd_, Fd::From(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
    return bell;
  }

  void Ring() const { eventfd_write(fd(), 1); }
  void Silence() const {
    eventfd_t rings = 0;
    eventfd_read(fd(), &rings);
  }
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace threadmill::service
