// Limits how many large requests are being received at once.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "absl/container/btree_map.h"
#include "service/base/clock.h"
#include "service/model/limits.h"

namespace threadmill::service {

class EventLoop;

// A request's size is known only once it has all come, so a burst of large ones would otherwise be
// in memory together, whatever the limits. For its loop's thread alone.
class ReceiveLimiter {
 public:
  using Permit = std::uint64_t;

  ReceiveLimiter(ServiceClock& clock, EventLoop& loop) : clock_(clock), loop_(loop) {}

  // Calls `receive` now or later, in order of arrival. If that returns true, `Release` must follow.
  void Acquire(const Limits& limits, std::function<bool(Permit)> receive);
  void Release(Permit permit);

 private:
  void Grant();
  void ExpirePermits();

  ServiceClock& clock_;
  EventLoop& loop_;
  std::int64_t most_permits_ = 1;
  std::deque<std::function<bool(Permit)>> waiting_;
  absl::btree_map<Permit, Deadline> granted_;  // With the time at which each stops counting.
  Permit last_permit_ = 0;
  bool timer_set_ = false;
};

}  // namespace threadmill::service
