#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using RunStateTest = PoolFixture;

TEST_F(RunStateTest, PassesThroughAllFiveStates) {
  const auto note_state = [&] { journal_.Add(std::string(RunStateName(stats().run_state))); };
  StartBusy({.core_size = 1, .hooks = {.on_terminated = [&] {
                               note_state();
                               EXPECT_EQ(stats().pool_size, 0);
                               EXPECT_FALSE(pool_->AwaitTermination(0s));
                             }}});
  note_state();
  EXPECT_FALSE(pool_->IsShutdown());
  pool_->Shutdown();
  note_state();
  EXPECT_TRUE(pool_->IsShutdown());
  pool_->ShutdownNow();
  pool_->Shutdown();
  note_state();
  EXPECT_FALSE(pool_->AwaitTermination(1ms));
  EXPECT_FALSE(pool_->IsTerminated());
  Drain();
  pool_->ShutdownNow();
  note_state();
  EXPECT_TRUE(pool_->IsTerminated());
  EXPECT_THAT(journal_.events(),
              ElementsAre("running", "shutdown", "stop", "tidying", "terminated"));
}

TEST_F(RunStateTest, ShutdownFinishesTheQueueAndStopsNoTask) {
  Start({.core_size = 1});
  const Future<bool> undisturbed = pool_->Submit(
      [&](const std::stop_token& stop) { return gate_.Pass(stop) && !stop.stop_requested(); });
  Accept({"a", "b"});
  pool_->Shutdown();
  EXPECT_THAT(pool_->Execute(DoNothing), IsShutDown());
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
  EXPECT_TRUE(Must(undisturbed.Get()));
}

TEST_F(RunStateTest, ShutdownNowStopsRunningTasksAndReturnsTheQueueInOrder) {
  Start({.core_size = 2});
  const auto until_stopped = [&](const std::stop_token& stop) {
    gate_.Pass(stop);
    if (stop.stop_requested()) journal_.Add("stopped");
  };
  ASSERT_THAT(pool_->Execute(until_stopped), IsOk());
  pool_->Submit(until_stopped).Detach();
  ASSERT_TRUE(gate_.AwaitArrivals(2));
  Accept({"a", "b", "c"});
  std::vector<Task> unstarted = pool_->ShutdownNow();
  ASSERT_TRUE(pool_->AwaitTermination(kPatience));
  for (Task& task : unstarted) task();
  EXPECT_THAT(journal_.events(), ElementsAre("stopped", "stopped", "a", "b", "c"));
  EXPECT_EQ(stats().completed_task_count, 2);
  EXPECT_THAT(pool_->ShutdownNow(), IsEmpty());
}

TEST_F(RunStateTest, RunningOrDroppingWhatShutdownNowReturnedCompletesTheFutures) {
  StartBusy({.core_size = 1});
  const Future<int> run = pool_->Submit([] { return 7; });
  const Future<void> dropped = pool_->Submit(DoNothing);
  pool_->ShutdownNow().at(0)();
  EXPECT_EQ(Must(run.Get()), 7);
  EXPECT_THAT(dropped.Get(), IsCancelled());
}

TEST_F(RunStateTest, AStopCallbackMayCallIntoThePool) {
  Start({.core_size = 1});
  ASSERT_THAT(pool_->Execute([&](const std::stop_token& stop) {
    const std::stop_callback callback(
        stop, [&] { journal_.Add(std::string(RunStateName(stats().run_state))); });
    gate_.Pass();
  }),
              IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  pool_->ShutdownNow();
  EXPECT_THAT(Drain(), ElementsAre("stop"));
}

TEST_F(RunStateTest, APoolThatSaysItIsTerminatedNeedsNoWaitingFor) {
  for (int round = 0; round < 100; ++round) {
    Start({.core_size = 1, .prestart = true});
    pool_->Shutdown();
    while (!pool_->IsTerminated()) std::this_thread::yield();
    ASSERT_TRUE(pool_->AwaitTermination(0s));
  }
}

TEST_F(RunStateTest, TheDestructorDrains) {
  StartBusy({.core_size = 1, .hooks = {.on_shutdown = [&] { gate_.Open(); }}});
  Accept({"a", "b"});
  pool_.reset();
  EXPECT_THAT(journal_.events(), ElementsAre("a", "b"));
}

TEST_F(RunStateTest, APoolDestroyedByItsOwnTaskDrainsInTheBackground) {
  Start({.core_size = 1, .hooks = {.on_terminated = Note("terminated")}});
  ASSERT_THAT(pool_->Execute([&] {
    gate_.Pass();
    pool_.reset();
  }),
              IsOk());
  Accept({"a"});
  gate_.Open();
  ASSERT_TRUE(journal_.AwaitSize(2));
  EXPECT_THAT(journal_.events(), ElementsAre("a", "terminated"));
}

TEST_F(RunStateTest, ATaskMayDestroyThePoolBeforeSubmitReturns) {
  for (int round = 0; round < 50; ++round) {
    auto owner = Must(ThreadPoolExecutor::Create({.core_size = 1, .prestart = round % 2 == 0}));
    ThreadPoolExecutor& pool = *owner;
    EXPECT_THAT(pool.Submit([owner = std::move(owner)]() mutable { owner.reset(); }).Get(), IsOk());
  }
}

TEST_F(RunStateTest, AwaitingARunningPoolLastsTheWholeTimeoutAndShutsNothingDown) {
  Start({});
  EXPECT_FALSE(pool_->AwaitTermination(-1ns));
  EXPECT_FALSE(pool_->AwaitTermination(std::chrono::hours::min()));
  const Deadline earliest = After(5ms);
  EXPECT_FALSE(pool_->AwaitTermination(5ms));
  EXPECT_GE(Clock::now(), earliest);
  EXPECT_FALSE(pool_->IsShutdown());
}

TEST_F(RunStateTest, APoolWithNoThreadsTerminatesWithinShutdown) {
  Start({.hooks = {.on_terminated = Note("terminated")}});
  pool_->Shutdown();
  EXPECT_TRUE(pool_->IsTerminated());
  EXPECT_THAT(journal_.events(), ElementsAre("terminated"));
}

TEST_F(RunStateTest, TheCountersOutlastTermination) {
  StartBusy({.core_size = 3});
  Accept({"a"});
  Drain();
  EXPECT_EQ(stats().pool_size, 0);
  EXPECT_EQ(stats().largest_pool_size, 3);
  EXPECT_EQ(stats().task_count, 4);
  EXPECT_EQ(stats().completed_task_count, 4);
}

}  // namespace
}  // namespace threadmill::test
