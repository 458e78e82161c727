#include "threadmill/serial_executor.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/manual_executor.h"

namespace threadmill::test {
namespace {

using SerialExecutorTest = PoolFixture;

TEST_F(SerialExecutorTest, RunsEachSubmittersTasksInOrderAndNeverTwoAtOnce) {
  Start({.core_size = 4});
  SerialExecutor serial(*pool_, kUnbounded);
  std::vector<std::vector<int>> seen(3);
  int total = 0;  // Plain, so that an overlap is also a data race.
  {
    std::vector<std::jthread> submitters;
    submitters.reserve(seen.size());
    for (std::vector<int>& own : seen) {
      submitters.emplace_back([&] {
        for (int i = 0; i < 1000; ++i) {
          EXPECT_THAT(serial.Execute([&, i] { own.push_back(i), ++total; }), IsOk());
        }
      });
    }
  }
  EXPECT_EQ(Must(serial.Submit([&] { return total; }).Get()), 3000);
  for (const std::vector<int>& own : seen) EXPECT_TRUE(std::is_sorted(own.begin(), own.end()));
}

TEST_F(SerialExecutorTest, ItsQueueIsBoundedAndACancelledTaskLeavesIt) {
  Start({.core_size = 2});
  SerialExecutor serial(*pool_, /*queue_capacity=*/1);
  ASSERT_THAT(serial.Execute(Held()), IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  const Future<void> waiting = serial.Submit(DoNothing);
  EXPECT_THAT(serial.Execute(Note("a")), IsFull());
  waiting.Cancel();
  EXPECT_THAT(serial.Execute(Note("b")), IsOk());
  EXPECT_THAT(serial.Execute({}), FailsWith(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(Drain(), ElementsAre("a:RESOURCE_EXHAUSTED", "b"));
}

TEST_F(SerialExecutorTest, ARefusalBelowIsPassedOnAndItWorksAgainAfterwards) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  SerialExecutor serial(*pool_);
  EXPECT_THAT(serial.Execute(Note("a")), IsFull());
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  EXPECT_THAT(serial.Execute(Note("b")), IsOk());
  EXPECT_THAT(Drain(), ElementsAre("a:RESOURCE_EXHAUSTED", "b"));
}

TEST_F(SerialExecutorTest, AcceptedTasksOutlastItAndAShutdown) {
  StartBusy({.core_size = 1});
  {
    SerialExecutor serial(*pool_);
    for (int i = 0; i < 200; ++i) ASSERT_THAT(serial.Execute(Note("a")), IsOk());
  }
  pool_->Shutdown();
  EXPECT_EQ(Drain(), std::vector<std::string>(200, "a"));
}

TEST_F(SerialExecutorTest, ShutdownNowDropsWhatWaitsInIt) {
  Start({.core_size = 1});
  SerialExecutor running(*pool_);
  SerialExecutor queued(*pool_);
  ASSERT_THAT(running.Execute([this](const std::stop_token& stop) { gate_.Pass(stop); }), IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  ASSERT_THAT(running.Execute(Note("a")), IsOk());
  ASSERT_THAT(queued.Execute(Note("b")), IsOk());
  pool_->ShutdownNow();
  EXPECT_THAT(Drain(), UnorderedElementsAre("a:CANCELLED", "b:CANCELLED"));
}

TEST_F(SerialExecutorTest, ABusyOneLetsOtherTasksHaveTheThread) {
  StartBusy({.core_size = 1});
  SerialExecutor serial(*pool_);
  for (int i = 0; i < 200; ++i) ASSERT_THAT(serial.Execute(Note("serial")), IsOk());
  Accept({"other"});
  gate_.Open();
  ASSERT_TRUE(journal_.AwaitSize(201));
  EXPECT_EQ(journal_.events()[64], "other");
}

TEST_F(SerialExecutorTest, AThrowingTaskIsReportedAndTheNextRuns) {
  ManualExecutor below;
  SerialExecutor serial(below);
  ASSERT_THAT(serial.Execute(Throw), IsOk());
  ASSERT_THAT(serial.Execute([&] { EXPECT_THAT(serial.Execute(Note("inner")), IsOk()); }), IsOk());
  ASSERT_THAT(serial.Execute(Note("outer")), IsOk());
  testing::internal::CaptureStderr();
  EXPECT_EQ(below.RunUntilIdle(), 1);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("boom"));
  EXPECT_THAT(journal_.events(), ElementsAre("outer", "inner"));
}

TEST_F(SerialExecutorTest, TasksThatSubmitTasksDoNotOutlastAShutdown) {
  StartBusy({.core_size = 1});
  SerialExecutor serial(*pool_);
  absl::Status last;
  const std::function<void()> again = [&] { last = serial.Execute(again); };
  again();
  pool_->Shutdown();
  Drain();
  EXPECT_THAT(last, IsShutDown());
}

}  // namespace
}  // namespace threadmill::test
