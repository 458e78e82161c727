// The thread that carries out one backend's ticks and follow-ups.
#pragma once

#include <atomic>
#include <cstdint>

#include "service/base/background_loop.h"
#include "service/jobs/follow_ups.h"

namespace threadmill::service {

// Wake it when a task that owes a follow-up has ended. Thread-safe.
class JobRunner final : public BackgroundLoop {
 public:
  JobRunner(JobStore& store, const BackendContext& context);

  // With the pools of every backend, before `Event::kConfigApplied`.
  void Configure(const Pools& pools) { pools_.Set({pools.begin(), pools.end()}); }
  // After `HoldTicks`, it makes no tick until `ReleaseTicks`.
  void HoldTicks() { holds_ticks_ = true; }
  void ReleaseTicks() {
    holds_ticks_ = false;
    pools_changed_ = true;
    Wake();
  }
  // Those that still exist.
  Pools pools() const;
  std::int64_t lost_follow_up_count() const { return follow_ups_.lost_count(); }

 private:
  Deadline Step() override;
  // Returns when to look at the schedules again.
  Deadline TickAll();

  JobStore& store_;
  const ServiceClock& clock_;
  AtomicSnapshot<std::vector<std::weak_ptr<Pool>>> pools_;
  FollowUpMaker follow_ups_;
  Deadline next_tick_ = kNever;
  std::atomic<bool> holds_ticks_ = false;
  std::atomic<bool> pools_changed_ = false;
  const EventBus::Subscription subscription_;
};

}  // namespace threadmill::service
