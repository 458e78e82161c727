// A circuit breaker through an outage, on the manual clock.
#include <atomic>

#include "service/base/log.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

struct FlakyBackend final : Handler {
  AttemptResult Run(const Attempt& /*attempt*/) override {
    ++calls;
    return is_up ? AttemptResult() : Failed({FailureReason::kHttpStatus, "down", 503});
  }

  std::atomic<int> calls = 0;
  std::atomic<bool> is_up = false;
};

using BreakerTest = ServiceTest;

TEST_F(BreakerTest, TenThousandTasksOutlastFiveMinutesInWhichTheBackendSeesOnlyProbes) {
  Start(R"({pools: {default: {core_size: 1, queue_capacity: unbounded}},
            handlers: {default: {builtin: echo, retry: {max_attempts: 3}, breaker: {}}}})");
  const auto backend = std::make_shared<FlakyBackend>();
  const auto snapshot = api().pools.snapshot();
  const ConfigSnapshot::Destination& destination = snapshot->handlers.at("default");
  const auto route = std::make_shared<Route>(*destination.route);
  route->handler = backend;
  Tasks tasks;
  for (int i = 0; i < 10'000; ++i) {
    Request request = {.handler = "default"};
    tasks
        .emplace_back(Must(
            destination.pool->Submit(request, route, Must(api().budget.Admit(0, route->limits)))))
        ->Start();
  }
  for (int probes = 0; probes <= 30; ++probes) {
    ASSERT_TRUE(Eventually([&] { return Stats().completed_task_count == 5 + probes; }));
    ASSERT_TRUE(clock().AwaitDeadline(seconds(10)));
    ASSERT_EQ(backend->calls, 5 + probes);
    backend->is_up = probes == 30;
    clock().Advance(seconds(10));
  }
  ASSERT_TRUE(Eventually([&] { return Stats().queue_depth == 0; }));
  clock().Advance(seconds(15));  // For the last probe that failed.
  for (const TaskRef& task : tasks) {
    const TaskHandle::Snapshot result = Result(task);
    ASSERT_EQ(result.state, TaskState::kSucceeded);
    ASSERT_LE(result.output.history ? result.output.history->size() : 1, 2);
  }
}

TEST(HandlerGateTest, OnlyFailuresInARowOpenTheBreaker) {
  HandlerGate gate;
  const Deadline now(hours(1));
  gate.Configure({.failures = 2, .probe_every = seconds(1)}, now);
  EXPECT_FALSE(gate.OnFailure(now) || gate.OnAnswer(now) || gate.OnFailure(now));
  EXPECT_TRUE(gate.OnFailure(now));
  EXPECT_EQ(gate.held_until(), now + seconds(1));
  EXPECT_TRUE(gate.OnAnswer(now));
  EXPECT_FALSE(gate.is_limiting(now));
}

TEST(LogLimiterTest, EveryLineIsWrittenOrCountedByALaterOne) {
  LogLimiter limiter;
  std::int64_t offered = 0;
  std::int64_t written = 0;
  std::optional<std::int64_t> omitted;
  ASSERT_TRUE(Eventually([&] {
    for (int i = 0; i < 1000 && omitted.value_or(0) == 0; ++i, ++offered) {
      omitted = limiter.Admit();
      written += omitted ? 1 : 0;
    }
    return omitted.value_or(0) > 0;
  }));
  EXPECT_EQ(written + *omitted, offered);
}

}  // namespace

}  // namespace threadmill::service
