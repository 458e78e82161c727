// Waiting on descriptors, and for other threads among them.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <span>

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
class EventFd {
 public:
  static absl::StatusOr<EventFd> Create() {
    EventFd event;
    ASSIGN_OR_RETURN(event.fd_, Fd::From(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
    return event;
  }

  void Set() const { eventfd_write(fd(), 1); }
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace threadmill::service
