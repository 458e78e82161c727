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

#include "service/tasks/task_service.h"
#include "tests/support/status.h"
#include "tests/support/waiting.h"

namespace threadmill::service {
namespace {

using std::chrono::microseconds;
using test::Eventually;
using test::Must;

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

// `echo` fails on a payload past the output limit, and `sleep` can time out, so both are retried.
// Pool `extra` comes and goes, so only `default` can be audited to the end.
Config RandomConfig(Dice& dice, QueueOrder order) {
  const PoolSettings settings = {.core_size = dice.Below(3),
                                 .max_size = 2 + dice.Below(3),
                                 .keep_alive = dice.Moment(),
                                 .allow_core_timeout = dice.OneIn(2),
                                 .queue_capacity = dice.Below(8) - 1,
                                 .queue_order = order,
                                 .growth = static_cast<Growth>(dice.Below(2)),
                                 .rejection = static_cast<RejectionPolicy>(dice.Below(5))};
  const RetryConfig retry = {1 + dice.Below(3), dice.Moment(), microseconds(500)};
  Config config = {.limits = {.output_size = 4, .pending_count = 20 + dice.Below(200)},
                   .retention = {.count = dice.Below(100)}};
  config.pools["default"] = {.settings = settings, .caller_runs_limit = 1 + dice.Below(2)};
  config.handlers["echo"] = {.kind = Builtin::kEcho, .retry = retry};
  config.handlers["sleep"] = {.kind = Builtin::kSleep,
                              .timeout = dice.Sometimes(),
                              .kill_grace = dice.Sometimes(),
                              .retry = retry};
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
          .timeout = dice.Sometimes(),
          .queue_timeout = dice.Sometimes(),
          .priority = dice.Below(3),
          .wait = dice.OneIn(2),
          .delay = dice.Sometimes()};
}

struct Waiter {
  std::shared_ptr<Job> job;
  Job::Until until;
  std::optional<Job::WatchId> watch = {};
  bool left = false;
  std::atomic<int> wakes = 0;
  std::atomic<TaskState> woken_in = TaskState::kQueued;
};

void Watch(Waiter& waiter) {
  const auto wake = [&waiter] {
    waiter.woken_in = waiter.job->state();
    ++waiter.wakes;
  };
  waiter.watch = waiter.job->Watch(waiter.until, wake);
  if (!waiter.watch) wake();
}

void ActAsClient(TaskService& service, Dice& dice, std::deque<Waiter>& waiters) {
  if (waiters.empty() || !dice.OneIn(3)) {
    const Request request = RandomRequest(dice);
    const auto job = service.Submit(request);
    if (!job.ok()) return;
    (*job)->Start();
    Watch(waiters.emplace_back(std::static_pointer_cast<Job>(*job),
                               request.wait ? Job::Until::kEnded : Job::Until::kAdmitted));
    return;
  }
  const int recent = std::min(static_cast<int>(waiters.size()), 4);
  Waiter& chosen = *(waiters.rbegin() + dice.Below(recent));
  if (dice.OneIn(2)) {
    if (const auto job = service.table().Find(chosen.job->id()); job.ok()) {
      (*job)->Stop(Job::Cause::kCancelled);
      Watch(waiters.emplace_back(*job, Job::Until::kEnded));
    }
  } else if (chosen.watch && !std::exchange(chosen.left, true)) {
    chosen.job->Abandon(*chosen.watch);
  } else {
    std::this_thread::sleep_for(dice.Moment());  // Lets tasks and timers catch up.
  }
}

void ActAsOperator(TaskService& service, Dice& dice, QueueOrder order) {
  // A random change may well be invalid, and then it must change nothing.
  if (dice.OneIn(2)) {
    service.Apply(RandomConfig(dice, order)).IgnoreError();
  } else {
    const PoolUpdate update = {
        .core_size = dice.Below(3), .max_size = 1 + dice.Below(4), .paused = dice.OneIn(4)};
    service.control().Update("default", update).IgnoreError();
  }
  EXPECT_THAT(service.table().Scan("", [](const Job& job) { return job.admitted(); }),
              test::IsOk());
}

class Scenario {
 public:
  explicit Scenario(unsigned seed)
      : seed_(seed),
        dice_(seed),
        order_(static_cast<QueueOrder>(seed % 3)),
        service_(Must(TaskService::Create(RandomConfig(dice_, order_), nullptr))) {}

  // The shutdown comes while the clients are still at work.
  void Play() {
    std::atomic<int> steps = 0;
    std::vector<std::jthread> clients;
    clients.reserve(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients.emplace_back([this, &steps, i] {
        Dice dice(seed_ * 100 + i);
        for (int step = 0; step < kSteps; ++step, ++steps) {
          ActAsClient(*service_, dice, waiters_.at(i));
        }
      });
    }
    for (const int last = kClients * kSteps - dice_.Below(kSteps); steps < last;) {
      ActAsOperator(*service_, dice_, order_);
      std::this_thread::sleep_for(dice_.Moment());
    }
    const int mode = dice_.Below(3);  // DRAIN, NOW, or one after the other.
    if (mode != 1) Must(service_->control().Shutdown("", /*now=*/false));
    if (mode != 0) handed_back_ = Must(service_->control().Shutdown("", /*now=*/true)).cut_short;
    clients.clear();
    ASSERT_TRUE(Eventually([&] { return AllTerminated(service_->control().All()); }));
  }

  // Returns each job once.
  std::set<const Job*> AuditWaiters() {
    std::set<const Job*> jobs;
    for (const std::deque<Waiter>& of_client : waiters_) {
      for (const Waiter& waiter : of_client) {
        jobs.insert(waiter.job.get());
        EXPECT_TRUE(IsFinal(waiter.job->state()));
        EXPECT_THAT(waiter.wakes.load(), testing::AnyOf(1, waiter.left ? 0 : 1));
        if (waiter.wakes > 0 && (waiter.until == Job::Until::kEnded || IsFinal(waiter.woken_in))) {
          EXPECT_EQ(waiter.woken_in, waiter.job->state());
        } else if (waiter.wakes > 0) {
          EXPECT_TRUE(waiter.job->admitted()) << "it was accepted, and refused later";
        }
      }
    }
    return jobs;
  }

  void AuditCounters(const std::set<const Job*>& jobs) {
    std::map<TaskState, std::int64_t> ended;
    std::int64_t attempts = 0;
    std::int64_t run_by_callers = 0;
    std::int64_t perhaps_by_callers = 0;  // Only the last attempt's thread is known.
    for (const Job* job : jobs) {
      if (job->pool_name() != "default") continue;
      const Job::Progress progress = job->progress();
      ++ended[progress.state];
      attempts += progress.attempt_count;
      run_by_callers += progress.thread_name == "caller" ? 1 : 0;
      perhaps_by_callers += progress.attempt_count > 1 ? 1 : 0;
    }
    const std::shared_ptr<const Layout> layout = service_->control().layout();
    for (const auto& [state, name] : kOutcomes) {
      EXPECT_EQ(layout->routes.at("echo")->counters->ended(state) +
                    layout->routes.at("sleep")->counters->ended(state),
                ended[state])
          << name;
    }
    Pool& pool = *layout->pools.at("default");
    const PoolStats stats = pool.Stats();
    const std::int64_t by_callers = pool.callers().Stats().completed_task_count;
    EXPECT_EQ(stats.completed_task_count + by_callers, attempts);
    EXPECT_GE(by_callers, run_by_callers);
    EXPECT_LE(by_callers, run_by_callers + perhaps_by_callers);
    EXPECT_EQ(stats.task_count, stats.completed_task_count);
    EXPECT_EQ(stats.scheduled_task_count, 0);
    EXPECT_EQ(service_->budget().used().count, 0);
    EXPECT_EQ(service_->budget().used().bytes, 0);
  }

  void AuditOutcome(const Job& job) {
    const Job::Progress progress = job.progress();
    EXPECT_EQ(progress.failure.has_value(), progress.state != TaskState::kSucceeded);
    EXPECT_EQ(job.admitted(), job.refusal().ok());
    EXPECT_LE(progress.attempt_count, 3);
    if (progress.state != TaskState::kReturned) return;
    EXPECT_EQ(progress.attempt_count, 0);
    EXPECT_EQ(std::ranges::count(handed_back_, &job, &std::shared_ptr<Job>::get), 1);
    EXPECT_THAT(service_->table().Find(job.id()), test::IsOk());
  }

 private:
  const unsigned seed_;
  Dice dice_;
  const QueueOrder order_;
  std::array<std::deque<Waiter>, kClients> waiters_;
  const std::unique_ptr<TaskService> service_;
  Jobs handed_back_;
};

TEST(TaskProperties, EveryAcceptedTaskEndsOnceEveryWaiterIsAnsweredAndTheCountersAddUp) {
  std::set<TaskState> seen;
  for (unsigned seed = 1; seed <= 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Scenario scenario(seed);
    ASSERT_NO_FATAL_FAILURE(scenario.Play());
    const std::set<const Job*> jobs = scenario.AuditWaiters();
    scenario.AuditCounters(jobs);
    for (const Job* job : jobs) {
      scenario.AuditOutcome(*job);
      seen.insert(job->state());
    }
  }
  EXPECT_EQ(seen.size(), kOutcomes.size() + 1) << "the scenarios must reach every way to end";
}

}  // namespace
}  // namespace threadmill::service
