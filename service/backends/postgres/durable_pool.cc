#include "service/backends/postgres/durable_pool.h"

#include <algorithm>

#include "service/backends/load_shedder.h"
#include "service/backends/postgres/admission.h"

namespace threadmill::service::postgres {

absl::StatusOr<TaskRef> DurablePool::Submit(Request& request, std::shared_ptr<const Route> route,
                                            Budget::Charge charge) {
  if (!is_running() && (request.wait || !stores_for_later()))
    return CountRefusal(PoolShutDown(name()));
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

// The claimer stores a pause for every replica. A breaker holds only for this one.
void DurablePool::OnGateChanged(const Route& /*route*/) { context_.announce({.queued = {name()}}); }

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
  return {.queued = queue->counts.queued,
          .scheduled = queue->counts.scheduled,
          .has_work = claiming_,
          .oldest_age = queue->oldest_age,
          .waiting_parents = queue->counts.forked};
}

// The database admits the task. It starts at once if this replica's executor has a slot for it.
Forecast DurablePool::Predict(AttemptEntry entry) const {
  if (batcher_.is_down()) return {StoreUnavailable()};
  const std::shared_ptr<const SharedQueue> queue = queue_.Get();
  const std::shared_ptr<const PoolConfig> settings = config();
  const QueueLimits limits = {name(), *settings, entry.route->limits, queue->shedding_depth};
  const absl::Status fits = limits.Check({.key = *entry.key}, queue->by_client, queue->key_queued);
  if (!fits.ok()) return {fits};
  return {.starts = Pool::Predict(std::move(entry)).starts};
}

void DurablePool::Describe(const std::string& /*key*/, AdmissionState& state) {
  state.usage = queue_.Get()->usage;
  state.is_store_failing = context_.is_failing();
}

}  // namespace threadmill::service::postgres
