// A pool whose queue is in the database. Its `Claimer` gives its executor the tasks to run.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "service/backends/pool.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/claiming/direct_claims.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/shared_settings.h"
#include "service/backends/postgres/store/pool_queries.h"

namespace threadmill::service::postgres {

// What the replicas of a pool hold together, as of a moment ago. Its key is the empty one.
struct SharedQueue {
  Counts counts = {};
  CountsByClient by_client = {};
  std::int64_t key_queued = 0;
  LimitUsage usage = {};
  Duration oldest_age = {};
  std::int64_t shedding_depth = kNoLimit;  // At this depth, `max_queue_delay` refuses new tasks.
};

class DurablePool final : public Pool, public std::enable_shared_from_this<DurablePool> {
 public:
  DurablePool(std::string name, const Context& context, RequestBatcher& batcher)
      : Pool(std::move(name), context.clock, context.events),
        context_(context),
        batcher_(batcher) {}
  using Pool::StartExecutor;

  absl::StatusOr<TaskRef> Submit(Request& request, std::shared_ptr<const Route> route,
                                 Budget::Charge charge) override;
  absl::StatusOr<TaskRef> SubmitReserved(Request request, std::shared_ptr<const Route> route,
                                         Budget::Charge charge, Reservation reservation) override;
  absl::Status Share(const PoolChanges& changes, const PoolConfig& in_file) override {
    return shared_.Store(changes, in_file);
  }
  void Shutdown() override;
  Tasks ShutdownNow() override;
  void OnGateChanged(const Route& route) override;
  bool stores_for_later() const override { return context_.is_exiting; }
  std::int64_t put_back_count() const override { return put_back_; }
  std::int64_t released_claim_count() const override { return released_claims_; }

  // The rest is for the backend's other parts.
  SharedSettings& shared_settings() { return shared_; }
  ClaimRoom& claim_room() { return claim_room_; }
  AtomicSnapshot<SharedQueue>& shared_queue() { return queue_; }
  void CountPutBack() { ++put_back_; }
  void CountReleasedClaim() { ++released_claims_; }
  // How long ago the pool's settings or the handler's gate last held the handler's tasks.
  Duration TimeSinceRelease(const Route& route) const;
  // Whether the latest claim got all that the threads had room for.
  void SetWantsThreads(bool wants) { wants_threads_ = wants; }
  void OnClaimerFinished();

 private:
  void Apply(const PoolConfig& next) override;
  Backlog backlog() const override;
  Forecast Predict(AttemptEntry entry) const override;
  void Describe(const std::string& key, AdmissionState& state) override;
  bool wants_threads() const override { return wants_threads_; }

  const Context& context_;
  RequestBatcher& batcher_;
  SharedSettings shared_{*this, context_};
  ClaimRoom claim_room_;
  AtomicSnapshot<SharedQueue> queue_;
  std::atomic<std::int64_t> put_back_ = 0;
  std::atomic<std::int64_t> released_claims_ = 0;
  std::atomic<bool> claiming_ = true;
  std::atomic<bool> wants_threads_ = false;
  std::atomic<Deadline> released_at_ = Deadline();
};

}  // namespace threadmill::service::postgres
