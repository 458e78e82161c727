// The adaptive limit: alone, on a virtual clock, and in a pool.

#include "threadmill/adaptive_limit.h"

#include "tests/executor/pool_fixture.h"
#include "tests/executor/simulated_backend.h"

namespace threadmill::test {
namespace {

class AdaptiveWorkloadTest : public testing::TestWithParam<Workload> {};

TEST_P(AdaptiveWorkloadTest, HoldsMostOfTheBestFixedGoodputWithAtMostTwiceItsThreads) {
  const Simulated best = BestFixedSize(GetParam(), /*seed=*/1);
  for (unsigned seed = 1; seed <= 8; ++seed) {
    AdaptiveLimit limit(2, Workload::kMaxSize);
    const Simulated found = Simulation(GetParam(), seed).Run(0, &limit);
    EXPECT_GE(found.goodput, 0.85 * best.goodput) << "seed " << seed;
    EXPECT_LE(found.mean_threads, 2 * best.mean_threads) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Simulated, AdaptiveWorkloadTest, testing::ValuesIn(Workloads()),
                         testing::PrintToStringParamName());

void RecordMany(AdaptiveLimit& limit, int count, TaskOutcome outcome, bool backlog) {
  for (int i = 1; i <= count; ++i) limit.Record(Deadline(i * 1ms), outcome, backlog);
}

TEST(AdaptiveLimitTest, LearnsNothingWithoutABacklog) {
  AdaptiveLimit limit(6, 64);
  RecordMany(limit, 10'000, TaskOutcome::kSuccess, /*backlog=*/false);
  EXPECT_EQ(limit.limit(), 6);
}

TEST(AdaptiveLimitTest, CutsOnceForTheOverloadsOfOneRoundAndNeverBelowOne) {
  AdaptiveLimit limit(40, 64);
  RecordMany(limit, 3, TaskOutcome::kOverload, /*backlog=*/false);
  EXPECT_EQ(limit.limit(), 34);
  RecordMany(limit, 37, TaskOutcome::kOverload, /*backlog=*/false);
  EXPECT_EQ(limit.limit(), 34);
  RecordMany(limit, 1000, TaskOutcome::kOverload, /*backlog=*/false);
  EXPECT_EQ(limit.limit(), 1);
}

TEST(AdaptiveLimitTest, FollowsALowerMost) {
  AdaptiveLimit limit(40, 64);
  limit.SetMost(5);
  EXPECT_EQ(limit.limit(), 5);
}

using AdaptivePoolTest = PoolFixture;

TEST_F(AdaptivePoolTest, RunsNoMoreThanItsLimitUntilItIsTurnedOff) {
  StartBusy({.core_size = 2, .max_size = 8, .growth = Growth::kThreadsFirst, .adaptive = true});
  for (int i = 0; i < 3; ++i) ASSERT_THAT(pool_->Execute(Held()), IsOk());
  EXPECT_EQ(stats().limit, 2);
  EXPECT_EQ(stats().pool_size, 2);
  EXPECT_EQ(stats().queue_depth, 3);
  ASSERT_THAT(pool_->Reconfigure({.adaptive = false}), IsOk());
  EXPECT_TRUE(gate_.AwaitArrivals(5));
  EXPECT_EQ(stats().limit, 8);
}

TEST_F(AdaptivePoolTest, KeepsItsIdleThreadsWhenReportedOverloadsLowerTheLimit) {
  Start({.core_size = 4, .max_size = 4, .prestart = true, .adaptive = true});
  for (int i = 0; i < 40; ++i) {
    pool_->Submit([this] { pool_->ReportOutcome(TaskOutcome::kOverload); }).Wait();
  }
  Occupy(1);
  Accept({"second"});
  EXPECT_EQ(stats().limit, 1);
  EXPECT_EQ(stats().pool_size, 4);
  EXPECT_EQ(stats().queue_depth, 1);
  EXPECT_THAT(Drain(), ElementsAre("second"));
}

TEST_F(AdaptivePoolTest, TriesMoreThreadsUnderABacklog) {
  StartBusy({.core_size = 1, .max_size = 4, .adaptive = true});
  for (int i = 0; i < 200; ++i) ASSERT_THAT(pool_->Execute(DoNothing), IsOk());
  Drain();
  EXPECT_GT(stats().largest_pool_size, 1);
}

}  // namespace
}  // namespace threadmill::test
