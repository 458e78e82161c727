// The time that an attempt gets between being asked to stop and being cut off.
#pragma once

#include "service/handlers/handler.h"
#include "threadmill/duration.h"

namespace threadmill::service {

class GracePeriod {
 public:
  explicit GracePeriod(const Attempt& attempt) : attempt_(attempt) {}

  // Starts the period if stop has been requested. Returns true the one time that it does.
  bool Begin() {
    if (begun() || !attempt_.stop.stop_requested()) return false;
    end_ = attempt_.clock.After(attempt_.kill_grace);
    return true;
  }

  bool begun() const { return end_ != kNever; }
  bool over() const { return begun() && attempt_.clock.Now() >= end_; }
  // In real time.
  Deadline block_until() const { return attempt_.clock.BlockUntil(end_); }

 private:
  const Attempt& attempt_;
  Deadline end_ = kNever;
};

}  // namespace threadmill::service
