#include "service/backends/postgres/durable_pool.h"

#include <algorithm>

#include "service/backends/load_shedder.h"
#include "service/backends/postgres/calls/queue_limits.h"

namespace threadmill::service::postgres {

absl::StatusOr<TaskRef> DurablePool::Submit(Request& request, std::shared_ptr<const Route> route,
                                            Budget::Charge charge) {
  if (!is_running()) return CountRefusal(PoolShutDown(name()));
  return SubmitReserved(std::move(request), std::move(route), std::move(charge), {});
}

absl::StatusOr<TaskRef> DurablePool::SubmitReserved(Request request,
                                                    std::shared_ptr<const Route> route,
                                                    Budget::Charge charge,
                                                    Reservation /*reservation*/) {
  return batcher_.Submit({.request = std::move(request),
                          .charge = std::move(charge),
                          .pool = shared_from_this(),
                          .route = std::move(route)});
}

void DurablePool::Shutdown() {
  Advance(RunState::kShutdown);
  executor().Shutdown();
}

// Dropping a claim that has not run puts its task back, so none is cut short.
Tasks DurablePool::ShutdownNow() {
  Advance(RunState::kStop);
  executor().ShutdownNow();
  return {};
}

// A pause holds for every replica, and a breaker only for this one.
void DurablePool::OnGateChanged(const Route& route) {
  Hint hint = {.queued = {name()}};
  const Deadline now = context_.clock.Now();
  const Deadline end = route.gate->paused_until();
  const std::shared_ptr<const Routes> current = routes();
  for (const auto& [handler, known] : *current) {
    if (known->gate == route.gate && end > now) hint.holds[handler] = end - now;
  }
  context_.announce(std::move(hint));
}

Duration DurablePool::TimeSinceRelease(const Route& route) const {
  return context_.clock.Now() - std::max(released_at_.load(), route.gate->released_at());
}

void DurablePool::OnClaimerFinished() {
  claiming_ = false;
  OnBackendFinished();
}

void DurablePool::Apply(const PoolConfig& next) {
  if (ReleasesTasks(*config(), next)) released_at_ = context_.clock.Now();
  Pool::Apply(next);
}

Pool::Backlog DurablePool::backlog() const {
  const std::shared_ptr<const SharedQueue> queue = queue_.Get();
  return {.queued = queue->queued,
          .scheduled = queue->scheduled,
          .has_work = claiming_,
          .oldest_age = queue->oldest_age};
}

// The database admits the task. It starts at once if this replica's executor has a slot for it.
Forecast DurablePool::Predict(AttemptEntry entry) const {
  if (batcher_.is_down()) return {StoreUnavailable()};
  const std::shared_ptr<const SharedQueue> queue = queue_.Get();
  const QueueLimits limits(*config(), *entry.route, queue->shedding_depth);
  const QueueLimits::Fit fit = limits.Test(queue->queued, queue->key_queued, queue->unfinished);
  if (fit != QueueLimits::Fit::kAdmitted) return {limits.Explain(fit, *entry.key)};
  return {.starts = Pool::Predict(std::move(entry)).starts};
}

void DurablePool::Describe(const std::string& /*key*/, AdmissionState& state) {
  state.usage = queue_.Get()->usage;
}

}  // namespace threadmill::service::postgres
