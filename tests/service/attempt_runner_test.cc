// The rules for one attempt, which both backends share.
#include "service/execution/attempt_runner.h"

#include <stdexcept>

#include "service/execution/dispatcher.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class AttemptRunnerTest : public testing::Test {
 protected:
  using Script = std::function<AttemptResult(const Attempt&, AttemptRunner&)>;

  // Runs `script` as the handler of that attempt.
  AttemptOutcome Run(const Script& script, int attempts = 1) {
    struct Scripted final : Handler {
      AttemptResult Run(const Attempt& attempt) override { return run(attempt); }
      std::function<AttemptResult(const Attempt&)> run;
    };
    const auto handler = std::make_shared<Scripted>();
    const Route route = {config, {}, Params({}), handler, counters};
    output.Restart();
    const auto runner = std::make_shared<AttemptRunner>(
        "id", AttemptRunner::Subject{route, request, output, clock, instance, attempts});
    handler->run = [&](const Attempt& attempt) { return script(attempt, *runner); };
    struct Pending final : PendingAttempt {
      explicit Pending(Started given) : started(given) {}
      Started StartAttempt(const std::stop_token& /*shutdown*/,
                           std::string_view /*worker*/) override {
        return started;
      }
      void WhenStored(std::function<void()> then) override { then(); }
      void OnDone() override {}
      void OnDropped(const absl::Status& /*reason*/) override {}
      Started started;
    };
    Dispatcher dispatcher([](const Route&, AttemptSignal) {}, [](bool) { return true; });
    const PendingAttempt::Started started = {*runner, clock.Now() - seconds(3)};
    AttemptEntry{std::make_shared<Pending>(started), &runner->route(), &request.key,
                 &dispatcher}({});
    runner->Stop(StopCause::kCancelled);  // Too late.
    return runner->Conclude();
  }

  AttemptOutcome Fail(const Failure& failure, int attempts = 1) {
    return Run([&](auto&, auto&) { return Failed(failure); }, attempts);
  }

  HandlerConfig config = {.retry = {.max_attempts = 9, .max_backoff = seconds(10)}};
  const std::string instance = "here";
  Request request;
  TaskOutput output;
  test::ManualClock clock;
  std::shared_ptr<HandlerCounters> counters = std::make_shared<HandlerCounters>();
};

TEST_F(AttemptRunnerTest, TheTimeOutCountsFromWhenTheHandlerStartsItsWork) {
  config.timeout = seconds(10);
  request.timeout = seconds(5);
  const AttemptOutcome outcome = Run(
      [&](const Attempt& attempt, auto&) {
        clock.Advance(hours(1));
        attempt.on_start();
        clock.Advance(milliseconds(4999));
        EXPECT_FALSE(attempt.stop.stop_requested());
        clock.Advance(milliseconds(1));
        EXPECT_TRUE(attempt.stop.stop_requested());
        return AttemptResult{.output = "too late"};
      },
      /*attempts=*/9);
  EXPECT_EQ(outcome.state, TaskState::kTimedOut);
  EXPECT_EQ(outcome.failure->message, "it ran for more than 5s");
  EXPECT_EQ(output.Take(), "");
}

TEST_F(AttemptRunnerTest, ASuccessIsTimedAndLeavesNoTimer) {
  config.timeout = hours(1);
  const AttemptOutcome outcome = Run([&](const Attempt& attempt, auto&) {
    attempt.on_start();
    clock.Advance(seconds(2));
    return AttemptResult{.output = "done"};
  });
  EXPECT_EQ(outcome.state, TaskState::kSucceeded);
  EXPECT_EQ(output.Take(), "done");
  EXPECT_EQ(counters->queue_time().sum(), 3);
  EXPECT_EQ(counters->run_time().sum(), 2);
  EXPECT_EQ(clock.timer_count(), 0);
}

TEST_F(AttemptRunnerTest, TheBackOffDoublesUpToItsLimitUntilTheAttemptsAreUsedUp) {
  for (const auto& [attempts, most] : {std::pair{1, 1000}, {2, 2000}, {4, 8000}, {8, 10000}}) {
    const AttemptOutcome outcome = Fail({}, attempts);
    EXPECT_EQ(outcome.state, TaskState::kScheduled);
    EXPECT_GE(outcome.retry_delay, milliseconds(most * 4 / 5));
    EXPECT_LE(outcome.retry_delay, milliseconds(most));
  }
  EXPECT_EQ(Fail({}, 9).state, TaskState::kFailed);
}

TEST_F(AttemptRunnerTest, CodesNarrowOnlyExitCodesAndHttpStatuses) {
  config.retry.codes = {75};
  EXPECT_EQ(Fail({FailureReason::kExitCode, "", 75}).state, TaskState::kScheduled);
  EXPECT_EQ(Fail({FailureReason::kExitCode, "", 1}).state, TaskState::kFailed);
  EXPECT_EQ(Fail({FailureReason::kHttpStatus, "", 500}).state, TaskState::kFailed);
  EXPECT_EQ(Fail({FailureReason::kSignal, "", 9}).state, TaskState::kScheduled);
  EXPECT_EQ(Fail({.retryable = false}).state, TaskState::kFailed);
}

TEST_F(AttemptRunnerTest, TheFirstCauseStandsUnlessACancelOrALostLeaseFollows) {
  using enum StopCause;
  const auto after = [&](StopCause first, StopCause second) {
    const auto stop_twice = [&](auto&, AttemptRunner& runner) {
      runner.Stop(first);
      runner.Stop(second);
      return AttemptResult();
    };
    return Run(stop_twice, /*attempts=*/9).state;
  };
  EXPECT_EQ(after(kShutdown, kTimeout), TaskState::kQueued);
  EXPECT_EQ(after(kTimeout, kShutdown), TaskState::kTimedOut);
  EXPECT_EQ(after(kTimeout, kCancelled), TaskState::kCancelled);
  EXPECT_EQ(after(kCancelled, kShutdown), TaskState::kCancelled);
  EXPECT_EQ(after(kCancelled, kLeaseLost), TaskState::kQueued);
}

TEST_F(AttemptRunnerTest, AnExceptionOrAnUndeclaredParamFailsTheAttempt) {
  const auto throws = [](auto&, auto&) -> AttemptResult { throw std::runtime_error("oops"); };
  EXPECT_EQ(Run(throws).failure->ReasonName(), "INTERNAL");
  request.params["unknown"] = "";
  EXPECT_EQ(Run(throws).failure->ReasonName(), "START_FAILED");
}

}  // namespace
}  // namespace threadmill::service
