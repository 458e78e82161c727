#include "service/backends/postgres/claim.h"

#include <algorithm>
#include <utility>

namespace threadmill::service::postgres {
namespace {

// The part of a lease in which an attempt may run. The rest is for stopping it.
Duration SafeSpan(Duration lease, Duration kill_grace) {
  return lease - lease / 6 - std::min<Duration>(kill_grace, lease / 3);
}

}  // namespace

Claim::Claim(TaskRow task, std::int64_t fence, std::shared_ptr<const Route> route,
             ServiceClock& clock, Duration lease, Deadline asked)
    : task_(std::move(task)),
      fence_(fence),
      route_(std::move(route)),
      clock_(clock),
      safe_span_(SafeSpan(lease, route_->config.kill_grace)),
      stop_by_(After(safe_span_, asked)),
      attempt_(std::make_shared<AttemptRunner>(*route_, task_.request, clock)) {
  log_.Append(task_.log);
}

void Claim::Run(const std::stop_token& shutdown, Duration waited) {
  {
    const Lock lock(mutex_);
    thread_name_ = Thread::CurrentName();
  }
  GuardLease();
  const std::stop_callback on_shutdown(shutdown, [this] { Stop(StopCause::kShutdown); });
  attempt_->Run(task_.key.ToId(), log_, clock_.Now() - waited);
}

// On a timer, since the thread that renews may be the one that is stuck.
void Claim::GuardLease() {
  if (lapsed()) return Stop(StopCause::kLeaseLost);
  const Lock lock(mutex_);
  lease_timer_ = clock_.Schedule(stop_by_, [weak = weak_from_this()] {
    if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
  });
}

std::string Claim::thread_name() const {
  const Lock lock(mutex_);
  return thread_name_;
}

}  // namespace threadmill::service::postgres
