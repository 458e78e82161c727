#include <thread>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using KeepAliveTest = PoolFixture;

TEST_F(KeepAliveTest, ThreadsThatTimeOutTogetherStopAtTheCoreSize) {
  StartBusy({.core_size = 3, .max_size = 16, .keep_alive = 5ms, .queue_capacity = 0});
  Occupy(13);
  gate_.Open();
  ASSERT_TRUE(Eventually([&] { return stats().pool_size <= 3; }));
  EXPECT_FALSE(pool_->AwaitTermination(30ms));  // Time for any further thread to leave.
  EXPECT_EQ(stats().pool_size, 3);
}

// One thread per period would need longer than the test's patience.
TEST_F(KeepAliveTest, ALargePoolShrinksInOnePeriod) {
  constexpr auto kPeriod = 250ms;
  constexpr int kThreads = kPatience / kPeriod + 10;
  Start({.core_size = 0, .max_size = kThreads, .keep_alive = kPeriod, .queue_capacity = 0});
  Occupy(kThreads);
  gate_.Open();
  EXPECT_TRUE(Reaches(&PoolStats::pool_size, 0));
}

TEST_F(KeepAliveTest, AThreadStaysForItsWholeKeepAlive) {
  Start({.core_size = 0, .keep_alive = 40ms});
  const Deadline ran_at = Must(pool_->Submit(Clock::now).Get());
  ASSERT_TRUE(Reaches(&PoolStats::pool_size, 0));
  EXPECT_GE(Clock::now() - ran_at, 40ms);
}

TEST_F(KeepAliveTest, CoreThreadsTimeOutWhenAllowedAndComeBackOnDemand) {
  Start({.core_size = 2, .keep_alive = 1ms, .allow_core_timeout = true, .prestart = true});
  ASSERT_TRUE(Reaches(&PoolStats::pool_size, 0));
  EXPECT_THAT(pool_->Submit(DoNothing).Get(), IsOk());
}

TEST_F(KeepAliveTest, ANewKeepAliveReachesThreadsThatAreAlreadyIdle) {
  Start({.core_size = 1,
         .max_size = 4,
         .keep_alive = std::chrono::hours::max(),
         .queue_capacity = 0});
  Occupy(4);
  gate_.Open();
  ASSERT_TRUE(Reaches(&PoolStats::active_count, 0));
  EXPECT_EQ(stats().pool_size, 4);
  ASSERT_THAT(pool_->Reconfigure({.keep_alive = 1ms}), IsOk());
  EXPECT_TRUE(Reaches(&PoolStats::pool_size, 1));
}

TEST_F(KeepAliveTest, ATaskQueuedJustAsTheLastThreadRetiresStillRuns) {
  Start({.core_size = 0});
  for (int i = 0; i < 600; ++i) {
    ASSERT_THAT(pool_->Reconfigure({.keep_alive = 500ns * (i % 60)}), IsOk());
    const Future<void> future = pool_->Submit(DoNothing);
    ASSERT_TRUE(future.WaitFor(kPatience));
    ASSERT_THAT(future.Get(), IsOk());
  }
}

TEST_F(KeepAliveTest, ALightLoadLetsTheOtherThreadsTimeOut) {
  Start({.core_size = 0, .max_size = 4, .keep_alive = 50ms, .queue_capacity = 0});
  Occupy(4);
  gate_.Open();
  EXPECT_TRUE(Eventually([&] {
    pool_->Submit(DoNothing).Wait();
    return stats().pool_size == 1;
  }));
}

TEST_F(KeepAliveTest, PrestartFillsTheCoreAndNoMore) {
  Start({.core_size = 3, .max_size = 9});
  EXPECT_TRUE(Must(pool_->PrestartCoreThread()));
  EXPECT_EQ(Must(pool_->PrestartAllCoreThreads()), 2);
  EXPECT_FALSE(Must(pool_->PrestartCoreThread()));
  EXPECT_EQ(stats().pool_size, 3);
  EXPECT_EQ(stats().active_count, 0);
  Drain();
  EXPECT_EQ(Must(pool_->PrestartAllCoreThreads()), 0);
}

}  // namespace
}  // namespace threadmill::test
