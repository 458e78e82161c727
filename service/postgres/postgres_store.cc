#include "service/postgres/postgres_store.h"

#include <optional>
#include <utility>
#include <vector>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/postgres/desk.h"
#include "service/postgres/feeder.h"
#include "service/postgres/herald.h"
#include "service/postgres/lister.h"
#include "service/postgres/sweeper.h"

namespace threadmill::service::postgres {
namespace {

class PostgresStore final : public Store, private Hints {
 public:
  PostgresStore(PostgresConfig config, Control& control, std::unique_ptr<TimerQueue> timers)
      : config_(std::move(config)), control_(control), timers_(std::move(timers)) {}

  ~PostgresStore() override {
    subscription_.reset();
    std::vector<Routine*> routines = {&desk_, &leases_, &sweeper_, &herald_};
    EachFeeder([&](Feeder& feeder) { routines.push_back(&feeder); });
    for (Routine* routine : routines) routine->Stop();
    for (Routine* routine : routines) routine->Join();
  }

  absl::Status Start() {
    const absl::Status opened = lister_.Open();
    if (absl::IsFailedPrecondition(opened)) return Invalid("postgres: ", opened.message());
    RETURN_IF_ERROR(herald_.Start("pg-herald"));
    RETURN_IF_ERROR(leases_.Start("pg-leases"));
    RETURN_IF_ERROR(sweeper_.Start("pg-sweeper"));
    RETURN_IF_ERROR(desk_.Start("pg-desk"));
    subscription_.emplace(control_.news(), [this] {
      desk_.OnPoolsChanged();
      EachFeeder([](Feeder& feeder) { feeder.OnNews(); });
    });
    return absl::OkStatus();
  }

  absl::Status FeedPools() override {
    DropFinishedFeeders();
    for (const std::shared_ptr<Pool>& pool : control_.All()) {
      if (!pool->durable() || pool->Stats().run_state != RunState::kRunning) continue;
      bool fed = false;
      EachFeeder([&](const Feeder& feeder) { fed = fed || &feeder.pool() == pool.get(); });
      if (!fed) {
        RETURN_IF_ERROR(AddFeeder(pool));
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
    desk_.Submit({task, std::move(request), std::move(charge), std::move(route)});
    return task;
  }

  Handle FindRepeat(Request request, absl::Status refusal, Budget::Charge charge) override {
    if (request.request_id.empty()) return Refused(std::move(refusal));
    auto task = std::make_shared<StoredTask>(request.wait);
    desk_.Submit({task, std::move(request), std::move(charge), nullptr, std::move(refusal)});
    return task;
  }

  bool Owns(const std::string& id) const override { return id.starts_with(TaskKey::kPrefix); }

  Handle Find(const std::string& id, TaskHandle::Until until) override {
    return Ask(&Desk::Find, id, until == TaskHandle::Until::kEnded);
  }
  Handle Cancel(const std::string& id) override { return Ask(&Desk::Cancel, id, /*follow=*/true); }

  absl::StatusOr<std::vector<Handle>> List(const TaskFilter& filter,
                                           const std::string& after) override {
    if (desk_.is_hung()) return StoreUnavailable();
    return lister_.List(filter, after);
  }

  bool IsUp() const override { return desk_.is_up(); }
  std::int64_t evictions() const override { return sweeper_.evictions(); }

 private:
  static Handle Refused(absl::Status refusal) {
    auto task = std::make_shared<StoredTask>(/*follow=*/false);
    task->Refuse(std::move(refusal));
    return task;
  }

  Handle Ask(void (Desk::*question)(Lookup), const std::string& id, bool follow) {
    const std::optional<TaskKey> key = TaskKey::Parse(id);
    if (!key) return Refused(UnknownTask(id));
    auto task = std::make_shared<StoredTask>(follow);
    (desk_.*question)({task, *key});
    return task;
  }

  void Queued(const std::string& pool) override { Spread({.queued = {pool}}); }
  void AlarmSet(Duration after) override { sweeper_.SweepBy(After(after)); }
  void CancelRequested() override { Spread({.cancel_requested = true}); }
  void Ended(std::int64_t number) override { Spread({.ended = {number}}); }
  void Ended(std::vector<std::shared_ptr<const TaskRow>> results) override {
    Herald::Bulletin bulletin;
    for (const auto& result : results) bulletin.ended.push_back(result->key.number);
    desk_.OnEnded(std::move(results));
    herald_.Tell(bulletin);
  }

  void Spread(const Herald::Bulletin& bulletin) {
    Hear(bulletin);
    herald_.Tell(bulletin);
  }

  void Hear(const Herald::Bulletin& bulletin) {
    EachFeeder([&](Feeder& feeder) {
      if (bulletin.queued.contains(feeder.pool().name())) feeder.OnQueued();
    });
    desk_.OnEnded(bulletin.ended);
    if (bulletin.cancel_requested) leases_.Ring();
  }

  void EachFeeder(const std::function<void(Feeder&)>& visit) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    for (const std::unique_ptr<Feeder>& feeder : feeders_) visit(*feeder);
  }

  absl::Status AddFeeder(const std::shared_ptr<Pool>& pool) ABSL_LOCKS_EXCLUDED(mutex_) {
    auto feeder = std::make_unique<Feeder>(
        pool, Feeder::Context{config_, control_, leases_, *timers_, *this});
    pool->StartFeeding();
    absl::Status started;
    {
      const Lock lock(mutex_);  // So that it misses no news.
      started = feeder->Start("pg-feeder");
      if (started.ok()) feeders_.push_back(std::move(feeder));
    }
    if (!started.ok()) pool->StopFeeding();
    return started;
  }

  void DropFinishedFeeders() ABSL_LOCKS_EXCLUDED(mutex_) {
    std::vector<std::unique_ptr<Feeder>> finished;
    {
      const Lock lock(mutex_);
      for (std::unique_ptr<Feeder>& feeder : feeders_) {
        if (feeder->finished()) finished.push_back(std::move(feeder));
      }
      std::erase(feeders_, nullptr);
    }
    for (const std::unique_ptr<Feeder>& feeder : finished) {
      feeder->Stop();
      feeder->Join();
    }
  }

  const PostgresConfig config_;
  Control& control_;
  const std::unique_ptr<TimerQueue> timers_;
  Leases leases_{config_};
  Desk desk_{config_.url, control_, leases_, *this};
  Sweeper sweeper_{config_, control_, *this};
  Herald herald_{config_.url, [this](const Herald::Bulletin& bulletin) { Hear(bulletin); }};
  Lister lister_{config_};
  Mutex mutex_;
  std::vector<std::unique_ptr<Feeder>> feeders_ ABSL_GUARDED_BY(mutex_);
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
