// Looking at the tasks that wait in a `ScheduledExecutor`, and taking them back.
#include <algorithm>
#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::test {
namespace {

class ScheduledQueueTest : public PoolFixture {
 protected:
  void TearDown() override {
    gate_.Open();
    scheduler_->ShutdownNow();
    scheduler_.reset();
  }

  std::vector<Ticket> Snapshot() const { return Must(scheduler_->QueueSnapshot()); }

  [[nodiscard]] bool ReachesDepth(int depth) const {
    return Eventually([&] { return scheduler_->Stats().queue_depth == depth; });
  }

  // Holds the only thread, so that no other task can start.
  void HoldThread() {
    scheduler_->Submit(Held()).Detach();
    ASSERT_TRUE(gate_.AwaitArrivals(1));
  }

  // The timer thread may still be handing the task to the pool.
  Future<void> JustDue() {
    Future<void> future = scheduler_->Schedule(DoNothing, 0s);
    while (scheduler_->Stats().scheduled_task_count > 0) std::this_thread::yield();
    return future;
  }

  std::unique_ptr<ScheduledExecutor> scheduler_ =
      Must(ScheduledExecutor::Create({.pool = {.core_size = 1, .queue_capacity = 2}}));
};

TEST_F(ScheduledQueueTest, TheDelayIsTheTimeLeftUntilTheTaskIsDue) {
  const Deadline before = Clock::now();
  const Future<void> future = scheduler_->Schedule(DoNothing, 1h);
  const Duration delay = future.GetDelay();
  EXPECT_LE(delay, 1h);
  EXPECT_GE(delay, 1h - (Clock::now() - before));
  EXPECT_TRUE(Eventually([&] { return future.GetDelay() < delay; }));
  EXPECT_GT(scheduler_->Schedule(DoNothing, kForever).GetDelay(), 1000000h);
}

TEST_F(ScheduledQueueTest, APeriodicTaskHasNoDelayWhileItRunsAndThenThatOfItsNextRun) {
  const Future<void> future = scheduler_->ScheduleWithFixedDelay(Held(), 0s, 2h);
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_EQ(future.GetDelay(), 0s);
  gate_.Open();
  EXPECT_TRUE(Eventually([&] { return future.GetDelay() > 1h; }));
  EXPECT_LE(future.GetDelay(), 2h);
  EXPECT_THAT(Snapshot(), ElementsAre(future.ticket()));
  EXPECT_FALSE(future.IsDone());
}

TEST_F(ScheduledQueueTest, ATaskThatWaitsForNoTimerHasNoDelay) {
  HoldThread();
  const Future<void> distant = scheduler_->Schedule(DoNothing, 1h);
  EXPECT_EQ(scheduler_->Submit(DoNothing).GetDelay(), 0s);
  EXPECT_EQ(scheduler_->Schedule(DoNothing, -1h).GetDelay(), 0s);
  EXPECT_EQ(Future<void>().GetDelay(), 0s);
  distant.Cancel();
  EXPECT_EQ(distant.GetDelay(), 0s);
}

TEST_F(ScheduledQueueTest, TheDelayMayBeReadAfterTheExecutorIsGone) {
  const Future<void> orphan =
      Must(ScheduledExecutor::Create())->ScheduleAtFixedRate(DoNothing, 1h, 1h);
  EXPECT_EQ(orphan.GetDelay(), 0s);
}

TEST_F(ScheduledQueueTest, ASnapshotListsQueuedTasksThenScheduledOnesByTime) {
  HoldThread();
  const Ticket last = scheduler_->Schedule(DoNothing, 3h).ticket();
  const Ticket periodic = scheduler_->ScheduleAtFixedRate(DoNothing, 2h, 1ms).ticket();
  const Ticket delayed = scheduler_->Schedule(DoNothing, 1h).ticket();
  const Ticket submitted = scheduler_->Submit(DoNothing).ticket();
  const Ticket due = scheduler_->Schedule(DoNothing, 0s).ticket();
  const Ticket without_room = scheduler_->Schedule(DoNothing, 0s).ticket();
  ASSERT_TRUE(ReachesDepth(3));
  EXPECT_THAT(Snapshot(), ElementsAre(submitted, due, without_room, delayed, periodic, last));
}

TEST_F(ScheduledQueueTest, ASnapshotListsATaskThatIsJustFallingDue) {
  HoldThread();
  for (int round = 0; round < 2000; ++round) {
    const Future<void> future = JustDue();
    ASSERT_THAT(Snapshot(), testing::Contains(future.ticket())) << "round " << round;
    future.Cancel();
  }
}

// A task can start before the timer's thread has returned from handing it to the pool.
TEST_F(ScheduledQueueTest, ASnapshotOmitsATaskThatHasJustStarted) {
  for (int round = 0; round < 2000; ++round) {
    ASSERT_THAT(Must(scheduler_->Schedule([&] { return Snapshot(); }, 0s).Get()), IsEmpty())
        << "round " << round;
  }
}

TEST_F(ScheduledQueueTest, RemoveTakesBackADelayedTaskOnceForTheCallerToRunOrDrop) {
  const Future<int> run = scheduler_->Schedule([] { return 7; }, 1h);
  const Future<void> dropped = scheduler_->Schedule(DoNothing, 1h);
  Task task = scheduler_->Remove(run.ticket());
  ASSERT_TRUE(task);
  EXPECT_FALSE(scheduler_->Remove(run.ticket()));
  EXPECT_THAT(Snapshot(), ElementsAre(dropped.ticket()));
  EXPECT_FALSE(run.IsDone());
  task();
  EXPECT_EQ(Must(run.Get()), 7);
  EXPECT_TRUE(scheduler_->Remove(dropped.ticket()));
  EXPECT_TRUE(dropped.IsCancelled());
  EXPECT_EQ(scheduler_->Stats().scheduled_task_count, 0);
}

TEST_F(ScheduledQueueTest, RemoveTakesBackTasksThatWaitInThePool) {
  HoldThread();
  const Future<void> submitted = scheduler_->Submit(Note("submitted"));
  const Future<void> due = scheduler_->Schedule(Note("due"), 0s);
  const Future<void> without_room = scheduler_->Schedule(Note("without room"), 0s);
  const Future<void> kept = scheduler_->Schedule(Note("kept"), 0s);
  ASSERT_TRUE(ReachesDepth(4));
  for (const Future<void>& future : {without_room, due, submitted}) {
    EXPECT_TRUE(scheduler_->Remove(future.ticket()));
    EXPECT_TRUE(future.IsCancelled());
  }
  gate_.Open();
  kept.Wait();
  EXPECT_THAT(journal_.events(), ElementsAre("kept"));
}

TEST_F(ScheduledQueueTest, RemoveTakesBackATaskThatIsJustFallingDue) {
  HoldThread();
  for (int round = 0; round < 2000; ++round) {
    const Future<void> future = JustDue();
    ASSERT_TRUE(scheduler_->Remove(future.ticket()))
        << "round " << round << ", and the task ended as " << future.Get();
  }
}

TEST_F(ScheduledQueueTest, RemoveIsTooLateForATaskThatHasStarted) {
  const Future<bool> undisturbed =
      scheduler_->Schedule([&](const std::stop_token& stop) { return gate_.Pass(stop); }, 0s);
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_THAT(Snapshot(), IsEmpty());
  EXPECT_FALSE(scheduler_->Remove(undisturbed.ticket()));
  gate_.Open();
  EXPECT_TRUE(Must(undisturbed.Get()));
  EXPECT_FALSE(scheduler_->Remove(undisturbed.ticket()));
}

TEST_F(ScheduledQueueTest, APeriodicTaskRemovedWhileItRunsStopsAfterThatRun) {
  const Future<void> future = scheduler_->ScheduleAtFixedRate(
      [&] {
        gate_.Pass();
        journal_.Add("ran");
      },
      0s, 1ns);
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_FALSE(scheduler_->Remove(future.ticket()));
  gate_.Open();
  ASSERT_TRUE(future.WaitFor(kPatience));
  EXPECT_TRUE(future.IsCancelled());
  EXPECT_THAT(journal_.events(), ElementsAre("ran"));
}

TEST_F(ScheduledQueueTest, ARemovedTaskDoesNotHoldBackTermination) {
  const Task removed = scheduler_->Remove(scheduler_->Schedule(DoNothing, 1h).ticket());
  ASSERT_TRUE(removed);
  scheduler_->Shutdown();
  EXPECT_TRUE(scheduler_->AwaitTermination(kPatience));
}

TEST_F(ScheduledQueueTest, ADefaultOrForeignTicketNamesNothing) {
  const auto other = Must(ScheduledExecutor::Create());
  const Ticket foreign = other->ScheduleAtFixedRate(DoNothing, 1h, 1h).ticket();
  const Ticket own = scheduler_->Schedule(DoNothing, 1h).ticket();
  EXPECT_FALSE(scheduler_->Remove(foreign));
  EXPECT_FALSE(scheduler_->Remove({}));
  EXPECT_THAT(Snapshot(), ElementsAre(own));
}

TEST_F(ScheduledQueueTest, WhatShutdownNowReturnsIsUnlistedAndPendingUntilItIsLetGo) {
  const std::vector<Future<void>> futures = {scheduler_->Schedule(DoNothing, 1h),
                                             scheduler_->ScheduleAtFixedRate(DoNothing, 1h, 1h),
                                             scheduler_->ScheduleWithFixedDelay(DoNothing, 1h, 1h)};
  std::vector<Task> unstarted = scheduler_->ShutdownNow();
  EXPECT_THAT(Snapshot(), IsEmpty());
  EXPECT_TRUE(scheduler_->AwaitTermination(kPatience));
  EXPECT_EQ(std::ranges::count_if(futures, &Future<void>::IsDone), 0);
  unstarted.clear();
  EXPECT_EQ(std::ranges::count_if(futures, &Future<void>::IsCancelled), 3);
}

}  // namespace
}  // namespace threadmill::test
