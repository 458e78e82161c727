#include "threadmill/pool_collector.h"

#include <cstdio>
#include <memory>
#include <string>

#include <prometheus/text_serializer.h>

#include "tests/executor/pool_fixture.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Scrape(const prometheus::Collectable& source) {
  return prometheus::TextSerializer().Serialize(source.Collect());
}

auto HasSample(const std::string& sample) {
  return HasSubstr("\nthreadmill_pool_" + sample + "\n");
}

class PoolCollectorTest : public testing::Test {
 protected:
  std::shared_ptr<ThreadPoolExecutor> Export(PoolOptions options) {
    const std::shared_ptr pool = Must(ThreadPoolExecutor::Create(std::move(options)));
    EXPECT_THAT(collector_.Add(pool), IsOk());
    return pool;
  }

  PoolCollector collector_;
};

TEST_F(PoolCollectorTest, EachFieldOfASnapshotHasItsOwnSeries) {
  const std::string text = prometheus::TextSerializer().Serialize(PoolMetrics(
      {{"a",
        {.run_state = RunState::kStop,
         .pool_size = 2,
         .largest_pool_size = 3,
         .active_count = 4,
         .queue_depth = 5,
         .completed_task_count = 6,
         .rejected_task_count = 7,
         .scheduled_task_count = 8,
         .settings = {.core_size = 9, .max_size = 10, .queue_capacity = 11, .paused = true}}}}));
  for (const char* sample :
       {R"(size{pool="a"} 2)", R"(largest_size{pool="a"} 3)", R"(active_threads{pool="a"} 4)",
        R"(queue_depth{pool="a"} 5)", R"(completed_tasks_total{pool="a"} 6)",
        R"(rejected_tasks_total{pool="a"} 7)", R"(scheduled_tasks{pool="a"} 8)",
        R"(core_size{pool="a"} 9)", R"(max_size{pool="a"} 10)", R"(queue_capacity{pool="a"} 11)",
        R"(paused{pool="a"} 1)", R"(run_state{pool="a",state="running"} 0)",
        R"(run_state{pool="a",state="shutdown"} 0)", R"(run_state{pool="a",state="stop"} 1)",
        R"(run_state{pool="a",state="tidying"} 0)",
        R"(run_state{pool="a",state="terminated"} 0)"}) {
    EXPECT_THAT(text, HasSample(sample));
  }
}

TEST_F(PoolCollectorTest, FollowsAPoolUntilItIsGone) {
  auto pool = Export({.queue_capacity = kUnbounded, .name = "a"});
  pool->Submit(DoNothing).Wait();
  EXPECT_THAT(Scrape(collector_), HasSample(R"(completed_tasks_total{pool="a"} 1)"));
  EXPECT_THAT(Scrape(collector_), HasSample(R"(queue_capacity{pool="a"} +Inf)"));
  pool->Shutdown();
  ASSERT_TRUE(pool->AwaitTermination(kPatience));
  EXPECT_THAT(Scrape(collector_), HasSample(R"(run_state{pool="a",state="terminated"} 1)"));
  pool.reset();
  EXPECT_THAT(Scrape(collector_), Not(HasSubstr("pool=")));
}

TEST_F(PoolCollectorTest, ExportsAScheduledExecutor) {
  const std::shared_ptr scheduler = Must(ScheduledExecutor::Create({.pool = {.name = "a"}}));
  ASSERT_THAT(collector_.Add(scheduler), IsOk());
  const Future<void> later = scheduler->Schedule(DoNothing, 1h);
  EXPECT_THAT(Scrape(collector_), HasSample(R"(scheduled_tasks{pool="a"} 1)"));
  later.Cancel();
}

TEST_F(PoolCollectorTest, ANameIsTakenOnlyWhileItsPoolLives) {
  auto first = Export({.name = "a"});
  const std::shared_ptr second = Must(ThreadPoolExecutor::Create({.name = "a"}));
  EXPECT_THAT(collector_.Add(second), FailsWith(Code::kAlreadyExists, R"("a")"));
  first.reset();
  EXPECT_THAT(collector_.Add(first), FailsWith(Code::kInvalidArgument, "null"));
  EXPECT_THAT(collector_.Add(second), IsOk());
}

TEST_F(PoolCollectorTest, ARegistryGetsCurrentValuesEvenWhenAPoolIsReplaced) {
  prometheus::Registry registry;
  for (const int tasks : {3, 1}) {
    const auto pool = Export({.core_size = tasks, .name = "a"});
    for (int i = 0; i < tasks; ++i) {
      pool->Submit(DoNothing).Wait();
      collector_.CopyTo(registry);
    }
    const std::string count = std::to_string(tasks);
    EXPECT_THAT(Scrape(registry), HasSample(R"(completed_tasks_total{pool="a"} )" + count));
    EXPECT_THAT(Scrape(registry), HasSample(R"(size{pool="a"} )" + count));
  }
}

TEST_F(PoolCollectorTest, APoolThatAScrapeDestroysMayUseTheCollectorAsItDrains) {
  struct DyingPool {
    std::string name() const { return "dying"; }
    PoolStats Stats() const {
      owner->reset();
      return {};
    }
    std::shared_ptr<DyingPool>* owner;
    std::shared_ptr<void> drain;
  };
  std::shared_ptr<ThreadPoolExecutor> successor;
  std::shared_ptr<DyingPool> pool = std::make_shared<DyingPool>(
      DyingPool{&pool, OnDestruction([&] { successor = Export({.name = "successor"}); })});
  ASSERT_THAT(collector_.Add(pool), IsOk());
  EXPECT_THAT(Scrape(collector_), HasSubstr("dying"));
  EXPECT_THAT(Scrape(collector_), HasSubstr("successor"));
}

TEST_F(PoolCollectorTest, PromtoolAcceptsAScrapeWhateverThePoolsAreCalled) {
  const auto plain = Export({.queue_capacity = kUnbounded});
  const auto odd = Export({.name = "say \"h\xC3\xA9\"\\\n"});
  const std::string text = Scrape(collector_);
  EXPECT_THAT(text, HasSample("size{pool=\"say \\\"h\xC3\xA9\\\"\\\\\\n\"} 0"));
  FILE* promtool = popen("promtool check metrics", "w");
  ASSERT_NE(promtool, nullptr);
  EXPECT_GE(std::fputs(text.c_str(), promtool), 0);
  EXPECT_EQ(pclose(promtool), 0);
}

}  // namespace
}  // namespace threadmill::test
