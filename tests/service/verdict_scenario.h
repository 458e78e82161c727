// A pool with random settings, whose verdict on each new task is compared with what then happens.
#pragma once

#include <array>
#include <random>
#include <set>
#include <string>

#include "service/backends/postgres/durable_pool.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {

// No task ends unless it is cancelled, and no rate refills, so the pool is still between steps.
class VerdictScenario {
 public:
  // With a `postgres_url` the pool is shared.
  VerdictScenario(unsigned seed, const std::string& postgres_url)
      : random_(seed), is_shared_(!postgres_url.empty()), name_(absl::StrCat("pool", seed)) {
    Config config = {.limits = {.pending_count = OneIn(6) ? 3 : 100}};
    if (is_shared_) config.postgres = {.url = postgres_url, .lease = hours(100)};
    config.pools[name_] = RandomPool();
    config.handlers["sleep"] = {.kind = Builtin::kSleep, .pool = name_, .breaker = {1, hours(10)}};
    config.handlers["wide"] = {.kind = ConcurrentWorker(), .pool = name_, .kill_grace = {}};
    if (config.pools[name_].rejection == RejectionPolicy::kCallerRuns || !OneIn(3)) {
      config.handlers.erase("wide");
    }
    has_worker_ = config.handlers.contains("wide");
    PrepareToRunChildren();
    core_ = Must(ServiceCore::Create(config, clock_, &clock_));
    pool_ = Must(api().pools.Find(name_)).front();
  }

  // Adds each verdict that it meets to `seen`.
  void Play(std::set<std::string>& seen) {
    for (int step = 0; step < 10 && !testing::Test::HasFailure(); ++step) {
      if (OneIn(3)) Disturb();
      const std::string handler = has_worker_ && !OneIn(4) ? "wide" : "sleep";
      Settle();
      const Verdict verdict = pool_->Assess(*pool_->routes()->at(handler), "", api().budget);
      static constexpr std::array kKinds = {"starts ", "queued ", "refused ", "fails "};
      const std::string stated = kKinds.at(static_cast<int>(verdict.kind()));
      SCOPED_TRACE(absl::StrCat("step ", step, ", ", handler, ": ", stated, verdict.message()));
      seen.insert(stated + verdict.reason());
      Check(verdict, handler);
    }
  }

 private:
  int Below(int bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  Api& api() { return core_->api(); }

  // It logs a line for each task, and never answers.
  static WorkerConfig ConcurrentWorker() {
    constexpr const char* kScript = R"(
      exec <"$THREADMILL_REQUESTS" >"$THREADMILL_REPLIES"
      echo '{"ready": true}'
      while read -r line; do id=${line#*\"id\":}; echo "{\"id\": ${id%%,*}, \"log\": \"held\"}"; done)";
    return {.program = {.path = "/bin/sh", .arguments = {"sh", "-c", kScript}}, .concurrency = 3};
  }

  PoolConfig RandomPool() {
    PoolConfig pool = {
        {.core_size = Below(3),
         .max_size = 2 + Below(2),
         .keep_alive = hours(100),
         .queue_capacity = is_shared_ ? 1 + Below(3) : Below(4),
         .growth = is_shared_ ? Growth::kThreadsFirst : static_cast<Growth>(Below(2)),
         .rejection = static_cast<RejectionPolicy>(is_shared_ ? 0 : Below(5))}};
    pool.durable = pool.shared = is_shared_;
    if (OneIn(3)) pool.order = TaskOrder::kLifo;
    pool.caller_runs_limit = 1;
    if (pool.queue_capacity == 0 || pool.rejection == RejectionPolicy::kCallerRuns) return pool;
    constexpr double kDaily = 1.0 / 86'400;
    if (OneIn(5)) pool.rate = kDaily;
    if (OneIn(5)) pool.max_running = 1 + Below(2);
    if (OneIn(3) && !is_shared_) pool.max_queue_delay = seconds(30);
    if (OneIn(2)) return pool;
    pool.order = TaskOrder::kFair;
    if (OneIn(4)) pool.key_rate_per_second = kDaily;
    if (OneIn(3)) pool.key_max_running = 1;
    if (OneIn(2)) pool.key_max_queued = 1;
    return pool;
  }

  void Disturb() {
    const std::shared_ptr<const Route> route = pool_->routes()->at("sleep");
    const int choice = Below(13);
    if (choice < 3) {
      Must(api().pools.Update(name_, {{Setting("paused"), !pool_->config()->paused}}));
    } else if (choice < 6) {
      Submit("sleep", "another key").IgnoreError();
    } else if (choice < 8 && !is_shared_) {
      clock_.Advance(seconds(31));
    } else if (choice < 10) {
      // A task that was blocked cannot be cancelled until it is admitted.
      ASSERT_TRUE(TickUntil([&] {
        Must(TaskRouter(api().pools)
                 .ApplyToAll(BulkAction::kCancel, {.pool = name_, .handler = "sleep"}, false));
        return RunningTasks("sleep").empty();
      }));
    } else if (choice < 12) {
      choice == 10 ? route->gate->PauseUntil(clock_.After(hours(10)))
                   : static_cast<void>(route->gate->OnFailure(clock_.Now()));
      pool_->OnGateChanged(*route);
    } else {
      pool_->Shutdown();
    }
  }

  absl::StatusOr<TaskRef> Submit(const std::string& handler, const std::string& key = "") {
    ASSIGN_OR_RETURN(
        TaskRef task,
        TaskRouter(api().pools).Submit({.handler = handler, .payload = "1000h", .key = key}));
    task->Start();
    if (is_shared_) return Await(task, TaskHandle::Until::kAdmitted);
    RETURN_IF_ERROR(task->refusal());
    return task;
  }

  void Check(const Verdict& verdict, const std::string& handler) {
    const absl::StatusOr<TaskRef> task = Submit(handler);
    if (verdict.kind() == Verdict::Kind::kRefused) {
      EXPECT_THAT(task, IsRefused(ReasonOf(verdict.refusal)));
      return;
    }
    ASSERT_THAT(task, test::IsOk());
    const auto state = [&] {
      constexpr auto kKnown = TaskHandle::Until::kKnown;
      return (is_shared_ ? Must(Await(TaskRouter(api().pools).Find((*task)->id(), kKnown), kKnown))
                         : *task)
          ->state();
    };
    if (verdict.kind() == Verdict::Kind::kStarts) {
      EXPECT_TRUE(TickUntil([&] { return state() == TaskState::kRunning; }));
      return;
    }
    Settle();
    if (verdict.cause == Verdict::Cause::kNoWorker) return;  // It may start once one has loaded.
    EXPECT_EQ(state(),
              verdict.kind() == Verdict::Kind::kFails ? TaskState::kDiscarded : TaskState::kQueued);
  }

  // A claimer waits on the clock between its steps.
  template <typename F>
  bool TickUntil(F condition) {
    return Eventually([&] {
      if (is_shared_) clock_.Advance(milliseconds(100));
      return condition();
    });
  }

  // Whether each task that is running in a worker has reached it.
  std::vector<bool> RunningTasks(const std::string& handler) {
    std::vector<bool> reached;
    const TaskListing listing = {
        {.pool = name_, .handler = handler, .states = {TaskState::kRunning}}};
    Must(TaskRouter(api().pools).List(listing, "", [&](const TaskHandle& task) {
      reached.push_back(task.request().handler == "sleep" || task.snapshot().output.log_end > 0);
      return true;
    }));
    return reached;
  }

  // Waits until every task that can start has, and the pool's figures show it.
  void Settle() {
    const auto is_still = [&] {
      const std::vector<bool> reached = RunningTasks("");
      const Pool::Figures stats = pool_->Stats();
      const std::int64_t outside = std::ssize(reached) - stats.running_task_count;
      const bool may_run_outside = stats.settings.rejection == RejectionPolicy::kCallerRuns;
      const bool is_loading =
          has_worker_ && pool_->routes()->at("wide")->handler->readiness() == Readiness::kLoading;
      return !is_loading && std::ranges::count(reached, false) == 0 &&
             (outside == 0 || (outside == 1 && may_run_outside)) &&
             std::ranges::all_of(pool_->workers()->List(),
                                 [](auto& worker) { return worker.is_ready; });
    };
    for (int calm = 0; calm < (is_shared_ ? 3 : 1); ++calm) {
      if (is_shared_) AwaitSample();
      if (!is_still()) calm = -1;
      ASSERT_TRUE(TickUntil(is_still));
    }
  }

  // The claimer looks for tasks before each sample.
  void AwaitSample() {
    auto& queue = static_cast<postgres::DurablePool&>(*pool_).shared_queue();
    const auto before = queue.Get();
    ASSERT_TRUE(TickUntil([&] { return queue.Get() != before; }));
  }

  std::mt19937 random_;
  const bool is_shared_;
  const std::string name_;
  bool has_worker_ = false;
  test::ManualClock clock_;
  std::unique_ptr<ServiceCore> core_;
  std::shared_ptr<Pool> pool_;
};

}  // namespace threadmill::service
