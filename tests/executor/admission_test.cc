#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/status.h"
#include "tests/support/waiting.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::test {
namespace {

using std::chrono_literals::operator""ms;

TEST(Admission, GrowsPastCoreOnlyOnceQueueIsFullAndShrinksBack) {
  Gate gate;
  const auto pool = Must(ThreadPoolExecutor::Create(
      {.core_size = 5, .max_size = 10, .keep_alive = 300ms, .queue_capacity = 5}));
  const auto block = [&] { gate.Pass(); };

  for (int i = 0; i < 10; ++i) ASSERT_THAT(pool->Execute(block), IsOk());
  ASSERT_TRUE(gate.AwaitArrivals(5));
  EXPECT_EQ(pool->Stats().pool_size, 5);
  EXPECT_EQ(pool->Stats().queue_depth, 5);

  for (int i = 0; i < 5; ++i) ASSERT_THAT(pool->Execute(block), IsOk());
  ASSERT_TRUE(gate.AwaitArrivals(10));
  EXPECT_EQ(pool->Stats().pool_size, 10);
  EXPECT_THAT(pool->Execute(block), FailsWith(absl::StatusCode::kResourceExhausted, "is full"));

  gate.Open();
  ASSERT_TRUE(Eventually([&] { return pool->Stats().pool_size == 5; }));
  const PoolStats stats = pool->Stats();
  EXPECT_EQ(stats.largest_pool_size, 10);
  EXPECT_EQ(stats.completed_task_count, 15);
  EXPECT_EQ(stats.rejected_task_count, 1);
}

}  // namespace
}  // namespace threadmill::test
