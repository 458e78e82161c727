#include "threadmill/executors.h"

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using ExecutorsTest = PoolFixture;

TEST_F(ExecutorsTest, AFixedPoolQueuesWithoutLimit) {
  pool_ = Must(NewFixedThreadPool(2));
  Occupy(2);
  Executor& executor = *pool_;
  for (int i = 0; i < 2000; ++i) ASSERT_THAT(executor.Execute(DoNothing), IsOk());
  EXPECT_EQ(stats().pool_size, 2);
  EXPECT_THAT(NewFixedThreadPool(0).status(), FailsWith(Code::kInvalidArgument, "max_size"));
}

TEST_F(ExecutorsTest, ASingleThreadExecutorRunsTasksInOrder) {
  pool_ = Must(NewSingleThreadExecutor());
  Accept({"a", "b", "c"});
  EXPECT_THAT(Drain(), ElementsAre("a", "b", "c"));
  EXPECT_EQ(stats().largest_pool_size, 1);
}

TEST_F(ExecutorsTest, ACachedPoolGrowsWithDemandAndEmptiesWhenIdle) {
  pool_ = Must(NewCachedThreadPool(1ms));
  Occupy(8);
  EXPECT_EQ(stats().pool_size, 8);
  gate_.Open();
  EXPECT_TRUE(Reaches(&PoolStats::pool_size, 0));
}

TEST_F(ExecutorsTest, AScheduledPoolRunsTasksEvenWithNoCoreThreads) {
  for (const int threads : {0, 2}) {
    const auto scheduler = Must(NewScheduledThreadPool(threads));
    EXPECT_EQ(scheduler->Stats().settings.core_size, threads);
    EXPECT_THAT(scheduler->Schedule(DoNothing, 1ms).Get(), IsOk());
  }
}

}  // namespace
}  // namespace threadmill::test
