#include "service/backends/postgres/postgres_backend.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "service/backends/postgres/calls/bulk_actions.h"
#include "service/backends/postgres/calls/lister.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/claiming/claimer.h"
#include "service/backends/postgres/notifier.h"
#include "service/backends/postgres/shared_job_store.h"
#include "service/backends/postgres/upkeep/sweeper.h"
#include "service/jobs/job_runner.h"
#include "service/jobs/reruns.h"

namespace threadmill::service::postgres {
namespace {

class PostgresBackend final : public Backend {
 public:
  PostgresBackend(const PostgresConfig& config, const BackendContext& context)
      : context_{context, config, [this](Hint hint) { Announce(std::move(hint)); }} {}

  ~PostgresBackend() override {
    subscription_.reset();
    std::vector<BackgroundLoop*> loops = {&batcher_, &leases_, &sweeper_, &notifier_, &jobs_};
    EachClaimer([&](Claimer& claimer) { loops.push_back(&claimer); });
    for (BackgroundLoop* loop : loops) loop->Stop();
    for (BackgroundLoop* loop : loops) loop->Join();
  }

  absl::Status Start() {
    const absl::Status opened = lister_.Open();
    if (absl::IsFailedPrecondition(opened)) return Invalid("postgres: ", opened.message());
    RETURN_IF_ERROR(notifier_.Start("pg-notifier"));
    RETURN_IF_ERROR(leases_.Start("pg-leases"));
    RETURN_IF_ERROR(sweeper_.Start("pg-sweeper"));
    RETURN_IF_ERROR(batcher_.Start("pg-batcher"));
    RETURN_IF_ERROR(jobs_.Start("pg-jobs"));
    const std::vector events = {Event::kConfigApplied, Event::kPoolChanged, Event::kWorkersChanged};
    subscription_.emplace(context_.events, events, [this] {
      batcher_.OnPoolsChanged();
      EachClaimer([](Claimer& claimer) { claimer.OnPoolChanged(); });
    });
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                   const PoolConfig& config) override {
    auto pool = std::make_shared<DurablePool>(name, context_, batcher_);
    RETURN_IF_ERROR(pool->StartExecutor(config));
    auto claimer = std::make_unique<Claimer>(pool, context_, leases_);
    const Lock lock(mutex_);  // So that it misses no event.
    RETURN_IF_ERROR(claimer->Start("pg-claimer"));
    claimers_.push_back(std::move(claimer));
    return pool;
  }

  void Configure(const Config& config, const Pools& pools) override {
    context_.replica.Set({config.limits, config.retention, pools});
    sweeper_.Wake();
    has_follow_ups_ =
        std::ranges::any_of(context_.replica.Get()->DurableRoutes(),
                            [](const auto& route) { return route->follow_up != nullptr; });
    jobs_.Configure(pools);
    DropClaimersNotIn(pools);
  }

  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override {
    ASSIGN_OR_RETURN(Budget::Charge charge,
                     context_.budget.Admit(request.size(), context_.replica.Get()->limits));
    return batcher_.Submit(
        {.request = std::move(request), .charge = std::move(charge), .refusal = otherwise});
  }

  bool Owns(const std::string& id) const override { return id.starts_with(TaskKey::kPrefix); }

  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until) override {
    return batcher_.Find(id, /*follow=*/until == TaskHandle::Until::kEnded);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id) override { return batcher_.Cancel(id); }

  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                          bool count_only) override {
    if (batcher_.is_hung()) return StoreUnavailable();
    return ApplyInBulk(action, selection, count_only, context_);
  }

  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) override {
    if (batcher_.is_hung()) return StoreUnavailable();
    return lister_.List(listing, after);
  }

  absl::Status Rerun(const TaskSelection& selection, bool count_only,
                     RerunResult& result) override {
    if (batcher_.is_hung()) return StoreUnavailable();
    SharedJobStore store(context_, "bulk");
    if (RerunUnsuccessful(selection, count_only, jobs_.pools(), store, result).ok())
      return absl::OkStatus();
    return StoreUnavailable("some tasks may have been run again, and a repeat is safe");
  }
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) override {
    return lister_.FindRequest(id);
  }

  bool IsUp() const override { return batcher_.is_up(); }
  std::int64_t evictions() const override { return sweeper_.evictions(); }

 private:
  void Announce(Hint hint) {
    sweeper_.SweepBy(hint.alarm);
    Deliver(hint);
    for (const auto& result : hint.results) hint.ended.push_back(result->key.number);
    if (!hint.results.empty()) batcher_.OnEnded(std::move(hint.results));
    notifier_.Send(hint);
  }

  void Deliver(const Hint& hint) {
    for (const auto& [handler, span] : hint.holds) Pause(handler, span);
    EachClaimer([&](Claimer& claimer) {
      if (hint.settings_changed) claimer.pool().shared_settings().OnChanged();
      if (hint.settings_changed || hint.queued.contains(claimer.pool().name())) claimer.OnQueued();
    });
    batcher_.OnEnded(hint.ended);
    if (has_follow_ups_ && (!hint.ended.empty() || !hint.results.empty())) jobs_.Wake();
    if (hint.submitted) sweeper_.OnSubmittedFromSql();
    if (hint.cancel_requested) leases_.Wake();
  }

  void Pause(const std::string& handler, Duration span) const {
    const std::shared_ptr<const Replica> replica = context_.replica.Get();
    for (const std::shared_ptr<Pool>& pool : replica->pools) {
      const std::shared_ptr<const Pool::Routes> routes = pool->routes();
      if (!pool->config()->durable || !routes->contains(handler)) continue;
      routes->at(handler)->gate->PauseUntil(context_.clock.After(span));
    }
  }

  void EachClaimer(const std::function<void(Claimer&)>& visit) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    for (const std::unique_ptr<Claimer>& claimer : claimers_) visit(*claimer);
  }

  // The claimer of a stopped pool that is still configured goes on sampling its queue.
  void DropClaimersNotIn(const Pools& pools) ABSL_LOCKS_EXCLUDED(mutex_) {
    std::vector<std::unique_ptr<Claimer>> finished;
    {
      const Lock lock(mutex_);
      for (std::unique_ptr<Claimer>& claimer : claimers_) {
        const bool is_listed =
            std::ranges::count(pools, &claimer->pool(), &std::shared_ptr<Pool>::get) > 0;
        if (claimer->finished() && !is_listed) finished.push_back(std::move(claimer));
      }
      std::erase(claimers_, nullptr);
    }
    for (const std::unique_ptr<Claimer>& claimer : finished) {
      claimer->Stop();
      claimer->Join();
    }
  }

  Context context_;
  Leases leases_{context_};
  RequestBatcher batcher_{context_, leases_};
  Sweeper sweeper_{context_};
  SharedJobStore job_store_{context_, "jobs"};
  JobRunner jobs_{job_store_, context_};
  std::atomic<bool> has_follow_ups_ = false;  // Whether any durable handler has an `on_end`.
  Notifier notifier_{context_.config.url, [this](const Hint& hint) { Deliver(hint); }};
  Lister lister_{context_.config};
  Mutex mutex_;
  std::vector<std::unique_ptr<Claimer>> claimers_ ABSL_GUARDED_BY(mutex_);
  std::optional<EventBus::Subscription> subscription_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const PostgresConfig& config,
                                                     const BackendContext& context) {
  auto backend = std::make_unique<PostgresBackend>(config, context);
  RETURN_IF_ERROR(backend->Start());
  return backend;
}

}  // namespace threadmill::service::postgres
