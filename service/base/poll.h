// Waiting on descriptors, and for other threads among them.
#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <span>

#include "absl/time/time.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// At most a day.
inline Clock::duration TimeUntil(Deadline deadline) {
  return std::clamp<Clock::duration>(deadline - Clock::now(), {}, std::chrono::hours(24));
}

// A time-out in the form that libcurl takes, rounded up.
inline int MillisecondsUntil(Deadline deadline) {
  return static_cast<int>(
      std::chrono::ceil<std::chrono::milliseconds>(TimeUntil(deadline)).count());
}

// Waits until one of `fds` is ready or `deadline` passes. It may return early with none ready.
inline void Poll(std::span<pollfd> fds, Deadline deadline) {
  const timespec left = absl::ToTimespec(absl::FromChrono(TimeUntil(deadline)));
  ppoll(fds.data(), fds.size(), deadline == kNever ? nullptr : &left, nullptr);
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
