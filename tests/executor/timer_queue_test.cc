#include "threadmill/timer_queue.h"

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class TimerQueueTest : public PoolFixture {
 protected:
  std::unique_ptr<TimerQueue> timers_ = Must(TimerQueue::Create("timers"));
};

TEST_F(TimerQueueTest, FiresByDeadlineAndEqualsInOrder) {
  const Deadline now = Clock::now();
  timers_->Schedule(now, Held());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  timers_->Schedule(now + 2ms, Note("c"));
  timers_->Schedule(now + 1ms, Note("a"));
  timers_->Schedule(now + 1ms, Note("b"));
  gate_.Open();
  ASSERT_TRUE(journal_.AwaitSize(3));
  EXPECT_THAT(journal_.events(), ElementsAre("a", "b", "c"));
}

TEST_F(TimerQueueTest, AnEarlierTimerWakesTheThreadButNeverFiresEarly) {
  timers_->Schedule(kNever, DoNothing);
  timers_->Schedule(After(1h), DoNothing);
  for (int i = 1; i <= 5; ++i) {
    const Deadline due = After(2ms);
    timers_->Schedule(due, [this, due] { journal_.Add(Clock::now() >= due ? "due" : "early"); });
    ASSERT_TRUE(journal_.AwaitSize(i));
  }
  EXPECT_THAT(journal_.events(), testing::Each("due"));
}

TEST_F(TimerQueueTest, CancelReturnsTheTaskUnlessItHasFired) {
  const TimerQueue::Id pending = timers_->Schedule(After(1h), Note("a"));
  const TimerQueue::Id fired = timers_->Schedule(Clock::now(), Held());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(timers_->Cancel(pending));
  EXPECT_FALSE(timers_->Cancel(pending));
  EXPECT_FALSE(timers_->Cancel(fired));
  EXPECT_FALSE(timers_->Cancel({}));
  EXPECT_THAT(journal_.events(), ElementsAre("a:CANCELLED"));
}

TEST_F(TimerQueueTest, ATimerMayDestroyTheQueueWhichDropsTheRest) {
  timers_->Schedule(After(1h), Note("a"));
  timers_->Schedule(Clock::now(), [&] {
    timers_.reset();
    journal_.Add("destroyed");
  });
  ASSERT_TRUE(journal_.AwaitSize(2));
  EXPECT_THAT(journal_.events(), ElementsAre("a:CANCELLED", "destroyed"));
}

}  // namespace
}  // namespace threadmill::test
