#include "service/backends/postgres/postgres_backend.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "service/backends/postgres/calls/bulk_actions.h"
#include "service/backends/postgres/calls/lister.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/claiming/claim_loop.h"
#include "service/backends/postgres/claiming/held_claims.h"
#include "service/backends/postgres/forks/shared_fork_store.h"
#include "service/backends/postgres/notifier.h"
#include "service/backends/postgres/shared_job_store.h"
#include "service/backends/postgres/store/replica_queries.h"
#include "service/backends/postgres/upkeep/sweeper.h"
#include "service/jobs/fork_runner.h"
#include "service/jobs/job_runner.h"
#include "service/jobs/reruns.h"

namespace threadmill::service::postgres {
namespace {

// However many pools there are, they share this many connections for their claims.
constexpr int kClaimLoops = 4;

class PostgresBackend final : public Backend {
 public:
  PostgresBackend(const PostgresConfig& config, const BackendContext& context, Reporter report)
      : context_{context, config, [this](Hint hint) { Announce(std::move(hint)); },
                 [this] { return IsFailing(); }},
        sweeper_(context_, std::move(report)) {
    for (int i = 0; i < kClaimLoops; ++i) claim_loops_.emplace_back(context_, claiming_);
  }

  ~PostgresBackend() override {
    subscription_.reset();
    std::vector<BackgroundLoop*> loops = {
        &batcher_, &claiming_.leases, &sweeper_, &notifier_, &jobs_, &forks_};
    for (ClaimLoop& loop : claim_loops_) loops.push_back(&loop);
    for (BackgroundLoop* loop : loops) loop->Stop();
    for (BackgroundLoop* loop : loops) loop->Join();
    fork_store_.Close();
  }

  absl::Status Start() {
    const absl::Status opened = lister_.Open();
    if (absl::IsFailedPrecondition(opened)) return Invalid("postgres: ", opened.message());
    for (ClaimLoop& loop : claim_loops_) RETURN_IF_ERROR(loop.Start("pg-claims"));
    RETURN_IF_ERROR(notifier_.Start("pg-notifier"));
    RETURN_IF_ERROR(claiming_.leases.Start("pg-leases"));
    RETURN_IF_ERROR(sweeper_.Start("pg-sweeper"));
    RETURN_IF_ERROR(batcher_.Start("pg-batcher"));
    RETURN_IF_ERROR(jobs_.Start("pg-jobs"));
    RETURN_IF_ERROR(forks_.Start("pg-forks"));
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
    const auto load = [](const ClaimLoop& loop) { return loop.claimers()->size(); };
    Claimer& claimer = std::ranges::min_element(claim_loops_, {}, load)->Add(pool);
    if (RemoteApp* const remote = pool->remote())
      RETURN_IF_ERROR(remote->Start(std::make_unique<HeldClaims>(claimer, context_)));
    return pool;
  }

  void Configure(const Config& config, const Pools& pools) override {
    context_.replica.Set({config.limits, config.retention, config.auth.shares, pools});
    sweeper_.Wake();
    jobs_.Configure(pools);
    for (ClaimLoop& loop : claim_loops_) loop.DropFinishedUnlessIn(pools);
  }

  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override {
    ASSIGN_OR_RETURN(
        Budget::Charge charge,
        context_.budget.Admit(request.size(), context_.replica.Get()->limits, request.client()));
    return batcher_.Submit(
        {.request = std::move(request), .charge = std::move(charge), .refusal = otherwise});
  }

  bool Owns(const std::string& id) const override { return id.starts_with(TaskKey::kPrefix); }

  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until,
                               const std::string& caller) override {
    return batcher_.Find(id, /*follow=*/until == TaskHandle::Until::kEnded, caller);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id, const std::string& caller) override {
    return batcher_.Cancel(id, caller);
  }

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

  absl::StatusOr<std::vector<ReplicaReport>> ReadReports() override {
    if (batcher_.is_down() || batcher_.is_hung()) return StoreUnavailable();
    const Lock lock(reading_reports_);
    auto reports = ReadOtherReports(report_connection_, context_.instance).Get();
    return reports.ok() ? reports : StoreUnavailable();
  }

  void BeginExit(Deadline /*deadline*/) override { context_.is_exiting = true; }
  bool IsUp() const override { return batcher_.is_up() && !IsFailing(); }
  std::int64_t evictions() const override { return sweeper_.evictions(); }

 private:
  bool IsFailing() const {
    const auto is_failing = [](const auto& part) { return part.connection().is_failing(); };
    return batcher_.is_down() || is_failing(claiming_.leases) ||
           claiming_.spare_connection.is_failing() || is_failing(sweeper_) ||
           is_failing(job_store_) || is_failing(fork_store_) ||
           std::ranges::any_of(claim_loops_, is_failing);
  }

  void Announce(Hint hint) {
    sweeper_.SweepBy(hint.due);
    Deliver(hint);
    for (const auto& result : hint.results) hint.changed.push_back(result->key.number);
    if (!hint.results.empty()) batcher_.OnEnded(std::move(hint.results));
    notifier_.Send(hint);
  }

  void Deliver(const Hint& hint) {
    EachClaimer([&hint](Claimer& claimer) { claimer.OnHint(hint); });
    batcher_.OnChanged(hint.changed);
    if (hint.owes_follow_up) jobs_.Wake();
    if (fork_store_.OnHint(hint)) forks_.Wake();
    if (hint.submitted) sweeper_.SweepBy(Clock::now());
  }

  void EachClaimer(absl::FunctionRef<void(Claimer&)> visit) const {
    for (const ClaimLoop& loop : claim_loops_) {
      const std::shared_ptr<const ClaimLoop::Claimers> claimers = loop.claimers();
      for (const std::shared_ptr<Claimer>& claimer : *claimers) visit(*claimer);
    }
  }

  Context context_;
  ClaimResources claiming_{context_};
  RequestBatcher batcher_{context_};
  Sweeper sweeper_;
  SharedJobStore job_store_{context_, "jobs"};
  JobRunner jobs_{job_store_, context_};
  SharedForkStore fork_store_{context_};
  ForkRunner forks_{fork_store_, context_, [this] { return jobs_.pools(); }};
  Notifier notifier_{context_.config.url, [this](const Hint& hint) { Deliver(hint); }};
  Lister lister_{context_.config};
  Mutex reading_reports_;
  // It opens at the first ListReplicas, which so waits for no search.
  Connection report_connection_ ABSL_GUARDED_BY(reading_reports_){context_.config.url, "replicas"};
  std::deque<ClaimLoop> claim_loops_;
  std::optional<EventBus::Subscription> subscription_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> OpenBackend(const PostgresConfig& config,
                                                     const BackendContext& context,
                                                     Reporter report) {
  auto backend = std::make_unique<PostgresBackend>(config, context, std::move(report));
  RETURN_IF_ERROR(backend->Start());
  return backend;
}

}  // namespace threadmill::service::postgres
