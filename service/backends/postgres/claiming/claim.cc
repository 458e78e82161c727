#include "service/backends/postgres/claiming/claim.h"

#include <algorithm>
#include <utility>

namespace threadmill::service::postgres {
namespace {

// The part of a lease in which an attempt may run. The rest is for stopping it. An HTTP backend
// works on whenever its call is given up, so nothing is gained by giving that up sooner.
Duration SafeSpan(Duration lease, const HandlerConfig& handler) {
  const Duration stopping =
      std::holds_alternative<HttpConfig>(handler.kind) ? Duration() : handler.kill_grace;
  return lease - lease / 6 - std::min<Duration>(stopping, lease / 3);
}

}  // namespace

Claim::Claim(Terms terms, std::shared_ptr<const Route> route, const Context& context,
             Deadline asked, OnOver on_over)
    : task_(std::move(terms.task)),
      fence_(terms.fence),
      rank_(terms.rank),
      is_ahead_(terms.is_ahead),
      route_(std::move(route)),
      clock_(context.clock),
      due_(clock_.Now() - terms.waited),
      safe_span_(SafeSpan(context.config.lease, route_->config)),
      on_over_(std::move(on_over)),
      stop_by_(After(safe_span_, asked)),
      attempt_(std::make_shared<AttemptRunner>(
          task_.key.ToId(),
          AttemptRunner::Subject{*route_, task_.request, output_, clock_, context.instance,
                                 task_.snapshot.attempt_count})) {
  output_.Restore({task_.log, task_.snapshot.output.log_end}, task_.snapshot.output.history);
}

Claim::Started Claim::StartAttempt(const std::stop_token& shutdown) {
  {
    const Lock lock(mutex_);
    thread_name_ = Thread::CurrentName();
  }
  // What allowed the claim may have changed while it waited.
  if (is_ahead_ && (route_->gate->is_limiting(clock_.Now()) || !route_->handler->CanTakeWork())) {
    attempt_->Withhold();
  }
  GuardLease();
  on_shutdown_.emplace(shutdown, [this] { Stop(StopCause::kShutdown); });
  return {*attempt_, due_};
}

void Claim::OnDone() {
  on_shutdown_.reset();
  on_over_(shared_from_this());
}

std::string Claim::thread_name() const {
  const Lock lock(mutex_);
  return thread_name_;
}

void Claim::GuardLease() {
  if (lapsed()) return Stop(StopCause::kLeaseLost);
  const Lock lock(mutex_);
  lease_timer_ = clock_.Schedule(stop_by_, [weak = weak_from_this()] {
    if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
  });
}

}  // namespace threadmill::service::postgres
