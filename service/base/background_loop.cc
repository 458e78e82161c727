#include "service/base/background_loop.h"

#include <array>
#include <utility>

#include "service/base/status.h"

namespace threadmill::service {

absl::Status BackgroundLoop::Start(std::string name) {
  ASSIGN_OR_RETURN(wake_up_, EventFd::Create());
  ASSIGN_OR_RETURN(thread_, Thread::Start(std::move(name), [this] { Run(); }));
  return absl::OkStatus();
}

void BackgroundLoop::Run() {
  while (true) {
    wake_up_.Clear();
    woken_ = false;
    if (stopped_) return;
    const Deadline next = Step();
    std::array fds = {Readable(wake_up_.fd()), Readable(input())};
    if (!woken_) Poll(fds, next);
  }
}

}  // namespace threadmill::service
