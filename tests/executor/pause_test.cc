#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using PauseTest = PoolFixture;

TEST_F(PauseTest, QueuesWhatFitsAndStartsNothingUntilResumed) {
  Start({.core_size = 1, .max_size = 4, .queue_capacity = 2});
  pool_->Pause();
  Accept({"a", "b"});
  EXPECT_THAT(pool_->Execute(DoNothing), FailsWith(Code::kResourceExhausted, "full and paused"));
  EXPECT_EQ(stats().pool_size, 0);
  EXPECT_TRUE(stats().settings.paused);
  pool_->Resume();
  ASSERT_TRUE(journal_.AwaitSize(2));
  EXPECT_THAT(journal_.events(), ElementsAre("a", "b"));
}

TEST_F(PauseTest, ABusyThreadFinishesItsTaskAndTakesNoOther) {
  StartBusy({.core_size = 1});
  Accept({"a"});
  pool_->Pause();
  gate_.Open();
  ASSERT_TRUE(Reaches(&PoolStats::active_count, 0));
  EXPECT_EQ(stats().queue_depth, 1);
  EXPECT_THAT(journal_.events(), IsEmpty());
  pool_->Resume();
  EXPECT_TRUE(journal_.AwaitSize(1));
}

TEST_F(PauseTest, AnIdleThreadIsNoRoomAndTheCallerRunsNothing) {
  Start({.core_size = 1,
         .prestart = true,
         .queue_capacity = 0,
         .rejection = RejectionPolicy::kCallerRuns});
  pool_->Pause();
  EXPECT_THAT(pool_->Execute(Note("a")), IsFull());
  EXPECT_THAT(Drain(), ElementsAre("a:RESOURCE_EXHAUSTED"));
}

TEST_F(PauseTest, TheLastThreadStaysExactlyAsLongAsTheQueueHasTasks) {
  StartBusy({.core_size = 2, .keep_alive = 1ms, .allow_core_timeout = true});
  pool_->Pause();
  const Future<void> queued = pool_->Submit(DoNothing);
  gate_.Open();
  ASSERT_TRUE(Reaches(&PoolStats::pool_size, 1));
  EXPECT_FALSE(queued.WaitFor(20ms));
  EXPECT_EQ(stats().pool_size, 1);
  queued.Cancel();
  EXPECT_TRUE(Reaches(&PoolStats::pool_size, 0));
}

TEST_F(PauseTest, ShutdownResumesForGood) {
  Start({.core_size = 0});
  pool_->Pause();
  pool_->Submit(Held()).Detach();
  Accept({"a"});
  pool_->Shutdown();
  pool_->Pause();
  EXPECT_FALSE(stats().settings.paused);
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

}  // namespace
}  // namespace threadmill::test
