#include "service/api/receive_limiter.h"

#include <algorithm>
#include <utility>

#include "service/api/transport.h"

namespace threadmill::service {
namespace {

// After this a request goes on arriving, but a slow or stalled client no longer holds others up.
constexpr std::chrono::seconds kPermitLifetime(1);
constexpr std::chrono::milliseconds kCheckInterval(200);

}  // namespace

void ReceiveLimiter::Acquire(const Limits& limits, std::function<bool(Permit)> receive) {
  // At their largest, the requests under way come to half of what accepted tasks may hold.
  most_permits_ =
      std::clamp<std::int64_t>(limits.pending_size / 2 / (limits.payload_size + 1), 4, 256);
  waiting_.push_back(std::move(receive));
  Grant();
}

void ReceiveLimiter::Release(Permit permit) {
  granted_.erase(permit);
  Grant();
}

void ReceiveLimiter::Grant() {
  for (; !waiting_.empty() && std::ssize(granted_) < most_permits_; waiting_.pop_front()) {
    if (waiting_.front()(++last_permit_)) granted_[last_permit_] = clock_.After(kPermitLifetime);
  }
  if (waiting_.empty() || std::exchange(timer_set_, true)) return;
  clock_.Schedule(clock_.After(kCheckInterval), [this, loop = loop_.shared_from_this()] {
    loop->Post([this] { ExpirePermits(); });
  });
}

void ReceiveLimiter::ExpirePermits() {
  timer_set_ = false;
  absl::erase_if(granted_, [now = clock_.Now()](const auto& entry) { return entry.second <= now; });
  Grant();
}

}  // namespace threadmill::service
