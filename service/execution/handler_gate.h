// Whether a handler's attempts may start, as far as its backend is concerned.

#pragma once

#include <atomic>

#include "threadmill/duration.h"

namespace threadmill::service {

// It outlasts a reload that leaves the handler in its pool. Thread-safe.
class HandlerGate {
 public:
  // No attempt starts before this.
  Deadline closed_until() const { return closed_until_; }

  // It never shortens a hold.
  void HoldUntil(Deadline end) {
    Deadline before = closed_until_;
    while (before < end && !closed_until_.compare_exchange_weak(before, end)) {
    }
  }

 private:
  std::atomic<Deadline> closed_until_ = Deadline::min();
};

}  // namespace threadmill::service
