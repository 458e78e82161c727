// A pool whose queue is in the database. Its `Claimer` gives its executor the tasks to run.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "service/backends/load_shedder.h"
#include "service/backends/pool.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/shared_settings.h"

namespace threadmill::service::postgres {

class DurablePool final : public Pool, public std::enable_shared_from_this<DurablePool> {
 public:
  DurablePool(std::string name, const Context& context, RequestBatcher& batcher)
      : Pool(std::move(name), context.clock, context.events),
        context_(context),
        batcher_(batcher) {}
  using Pool::StartExecutor;

  absl::StatusOr<TaskRef> Submit(Request& request, std::shared_ptr<const Route> route,
                                 Budget::Charge charge) override {
    if (!is_running()) return RefuseAsShutDown();
    return SubmitReserved(std::move(request), std::move(route), std::move(charge), {});
  }

  absl::StatusOr<TaskRef> SubmitReserved(Request request, std::shared_ptr<const Route> route,
                                         Budget::Charge charge,
                                         Reservation /*reservation*/) override {
    return batcher_.Submit({.request = std::move(request),
                            .charge = std::move(charge),
                            .pool = shared_from_this(),
                            .route = std::move(route)});
  }

  absl::Status Share(const PoolChanges& changes, const PoolConfig& in_file) override {
    return shared_.Store(changes, in_file);
  }
  SharedSettings& shared_settings() { return shared_; }

  void Shutdown() override {
    Advance(RunState::kShutdown);
    executor().Shutdown();
  }

  // Dropping a claim that has not run puts its task back, so none is cut short.
  Tasks ShutdownNow() override {
    Advance(RunState::kStop);
    executor().ShutdownNow();
    return {};
  }

  // A pause holds for every replica, and a breaker only for this one.
  void OnGateChanged(const Route& route) override {
    Hint hint = {.queued = {name()}};
    const Deadline now = context_.clock.Now();
    const Deadline end = route.gate->paused_until();
    const std::shared_ptr<const Routes> current = routes();
    for (const auto& [handler, known] : *current) {
      if (known->gate == route.gate && end > now) hint.holds[handler] = end - now;
    }
    context_.announce(std::move(hint));
  }

  std::int64_t put_back_count() const override { return put_back_; }
  void CountPutBack() { ++put_back_; }
  std::int64_t released_claim_count() const override { return released_claims_; }
  void CountReleasedClaim() { ++released_claims_; }

  // The depth of the queue at which `max_queue_delay` refuses new tasks.
  std::int64_t shedding_depth() const { return shedding_depth_; }
  void OnSampled(Duration oldest_age, std::int64_t shedding_depth) {
    oldest_age_ = oldest_age;
    shedding_depth_ = shedding_depth;
  }
  // How long ago the pool's settings or the handler's gate last held the handler's tasks.
  Duration TimeSinceRelease(const Route& route) const {
    return context_.clock.Now() - std::max(released_at_.load(), route.gate->released_at());
  }
  // Whether the latest claim got all that the threads had room for.
  void SetWantsThreads(bool wants) { wants_threads_ = wants; }

  void OnClaimerFinished() {
    claiming_ = false;
    OnBackendFinished();
  }

 private:
  void Apply(const PoolConfig& next) override {
    if (ReleasesTasks(*config(), next)) released_at_ = context_.clock.Now();
    Pool::Apply(next);
  }

  Backlog backlog() const override {
    const auto queues = context_.queues.Get();
    const QueueCounts queue = queues->contains(name()) ? queues->at(name()) : QueueCounts();
    return {.queued = queue.queued,
            .scheduled = queue.scheduled,
            .has_work = claiming_,
            .oldest_age = oldest_age_};
  }

  bool wants_threads() const override { return wants_threads_; }

  const Context& context_;
  RequestBatcher& batcher_;
  SharedSettings shared_{*this, context_};
  std::atomic<std::int64_t> put_back_ = 0;
  std::atomic<std::int64_t> released_claims_ = 0;
  std::atomic<bool> claiming_ = true;
  std::atomic<bool> wants_threads_ = false;
  std::atomic<Duration> oldest_age_ = Duration();
  std::atomic<Deadline> released_at_ = Deadline();
  std::atomic<std::int64_t> shedding_depth_ = kNoLimit;
};

}  // namespace threadmill::service::postgres
