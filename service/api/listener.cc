#include "service/api/listener.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "service/base/log.h"

namespace threadmill::service {
namespace {

// After `accept` fails for want of a descriptor or memory.
constexpr std::chrono::milliseconds kAcceptRetryDelay(10);
constexpr std::chrono::seconds kRefusalWarningInterval(10);

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const std::string& address) {
  auto listener = std::make_unique<Listener>();
  ASSIGN_OR_RETURN(listener->stop_, EventFd::Create());
  ASSIGN_OR_RETURN(listener->address_, Address::Parse(address));
  ASSIGN_OR_RETURN(listener->socket_, listener->address_.Listen());
  return listener;
}

Listener::~Listener() {
  stop_.Set();
  if (socket_ && !address_.unix_path.empty()) unlink(address_.unix_path.c_str());
}

absl::Status Listener::Start(Receiver receiver, bool spares_descriptors) {
  const auto accept =
      std::bind_front(&Listener::AcceptUntilStopped, this, std::move(receiver), spares_descriptors);
  ASSIGN_OR_RETURN(thread_, Thread::Start("listener", accept));
  return absl::OkStatus();
}

void Listener::AcceptUntilStopped(const Receiver& receiver, bool spares_descriptors) const {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto budget = static_cast<std::int64_t>(limit.rlim_cur / 4 * 3);
  Deadline next_warning = {};
  std::array fds = {Readable(stop_.fd()), Readable(socket_.get())};
  for (Poll(fds, kNever); fds[0].revents == 0; Poll(fds, kNever)) {
    const int fd = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
      Poll(std::span(fds).first(1), After(kAcceptRetryDelay));
    } else if (fd < budget || !spares_descriptors) {  // The kernel gives the lowest free number.
      receiver(socket_.get(), fd);
    } else {
      close(fd);
      if (Clock::now() < next_warning) continue;
      next_warning = After(kRefusalWarningInterval);
      Log(Level::kWarning, "refusing connections", {{"descriptors_in_use", budget}});
    }
  }
}

}  // namespace threadmill::service
