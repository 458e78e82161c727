// Several clients and an operator act at random on one service. Whatever the order, every accepted
// task ends exactly once, every waiter hears of it, and the counters add up.
#include <atomic>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "service/backends/local/local_task.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using std::chrono::microseconds;

constexpr int kClients = 3;
constexpr int kSteps = 150;

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}
  int Below(int bound) { return std::uniform_int_distribution(0, bound - 1)(random_); }
  bool OneIn(int odds) { return Below(odds) == 0; }
  Duration Moment() { return microseconds(1 + Below(500)); }
  Duration Sometimes() { return OneIn(4) ? Moment() : Duration(); }

 private:
  std::mt19937 random_;
};

// It echoes in two pieces, fails a payload of five bytes, and dies of one of six.
WorkerConfig RandomWorker(Dice& dice) {
  constexpr const char* kScript = R"(
    exec <"$THREADMILL_REQUESTS" >"$THREADMILL_REPLIES"
    echo '{"ready": true}'
    while read -r rest; do
      while [ "$rest" != "${rest#*\"id\":}" ]; do
        rest=${rest#*\"id\":} id=${rest%%,*} rest=${rest#*\"payload\":} payload=${rest%%,*}
        echo "{\"id\": $id, \"chunk\": \"IQ==\"}"
        case $payload in
          '"eHh4eHh4"') exit 0 ;;
          '"eHh4eHg="') echo "{\"id\": $id, \"error\": \"five\"}" ;;
          *) echo "{\"id\": $id, \"output\": $payload}" ;;
        esac
      done
    done)";
  const bool batches = dice.OneIn(2);
  return {.program = {.path = "/bin/sh", .arguments = {"sh", "-c", kScript}},
          .max_tasks = dice.OneIn(3) ? 1 + dice.Below(9) : 0,
          .batch_size = batches ? 1 + dice.Below(5) : 0,
          .batch_wait = batches ? dice.Sometimes() : Duration(),
          .concurrency = batches ? 1 : 2 + dice.Below(5)};
}

void AddRandomLimits(Dice& dice, PoolConfig& pool) {
  pool.rate = 5000.0 * dice.Below(3);
  pool.max_running = dice.Below(3);
  pool.max_queue_delay = dice.Sometimes();
  if (pool.order != TaskOrder::kFair) return;
  pool.key_rate_per_second = 2000.0 * dice.Below(3);
  pool.key_max_running = dice.Below(3);
  pool.key_max_queued = dice.Below(4);
}

// `echo` fails on a payload past the output limit, and `sleep` can time out, so both are retried.
// Pool `extra` comes and goes, so only `default` can be audited to the end.
Config RandomConfig(Dice& dice, TaskOrder order, bool has_workers) {
  const PoolSettings settings = {.core_size = dice.Below(3),
                                 .max_size = 2 + dice.Below(3),
                                 .keep_alive = dice.Moment(),
                                 .allow_core_timeout = dice.OneIn(2),
                                 .queue_capacity = dice.Below(8) - 1,
                                 .growth = static_cast<Growth>(dice.Below(2)),
                                 .rejection = static_cast<RejectionPolicy>(dice.Below(5))};
  const RetryConfig retry = {1 + dice.Below(3), dice.Moment(), microseconds(500)};
  Config config = {.limits = {.output_size = 4, .pending_count = 20 + dice.Below(200)},
                   .retention = {.request_id_age = {}, .count = dice.Below(100)}};
  PoolConfig& pool = config.pools["default"] = {settings, order};
  pool.caller_runs_limit = 1 + dice.Below(2);
  pool.adaptive = dice.OneIn(4);
  if (pool.queue_capacity != 0 && pool.rejection != RejectionPolicy::kCallerRuns && dice.OneIn(2)) {
    AddRandomLimits(dice, pool);
  }
  config.handlers["echo"] = {.kind = Builtin::kEcho, .retry = retry};
  config.handlers["sleep"] = {.kind = Builtin::kSleep,
                              .timeout = dice.Sometimes(),
                              .kill_grace = dice.Sometimes(),
                              .retry = retry};
  if (has_workers) {
    config.pools["default"].rejection =
        static_cast<RejectionPolicy>(std::array{0, 2, 3, 4}.at(dice.Below(4)));
    config.limits.output_size = kMiB;
    config.handlers["echo"] = {.kind = RandomWorker(dice),
                               .timeout = dice.OneIn(4) ? dice.Moment() : Duration(),
                               .kill_grace = std::chrono::milliseconds(dice.Below(5)),
                               .retry = retry,
                               .retry_neighbours = !dice.OneIn(4)};
  }
  if (dice.OneIn(2)) {
    config.pools["extra"] = config.pools["default"];
    config.handlers["extra"] = {.kind = Builtin::kSleep, .pool = "extra", .retry = retry};
  }
  return config;
}

Request RandomRequest(Dice& dice) {
  if (dice.OneIn(8)) {
    return {.handler = "sleep", .payload = "100us", .request_id = std::to_string(dice.Below(10))};
  }
  const bool echo = dice.OneIn(2);
  const char* sleeper = dice.OneIn(4) ? "extra" : "sleep";
  return {.handler = echo ? "echo" : sleeper,
          .payload = echo ? std::string(dice.Below(7), 'x') : FormatDuration(dice.Moment()),
          .key = std::to_string(dice.Below(3)),
          .timeout = dice.Sometimes(),
          .queue_timeout = dice.Sometimes(),
          .priority = dice.Below(3),
          .wait = dice.OneIn(2),
          .delay = dice.Sometimes()};
}

struct Waiter {
  std::shared_ptr<LocalTask> task;
  LocalTask::Until until;
  std::optional<LocalTask::WatchId> watch = {};
  bool left = false;
  std::atomic<int> wakes = 0;
  std::atomic<TaskState> woken_in = TaskState::kQueued;
  std::optional<std::string> output = {};  // What the task must give if it succeeds.
  std::atomic<int> changes = 0;
  ChangeListener listener = std::make_shared<std::function<void()>>([this] { ++changes; });
  bool followed_in_time = false;
};

void Watch(Waiter& waiter) {
  const auto wake = [&waiter] {
    waiter.woken_in = waiter.task->state();
    ++waiter.wakes;
  };
  waiter.watch = waiter.task->Watch(waiter.until, wake);
  if (!waiter.watch) wake();
  waiter.task->Follow(waiter.listener);
  waiter.followed_in_time = !IsFinal(waiter.task->state());
}

void ActAsClient(Api& service, Dice& dice, std::deque<Waiter>& waiters) {
  if (waiters.empty() || !dice.OneIn(3)) {
    const Request request = RandomRequest(dice);
    const auto task = TaskRouter(service.pools).Submit(Request(request));
    if (!task.ok()) return;
    (*task)->Start();
    Watch(waiters.emplace_back(
        std::static_pointer_cast<LocalTask>(*task),
        request.wait ? LocalTask::Until::kEnded : LocalTask::Until::kAdmitted));
    if (request.handler == "echo") waiters.back().output = request.payload;
    return;
  }
  const int recent = std::min(static_cast<int>(waiters.size()), 4);
  Waiter& chosen = *(waiters.rbegin() + dice.Below(recent));
  if (dice.OneIn(2)) {
    if (const auto task = TaskRouter(service.pools).Cancel(chosen.task->id()); task.ok()) {
      Watch(waiters.emplace_back(chosen.task, LocalTask::Until::kEnded));
    }
  } else if (dice.OneIn(3)) {
    chosen.task->SetHeld(true);
    std::this_thread::sleep_for(dice.Sometimes());
    chosen.task->SetHeld(false);
  } else if (chosen.watch && !std::exchange(chosen.left, true)) {
    chosen.task->Unwatch(*chosen.watch, TaskHandle::Leaver::kSubmitter);
  } else {
    std::this_thread::sleep_for(dice.Moment());  // Lets tasks and timers catch up.
  }
}

void ActAsOperator(Api& service, Dice& dice, TaskOrder order, bool has_workers) {
  // A random change may well be invalid, and then it must change nothing.
  if (dice.OneIn(2)) {
    service.pools.Apply(RandomConfig(dice, order, has_workers)).IgnoreError();
  } else {
    const PoolChanges update = {{Setting("core_size"), dice.Below(3)},
                                {Setting("max_size"), 1 + dice.Below(4)},
                                {Setting("paused"), dice.OneIn(4) ? 1 : 0}};
    service.pools.Update("default", update).IgnoreError();
  }
  const auto is_admitted = [](const TaskHandle& task) { return task.refusal().ok(); };
  EXPECT_EQ(Must(TaskRouter(service.pools).List({}, "", is_admitted)), "");
}

class Scenario {
 public:
  explicit Scenario(unsigned seed)
      : seed_(seed),
        dice_(seed),
        order_(static_cast<TaskOrder>(seed % 4)),
        service_(Must(
            ServiceCore::Create(RandomConfig(dice_, order_, has_workers()), *clock_, nullptr))) {}

  // The shutdown comes while the clients are still at work.
  void Play() {
    std::atomic<int> steps = 0;
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients.emplace_back([this, &steps, i] {
        Dice dice(seed_ * 100 + i);
        for (int step = 0; step < kSteps; ++step, ++steps) {
          ActAsClient(api(), dice, waiters_.at(i));
        }
      });
    }
    for (const int last = kClients * kSteps - dice_.Below(kSteps); steps < last;) {
      ActAsOperator(api(), dice_, order_, has_workers());
      std::this_thread::sleep_for(dice_.Moment());
    }
    const int mode = dice_.Below(3);  // DRAIN, NOW, or one after the other.
    if (mode != 1) Must(api().pools.Shutdown("", /*now=*/false));
    if (mode != 0) handed_back_ = Must(api().pools.Shutdown("", /*now=*/true)).cut_short;
    clients.clear();
    ASSERT_TRUE(Eventually([&] { return AllTerminated(api().pools.All()); }));
  }

  // Returns each task once.
  std::set<const LocalTask*> AuditWaiters() {
    std::set<const LocalTask*> tasks;
    for (const std::deque<Waiter>& of_client : waiters_) {
      for (const Waiter& waiter : of_client) {
        tasks.insert(waiter.task.get());
        EXPECT_TRUE(IsFinal(waiter.task->state()));
        AuditEvents(waiter);
        EXPECT_THAT(waiter.wakes.load(), testing::AnyOf(1, waiter.left ? 0 : 1));
        if (waiter.wakes > 0 &&
            (waiter.until == LocalTask::Until::kEnded || IsFinal(waiter.woken_in))) {
          EXPECT_EQ(waiter.woken_in, waiter.task->state());
        } else if (waiter.wakes > 0) {
          EXPECT_TRUE(waiter.task->admitted()) << "it was accepted, and refused later";
        }
      }
    }
    return tasks;
  }

  void AuditCounters(const std::set<const LocalTask*>& tasks) {
    std::map<TaskState, std::int64_t> ended;
    std::int64_t attempts = 0;
    std::int64_t run_by_callers = 0;
    std::int64_t perhaps_by_callers = 0;  // Only the last attempt's thread is known.
    for (const LocalTask* task : tasks) {
      if (task->pool_name() != "default") continue;
      const LocalTask::Snapshot snapshot = task->snapshot();
      ++ended[snapshot.state];
      attempts += snapshot.attempt_count;
      run_by_callers += snapshot.thread_name == "caller" ? 1 : 0;
      perhaps_by_callers += snapshot.attempt_count > 1 ? 1 : 0;
    }
    const std::shared_ptr<const ConfigSnapshot> snapshot = api().pools.snapshot();
    for (const auto& [state, name] : kOutcomes) {
      EXPECT_EQ(snapshot->handlers.at("echo").route->counters->ended(state) +
                    snapshot->handlers.at("sleep").route->counters->ended(state),
                ended[state])
          << name;
    }
    auto& pool = static_cast<LocalPool&>(*snapshot->pools.at("default"));
    const PoolStats stats = pool.Stats();
    const std::int64_t by_callers = pool.callers().Stats().completed_task_count;
    EXPECT_EQ(stats.completed_task_count + by_callers, attempts);
    EXPECT_GE(by_callers, run_by_callers);
    EXPECT_LE(by_callers, run_by_callers + perhaps_by_callers);
    EXPECT_EQ(stats.task_count, stats.completed_task_count);
    EXPECT_EQ(stats.scheduled_task_count, 0);
    EXPECT_EQ(api().budget.used().count, 0);
    EXPECT_EQ(api().budget.used().bytes, 0);
  }

  void AuditOutcome(const LocalTask& task) {
    const LocalTask::Snapshot snapshot = task.snapshot();
    EXPECT_EQ(snapshot.failure.has_value(), snapshot.state != TaskState::kSucceeded);
    EXPECT_EQ(task.admitted(), task.refusal().ok());
    EXPECT_LE(snapshot.attempt_count, 3);
    if (snapshot.state != TaskState::kReturned) return;
    EXPECT_EQ(snapshot.attempt_count, 0);
    EXPECT_EQ(std::ranges::count(handed_back_, &task, &TaskRef::get), 1);
    EXPECT_THAT(TaskRouter(api().pools).Find(task.id(), TaskHandle::Until::kKnown), test::IsOk());
  }

 private:
  Api& api() { return service_->api(); }
  bool has_workers() const { return seed_ % 5 == 0; }

  // A listener hears of the end, and the output is one attempt's.
  void AuditEvents(const Waiter& waiter) const {
    EXPECT_TRUE(waiter.changes > 0 || !waiter.followed_in_time);
    if (!waiter.output) return;
    const LocalTask::Snapshot end = waiter.task->snapshot();
    const std::string whole = (has_workers() ? "!" : "") + *waiter.output;
    EXPECT_EQ(Must(waiter.task->ReadOutput(end.output.attempt, 0, kMiB)),
              end.state == TaskState::kSucceeded ? whole : "");
  }

  const unsigned seed_;
  Dice dice_;
  const TaskOrder order_;
  std::array<std::deque<Waiter>, kClients> waiters_;
  const std::unique_ptr<ServiceClock> clock_ = Must(ServiceClock::Create("timers"));
  const std::unique_ptr<ServiceCore> service_;
  Tasks handed_back_;
};

TEST(TaskProperties, EveryAcceptedTaskEndsOnceEveryWaiterIsAnsweredAndTheCountersAddUp) {
  PrepareToRunChildren();
  std::set<TaskState> seen;
  for (unsigned seed = 1; seed <= 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Scenario scenario(seed);
    ASSERT_NO_FATAL_FAILURE(scenario.Play());
    const std::set<const LocalTask*> tasks = scenario.AuditWaiters();
    scenario.AuditCounters(tasks);
    for (const LocalTask* task : tasks) {
      scenario.AuditOutcome(*task);
      seen.insert(task->state());
    }
  }
  EXPECT_EQ(seen.size(), kOutcomes.size() + 1) << "the scenarios must reach every way to end";
}

}  // namespace
}  // namespace threadmill::service
