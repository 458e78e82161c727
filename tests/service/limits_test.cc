// Rates, caps, fairness and shedding, on the manual clock.

#include <deque>
#include <random>

#include "service/backends/load_shedder.h"
#include "service/model/token_bucket.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using testing::ElementsAre;

TEST(TokenBucketTest, ASlowRateAllowsALaterStart) {
  EXPECT_EQ(TokenBucket::MostLateness(100), Duration(milliseconds(20)));
  EXPECT_GT(TokenBucket::MostLateness(1.0 / 3600), Duration(seconds(60)));
}

TEST(RateTest, ItIsReadAsPeopleWriteItAndPrintedInItsOwnUnit) {
  for (const auto& [text, printed] : {std::pair{"100/s", "100/s"},
                                      {" 500 / MIN ", "500/m"},
                                      {"1_000/h", "1000/h"},
                                      {"0.5/sec", "30/m"}}) {
    EXPECT_EQ(FormatRate(Must(ParseRate(text))), printed);
  }
}

TEST(TokenBucketTest, NoSecondHasMoreThanTheRateAndBurstThoughCallsAreLateAndYetItIsReached) {
  std::mt19937 random(1);
  const auto up_to = [&](Duration most) {
    return std::chrono::nanoseconds(random() % most.count());
  };
  for (const TokenBucket::Rate rate : {TokenBucket::Rate{1}, {10}, {100}, {100, 20}, {5000}}) {
    TokenBucket bucket;
    std::vector<Deadline> arrivals;
    const Deadline start(hours(1));
    for (Deadline now = start; now < start + seconds(30);
         now = bucket.NextToken(rate) + up_to(TokenBucket::kCatchUp)) {
      const std::int64_t count = bucket.Count(rate, now);
      ASSERT_GT(count, 0);
      bucket.Take(rate, now, count);
      arrivals.insert(arrivals.end(), count, now + up_to(TokenBucket::kMostLateness));
    }
    std::ranges::sort(arrivals);
    const auto most = static_cast<std::size_t>(rate.per_second) + rate.burst - 1;
    for (std::size_t i = most; i < arrivals.size(); ++i) {
      ASSERT_GE(arrivals[i] - arrivals[i - most], seconds(1)) << rate.per_second;
    }
    EXPECT_GE(arrivals.size(), 0.95 * 30 * rate.per_second);
  }
}

TEST(TokenBucketTest, AnIdleOneHoldsItsBurstAndANewRateAppliesAtOnce) {
  TokenBucket bucket;
  const Deadline now(hours(1));
  EXPECT_EQ(bucket.Count({1000, 3}, now), 3);
  bucket.Take({1.0 / 3600}, now);
  EXPECT_EQ(bucket.Count({1.0 / 3600}, now + seconds(2)), 0);
  EXPECT_EQ(bucket.Count({1}, now + seconds(2)), 1);
}

// One server, a step a millisecond, and Poisson arrivals at three times its capacity.
TEST(LoadShedderTest, AtThreeTimesCapacityItKeepsGoodputHighAndWaitsUnderTwiceTheLimit) {
  const Duration limit = seconds(2);
  for (const int step_count : {1, 20, 100}) {  // For each task.
    std::mt19937 random(step_count);
    std::poisson_distribution<int> arrivals(3.0 / step_count);
    LoadShedder shedder;
    std::deque<Deadline> queue;
    std::int64_t started = 0;
    Duration longest;
    for (int step = 0; step < 60'000; ++step) {
      const Deadline now(hours(1) + milliseconds(step));
      for (int left = arrivals(random); left > 0; --left) {
        const QueueSample sample = {started, now - (queue.empty() ? now : queue.front())};
        if (std::ssize(queue) < shedder.Update(now, sample, limit)) queue.push_back(now);
      }
      if (step % step_count != 0 || queue.empty()) continue;
      longest = std::max<Duration>(longest, now - queue.front());
      queue.pop_front();
      ++started;
    }
    EXPECT_GT(started, 0.95 * 60'000 / step_count);
    EXPECT_LT(longest, 2 * limit);
  }
}

class LimitsTest : public ServiceTest {
 protected:
  void StartPool(const std::string& keys) { Start("pools: {default: {" + keys + "}}"); }
  TaskRef Sleep(const std::string& key = "") {
    return Must(Submit({.handler = "sleep", .payload = "1h", .key = key}));
  }
  // Once nothing more can start.
  [[nodiscard]] bool Settles(std::int64_t completed, std::int64_t queued) {
    return Eventually([&] {
      const PoolStats stats = Stats();
      return stats.completed_task_count == completed && stats.queue_depth == queued &&
             stats.active_count == 0;
    });
  }
};

TEST_F(LimitsTest, ARateStartsItsBurstAndThenOneTaskEachInterval) {
  StartPool("core_size: 8, rate: 1/s, burst: 3");
  for (int i = 0; i < 6; ++i) Must(Submit({}));
  ASSERT_TRUE(Settles(3, 3));
  clock().Advance(seconds(1));
  ASSERT_TRUE(Settles(3, 3));
  clock().Advance(milliseconds(31));
  ASSERT_TRUE(Settles(4, 2));
  Must(api().pools.Update("", {{Setting("rate"), 0}}));
  EXPECT_TRUE(Settles(6, 0));
}

TEST_F(LimitsTest, ARetryWaitsForTheRateToo) {
  Start(R"({pools: {default: {rate: 1/m}},
            handlers: {default: {command: ['false'], retry: {max_attempts: 2}}}})");
  const TaskRef task = Must(Submit({}));
  ASSERT_TRUE(Reaches(task, TaskState::kScheduled));
  clock().Advance(seconds(59));
  ASSERT_TRUE(Settles(1, 1));
  clock().Advance(seconds(3));
  EXPECT_EQ(Result(task).attempt_count, 2);
}

TEST_F(LimitsTest, AKeysRateOutlastsItsLastTaskAndThenTheKeyIsForgotten) {
  StartPool("queue_order: fair, per_key: {rate: 1/m}");
  Result(Must(Submit({.key = "a"})));
  const TaskRef second = Must(Submit({.key = "a"}));
  Result(Must(Submit({.key = "b"})));
  ASSERT_TRUE(Settles(2, 1));
  clock().Advance(seconds(62));
  EXPECT_EQ(Result(second).state, TaskState::kSucceeded);
  clock().Advance(hours(25));  // Past `retention.age`, which has a timer too.
  EXPECT_EQ(clock().timer_count(), 0);
}

TEST_F(LimitsTest, ACapThatIsSetLaterCountsWhatAlreadyRuns) {
  StartPool("core_size: 4");
  const std::array running = {Sleep(), Sleep()};
  ASSERT_TRUE(Reaches(running[0], TaskState::kRunning) && Reaches(running[1], TaskState::kRunning));
  Must(api().pools.Update("", {{Setting("max_running"), 1}}));
  const TaskRef held = Sleep();
  Must(tasks().Cancel(running[0]->id()));
  Result(running[0]);
  EXPECT_EQ(Stats().queue_depth, 1);
  Must(tasks().Cancel(running[1]->id()));
  EXPECT_TRUE(Reaches(held, TaskState::kRunning));
}

TEST_F(LimitsTest, AKeyStartsWithinOneTurnBehindAHundredThousandTasksOfAnother) {
  StartPool("core_size: 1, queue_order: fair, queue_capacity: unbounded");
  Pause();
  const TaskRef first = Sleep("a");
  for (int i = 0; i < 100'000; ++i) Sleep("a");
  const TaskRef other = Sleep("b");
  Pause(false);
  ASSERT_TRUE(Reaches(first, TaskState::kRunning));
  Must(tasks().Cancel(first->id()));
  EXPECT_TRUE(Reaches(other, TaskState::kRunning));
}

TEST_F(LimitsTest, AFullQueueOfHeldTasksStillAdmitsOneThatCanStart) {
  StartPool("core_size: 2, queue_capacity: 1, queue_order: fair, per_key: {max_running: 1}");
  ASSERT_TRUE(Reaches(Sleep("a"), TaskState::kRunning));
  Sleep("a");
  EXPECT_THAT(Submit({.key = "a"}), IsRefused(Reason::kPoolFull));
  EXPECT_TRUE(Reaches(Sleep("b"), TaskState::kRunning));
}

TEST_F(LimitsTest, OnlyTheWaitOfATaskThatCouldStartSheds) {
  StartPool("core_size: 2, max_queue_delay: 2s, queue_order: fair, per_key: {max_running: 1}");
  ASSERT_TRUE(Reaches(Sleep("a"), TaskState::kRunning));
  Sleep("a");
  clock().Advance(seconds(10));
  ASSERT_TRUE(Reaches(Sleep("b"), TaskState::kRunning));
  const TaskRef waiting = Sleep("c");
  clock().Advance(seconds(2));
  Sleep("a");
  clock().Advance(milliseconds(1));
  EXPECT_THAT(Submit({.key = "d"}), IsRefused(Reason::kQueueDelay));
  EXPECT_EQ(api().pools.All().front()->Stats().oldest_queued_age, milliseconds(12'001));
  Must(tasks().Cancel(waiting->id()));
  EXPECT_THAT(Submit({.key = "d"}), test::IsOk());
}

TEST_F(LimitsTest, AWaitBeginsAfreshWhenItsPoolResumes) {
  StartPool("core_size: 1, max_queue_delay: 2s");
  Pause();
  const TaskRef first = Sleep();
  Sleep();
  clock().Advance(seconds(60));
  Pause(false);
  ASSERT_TRUE(Reaches(first, TaskState::kRunning));
  clock().Advance(seconds(2));
  EXPECT_THAT(Submit({}), test::IsOk());
  clock().Advance(milliseconds(1));
  EXPECT_THAT(Submit({}), IsRefused(Reason::kQueueDelay));
}

TEST_F(LimitsTest, AWaitBeginsAfreshWhenItsHandlerIsReleased) {
  StartPool("core_size: 1, max_queue_delay: 2s");
  ASSERT_TRUE(Reaches(Sleep(), TaskState::kRunning));
  const auto snapshot = api().pools.snapshot();
  const ConfigSnapshot::Destination& echo = snapshot->handlers.at("echo");
  echo.route->gate->PauseUntil(clock().After(seconds(60)));
  echo.pool->OnGateChanged(*echo.route);
  Must(Submit({.handler = "echo"}));
  clock().Advance(seconds(10));
  const TaskRef other = Sleep();  // So that the queue as a whole is not held.
  clock().Advance(seconds(50));
  Must(tasks().Cancel(other->id()));
  EXPECT_THAT(Submit({.handler = "echo"}), test::IsOk());
  clock().Advance(seconds(2) + milliseconds(1));
  EXPECT_THAT(Submit({.handler = "echo"}), IsRefused(Reason::kQueueDelay));
}

}  // namespace
}  // namespace threadmill::service
