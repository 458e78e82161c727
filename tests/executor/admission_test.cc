#include <atomic>
#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using AdmissionTest = PoolFixture;

TEST_F(AdmissionTest, GrowsPastCoreOnlyOnceQueueIsFullAndShrinksBack) {
  StartBusy({.core_size = 5, .max_size = 10, .keep_alive = 300ms, .queue_capacity = 5});
  for (int i = 0; i < 5; ++i) ASSERT_THAT(pool_->Execute(Held()), IsOk());
  EXPECT_EQ(stats().pool_size, 5);
  EXPECT_EQ(stats().queue_depth, 5);

  Occupy(5);
  EXPECT_EQ(stats().pool_size, 10);
  EXPECT_EQ(stats().active_count, 10);
  EXPECT_EQ(stats().task_count, 15);
  EXPECT_THAT(pool_->Execute(Held()), IsFull());

  gate_.Open();
  ASSERT_TRUE(Reaches(&PoolStats::completed_task_count, 15));
  ASSERT_TRUE(Reaches(&PoolStats::pool_size, 5));
  EXPECT_EQ(stats().largest_pool_size, 10);
  EXPECT_EQ(stats().rejected_task_count, 1);
}

TEST_F(AdmissionTest, StartsAThreadBelowCoreEvenIfOthersAreIdle) {
  Start({.core_size = 3});
  EXPECT_EQ(stats().pool_size, 0);
  for (const int size : {1, 2, 3, 3}) {
    pool_->Submit(DoNothing).Wait();
    EXPECT_EQ(stats().pool_size, size);
  }
}

TEST_F(AdmissionTest, APoolWithNoThreadStartsOneAndQueuesTheRest) {
  Start({.core_size = 0, .max_size = 4});
  Occupy(1);
  Accept({"a", "b"});
  EXPECT_EQ(stats().pool_size, 1);
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(AdmissionTest, AnExtraThreadStartsWithTheNewcomerAheadOfTheQueue) {
  StartBusy({.core_size = 1, .max_size = 2, .queue_capacity = 2});
  Accept({"a", "b", "c"});
  ASSERT_TRUE(journal_.AwaitSize(3));
  EXPECT_THAT(journal_.events(), ElementsAre("c", "a", "b"));
}

TEST_F(AdmissionTest, AHandOffAdmitsExactlyAsManyAsThereAreIdleThreads) {
  Start({.core_size = 3, .prestart = true, .queue_capacity = 0});
  for (int i = 0; i < 3; ++i) ASSERT_THAT(pool_->Execute(Held()), IsOk());
  EXPECT_THAT(pool_->Execute(Held()), IsFull());
  EXPECT_EQ(stats().queue_depth, 0);
  EXPECT_EQ(stats().active_count, 3);
}

TEST_F(AdmissionTest, AHandOffNeverRefusesASequentialCaller) {
  Start({.core_size = 1, .queue_capacity = 0});
  for (int i = 1; i <= 2000; ++i) {
    ASSERT_THAT(pool_->Submit(DoNothing).Get(), IsOk());
    const PoolStats now = stats();
    ASSERT_EQ(now.completed_task_count, i);
    ASSERT_EQ(now.active_count, 0);
  }
}

TEST_F(AdmissionTest, AnUnboundedQueueNeverGrowsThePool) {
  StartBusy({.core_size = 1, .max_size = 8, .queue_capacity = kUnbounded});
  for (int i = 0; i < 5000; ++i) ASSERT_THAT(pool_->Execute(DoNothing), IsOk());
  EXPECT_EQ(stats().queue_depth, 5000);
  EXPECT_EQ(stats().largest_pool_size, 1);
}

TEST_F(AdmissionTest, CapacityIsExactUnderRacingSubmitters) {
  Start({.core_size = 2, .max_size = 4, .prestart = true, .queue_capacity = 500});
  std::atomic<int> admitted = 0;
  std::vector<std::jthread> submitters(4);
  for (std::jthread& submitter : submitters) {
    submitter = std::jthread([&] {
      for (int i = 0; i < 300; ++i) admitted += pool_->Execute(Held()).ok() ? 1 : 0;
    });
  }
  submitters.clear();
  EXPECT_EQ(admitted, 504);
  EXPECT_EQ(stats().queue_depth, 500);
  EXPECT_EQ(stats().rejected_task_count, 1200 - 504);
}

TEST_F(AdmissionTest, ThreadsFirstGrowsToMaxBeforeItQueues) {
  Start({.core_size = 1, .max_size = 3, .queue_capacity = 1, .growth = Growth::kThreadsFirst});
  Occupy(3);
  EXPECT_EQ(stats().queue_depth, 0);
  Accept({"a"});
  EXPECT_EQ(stats().queue_depth, 1);
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
}

TEST_F(AdmissionTest, ThreadsFirstPrefersAnIdleThread) {
  Start({.core_size = 1, .max_size = 3, .growth = Growth::kThreadsFirst});
  for (int i = 0; i < 50; ++i) pool_->Submit(DoNothing).Wait();
  EXPECT_EQ(stats().largest_pool_size, 1);
}

TEST_F(AdmissionTest, AnEmptyTaskIsInvalid) {
  Start({});
  const auto is_empty = FailsWith(Code::kInvalidArgument, "empty");
  void (*const null)() = nullptr;
  EXPECT_THAT(pool_->Execute(Task()), is_empty);
  EXPECT_THAT(pool_->Execute(null), is_empty);
  EXPECT_THAT(pool_->Submit(std::function<void()>()).Get(), is_empty);
  EXPECT_EQ(stats().pool_size, 0);
}

}  // namespace
}  // namespace threadmill::test
