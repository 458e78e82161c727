#include "service/grpc/listener.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <utility>

#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

// After `accept` fails for want of a descriptor or memory.
constexpr std::chrono::milliseconds kAcceptRetryDelay(10);
constexpr std::chrono::seconds kWarningInterval(10);

std::int64_t DescriptorBudget() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<std::int64_t>(limit.rlim_cur / 4 * 3);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Address address) {
  std::unique_ptr<Listener> listener(new Listener);
  ASSIGN_OR_RETURN(listener->stop_, EventFd::Create());
  ASSIGN_OR_RETURN(listener->socket_, address.Listen());
  listener->address_ = std::move(address);
  return listener;
}

Listener::~Listener() {
  stop_.Set();
  if (!address_.unix_path.empty()) unlink(address_.unix_path.c_str());
}

absl::Status Listener::Start(Receiver receiver) {
  ASSIGN_OR_RETURN(thread_, Thread::Start("listener", [this, receiver = std::move(receiver)] {
                     AcceptUntilStopped(receiver);
                   }));
  return absl::OkStatus();
}

void Listener::AcceptUntilStopped(const Receiver& receiver) const {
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

}  // namespace threadmill::service
