#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using ReconfigureTest = PoolFixture;

TEST_F(ReconfigureTest, AppliesEverythingAsOneStep) {
  Start({.core_size = 1});
  ASSERT_THAT(pool_->Reconfigure({.core_size = 4,
                                  .max_size = 6,
                                  .keep_alive = 7ns,
                                  .allow_core_timeout = true,
                                  .queue_capacity = 9,
                                  .growth = Growth::kThreadsFirst,
                                  .rejection = RejectionPolicy::kDiscard}),
              IsOk());
  EXPECT_THAT(stats().settings,
              testing::FieldsAre(4, 6, Duration(7ns), true, 9, QueueOrder::kFifo,
                                 Growth::kThreadsFirst, RejectionPolicy::kDiscard, false, false));
}

TEST_F(ReconfigureTest, AnInvalidUpdateChangesNothing) {
  Start({.core_size = 1, .queue_capacity = 5});
  EXPECT_THAT(pool_->Reconfigure({.core_size = 2, .queue_capacity = 9}),
              FailsWith(Code::kInvalidArgument, "max_size is 1, below core_size 2"));
  EXPECT_EQ(stats().settings.core_size, 1);
  EXPECT_EQ(stats().settings.queue_capacity, 5);
}

TEST_F(ReconfigureTest, RaisingTheCoreStartsAThreadForEachQueuedTask) {
  StartBusy({.core_size = 1, .max_size = 9});
  for (int i = 0; i < 2; ++i) pool_->Submit(Held()).Detach();
  ASSERT_THAT(pool_->Reconfigure({.core_size = 9}), IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(3));
  EXPECT_EQ(stats().pool_size, 3);
}

TEST_F(ReconfigureTest, SwitchingToThreadsFirstStaffsTheQueue) {
  StartBusy({.core_size = 1, .max_size = 3});
  for (int i = 0; i < 5; ++i) pool_->Submit(Held()).Detach();
  ASSERT_THAT(pool_->Reconfigure({.growth = Growth::kThreadsFirst}), IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(3));
  EXPECT_EQ(stats().queue_depth, 3);
}

TEST_F(ReconfigureTest, LoweringTheMaxRetiresThreadsAsTheyFinishThoughTasksAreQueued) {
  StartBusy({.core_size = 3});
  const auto note_size = [&] { journal_.Add(std::to_string(stats().pool_size)); };
  for (int i = 0; i < 3; ++i) ASSERT_THAT(pool_->Execute(note_size), IsOk());
  ASSERT_THAT(pool_->Reconfigure({.core_size = 1, .max_size = 1}), IsOk());
  EXPECT_EQ(stats().pool_size, 3);
  EXPECT_THAT(Drain(), ElementsAre("1", "1", "1"));
}

TEST_F(ReconfigureTest, LoweringTheMaxRetiresIdleThreadsAtOnce) {
  Start({.core_size = 4, .keep_alive = kForever, .prestart = true});
  ASSERT_THAT(pool_->Reconfigure({.core_size = 2, .max_size = 2}), IsOk());
  EXPECT_TRUE(Reaches(&PoolStats::pool_size, 2));
}

TEST_F(ReconfigureTest, LoweringTheCapacityDropsNothing) {
  StartBusy({.core_size = 1});
  Accept({"a", "b", "c"});
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
  EXPECT_THAT(Drain(), ElementsAre("a", "b", "c"));
}

TEST_F(ReconfigureTest, NewRoomGoesToWaitingTasks) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  pool_->ExecuteWhenRoom(Note("a"));
  pool_->ExecuteWhenRoom(Note("b"));
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  EXPECT_EQ(stats().blocked_task_count, 1);
  ASSERT_THAT(pool_->Reconfigure({.max_size = 2}), IsOk());
  EXPECT_TRUE(journal_.AwaitSize(2));
}

TEST_F(ReconfigureTest, AValueOutOfRangeIsRefusedByName) {
  Start({.core_size = 2, .max_size = 3, .keep_alive = 1h});
  const std::vector<std::pair<PoolUpdate, std::string>> cases = {
      {{.core_size = -1}, "core_size is -1"},
      {{.max_size = -1}, "max_size is -1"},
      {{.max_size = 1}, "max_size is 1"},
      {{.keep_alive = -1ns}, "keep_alive is negative"},
      {{.rejection = RejectionPolicy::kCustom}, "no rejection_handler"}};
  for (const auto& [update, text] : cases) {
    EXPECT_THAT(pool_->Reconfigure(update), FailsWith(Code::kInvalidArgument, text));
  }
  EXPECT_EQ(stats().settings.core_size, 2);
  EXPECT_EQ(stats().settings.max_size, 3);
  EXPECT_EQ(stats().settings.keep_alive, 1h);
}

TEST_F(ReconfigureTest, PrestartFillsARaisedCore) {
  Start({.core_size = 1, .max_size = 9, .prestart = true});
  ASSERT_THAT(pool_->Reconfigure({.core_size = 4}), IsOk());
  EXPECT_TRUE(Must(pool_->PrestartCoreThread()));
  EXPECT_EQ(Must(pool_->PrestartAllCoreThreads()), 2);
  EXPECT_EQ(stats().pool_size, 4);
}

TEST_F(ReconfigureTest, ANewPolicyMeetsTheNextRejectedTask) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
  ASSERT_THAT(pool_->Reconfigure({.rejection = RejectionPolicy::kCallerRuns}), IsOk());
  Accept({"a"});
  EXPECT_THAT(journal_.events(), ElementsAre("a"));
}

}  // namespace
}  // namespace threadmill::test
