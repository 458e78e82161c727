#include "service/postgres/postgres_store.h"

#include <optional>
#include <utility>
#include <vector>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/postgres/claimer.h"
#include "service/postgres/lister.h"
#include "service/postgres/notifier.h"
#include "service/postgres/request_batcher.h"
#include "service/postgres/sweeper.h"

namespace threadmill::service::postgres {
namespace {

class PostgresStore final : public Store, private Hints {
 public:
  PostgresStore(PostgresConfig config, Control& control, std::unique_ptr<TimerQueue> timers)
      : config_(std::move(config)), control_(control), timers_(std::move(timers)) {}

  ~PostgresStore() override {
    subscription_.reset();
    std::vector<BackgroundLoop*> loops = {&batcher_, &leases_, &sweeper_, &notifier_};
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
    subscription_.emplace(control_.news(), [this] {
      batcher_.OnPoolsChanged();
      EachClaimer([](Claimer& claimer) { claimer.OnPoolChanged(); });
    });
    return absl::OkStatus();
  }

  absl::Status FeedPools() override {
    DropFinishedClaimers();
    for (const std::shared_ptr<Pool>& pool : control_.All()) {
      if (!pool->durable() || pool->Stats().run_state != RunState::kRunning) continue;
      bool fed = false;
      EachClaimer([&](const Claimer& claimer) { fed = fed || &claimer.pool() == pool.get(); });
      if (!fed) {
        RETURN_IF_ERROR(AddClaimer(pool));
      }
    }
    return absl::OkStatus();
  }

  Handle Submit(Request request, std::shared_ptr<const Route> route,
                Budget::Charge charge) override {
    if (route->pool->Stats().run_state != RunState::kRunning) {
      route->pool->CountRejection();
      return FindRepeat(std::move(request),
                        Refusal(Reason::kPoolShutDown, IsShutDown(route->pool->name())),
                        std::move(charge));
    }
    auto task = std::make_shared<StoredTask>(request.wait);
    batcher_.Submit({task, std::move(request), std::move(charge), std::move(route)});
    return task;
  }

  Handle FindRepeat(Request request, absl::Status refusal, Budget::Charge charge) override {
    if (request.request_id.empty()) return Refused(std::move(refusal));
    auto task = std::make_shared<StoredTask>(request.wait);
    batcher_.Submit({task, std::move(request), std::move(charge), nullptr, std::move(refusal)});
    return task;
  }

  bool Owns(const std::string& id) const override { return id.starts_with(TaskKey::kPrefix); }

  Handle Find(const std::string& id, TaskHandle::Until until) override {
    return LookUp(&RequestBatcher::Find, id, until == TaskHandle::Until::kEnded);
  }
  Handle Cancel(const std::string& id) override {
    return LookUp(&RequestBatcher::Cancel, id, /*follow=*/true);
  }

  absl::StatusOr<std::vector<Handle>> List(const TaskFilter& filter,
                                           const std::string& after) override {
    if (batcher_.is_hung()) return StoreUnavailable();
    return lister_.List(filter, after);
  }

  bool IsUp() const override { return batcher_.is_up(); }
  std::int64_t evictions() const override { return sweeper_.evictions(); }

 private:
  static Handle Refused(absl::Status refusal) {
    auto task = std::make_shared<StoredTask>(/*follow=*/false);
    task->Refuse(std::move(refusal));
    return task;
  }

  Handle LookUp(void (RequestBatcher::*enqueue)(Lookup), const std::string& id, bool follow) {
    const std::optional<TaskKey> key = TaskKey::Parse(id);
    if (!key) return Refused(UnknownTask(id));
    auto task = std::make_shared<StoredTask>(follow);
    (batcher_.*enqueue)({task, *key});
    return task;
  }

  void Queued(const std::string& pool) override { Broadcast({.queued = {pool}}); }
  void AlarmSet(Duration after) override { sweeper_.SweepBy(After(after)); }
  void CancelRequested() override { Broadcast({.cancel_requested = true}); }
  void Ended(std::int64_t number) override { Broadcast({.ended = {number}}); }
  void Ended(std::vector<std::shared_ptr<const TaskRow>> results) override {
    Notifier::Message message;
    for (const auto& result : results) message.ended.push_back(result->key.number);
    batcher_.OnEnded(std::move(results));
    notifier_.Send(message);
  }

  void Broadcast(const Notifier::Message& message) {
    Deliver(message);
    notifier_.Send(message);
  }

  void Deliver(const Notifier::Message& message) {
    EachClaimer([&](Claimer& claimer) {
      if (message.queued.contains(claimer.pool().name())) claimer.OnQueued();
    });
    batcher_.OnEnded(message.ended);
    if (message.cancel_requested) leases_.Wake();
  }

  void EachClaimer(const std::function<void(Claimer&)>& visit) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    for (const std::unique_ptr<Claimer>& claimer : claimers_) visit(*claimer);
  }

  absl::Status AddClaimer(const std::shared_ptr<Pool>& pool) ABSL_LOCKS_EXCLUDED(mutex_) {
    auto claimer = std::make_unique<Claimer>(
        pool, Claimer::Context{config_, control_, leases_, *timers_, *this});
    pool->StartFeeding();
    absl::Status started;
    {
      const Lock lock(mutex_);  // So that it misses no news.
      started = claimer->Start("pg-claimer");
      if (started.ok()) claimers_.push_back(std::move(claimer));
    }
    if (!started.ok()) pool->StopFeeding();
    return started;
  }

  void DropFinishedClaimers() ABSL_LOCKS_EXCLUDED(mutex_) {
    std::vector<std::unique_ptr<Claimer>> finished;
    {
      const Lock lock(mutex_);
      for (std::unique_ptr<Claimer>& claimer : claimers_) {
        if (claimer->finished()) finished.push_back(std::move(claimer));
      }
      std::erase(claimers_, nullptr);
    }
    for (const std::unique_ptr<Claimer>& claimer : finished) {
      claimer->Stop();
      claimer->Join();
    }
  }

  const PostgresConfig config_;
  Control& control_;
  const std::unique_ptr<TimerQueue> timers_;
  Leases leases_{config_};
  RequestBatcher batcher_{config_.url, control_, leases_, *this};
  Sweeper sweeper_{config_, control_, *this};
  Notifier notifier_{config_.url, [this](const Notifier::Message& message) { Deliver(message); }};
  Lister lister_{config_};
  Mutex mutex_;
  std::vector<std::unique_ptr<Claimer>> claimers_ ABSL_GUARDED_BY(mutex_);
  std::optional<News::Subscription> subscription_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const PostgresConfig& config, Control& control) {
  ASSIGN_OR_RETURN(auto timers, TimerQueue::Create("pg-timers"));
  auto store = std::make_unique<PostgresStore>(config, control, std::move(timers));
  RETURN_IF_ERROR(store->Start());
  return store;
}

}  // namespace threadmill::service::postgres
