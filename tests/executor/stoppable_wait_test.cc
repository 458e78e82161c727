// Every wait that takes a `std::stop_token`.
#include <memory>
#include <ostream>
#include <stop_token>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/completion_queue.h"
#include "threadmill/invoke.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::test {
namespace {

std::stop_token AlreadyStoppedToken() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

struct StoppableWait {
  using Pool = ThreadPoolExecutor;
  using Stop = std::stop_token;

  static std::vector<StoppableWait> All();

  friend void PrintTo(const StoppableWait& wait, std::ostream* out) { *out << wait.name; }

  const char* name;
  // Waits for something that needs the pool's thread, and says whether it came.
  bool (*run)(Pool& pool, const Stop& stop);
};

std::vector<StoppableWait> StoppableWait::All() {
  static constexpr auto kQueueOfOne = [](Pool& pool) {
    CompletionQueue<void> queue;
    queue.Add(pool.Submit(DoNothing));
    return queue;
  };
  return {
      {"Get",
       [](Pool& pool, const Stop& stop) { return pool.Submit(DoNothing).GetOrStop(stop).ok(); }},
      {"Wait",
       [](Pool& pool, const Stop& stop) { return pool.Submit(DoNothing).WaitOrStop(stop); }},
      {"WaitWithTimeout",
       [](Pool& pool, const Stop& stop) { return pool.Submit(DoNothing).WaitOrStop(stop, 1h); }},
      {"Next",
       [](Pool& pool, const Stop& stop) { return kQueueOfOne(pool).NextOrStop(stop).has_value(); }},
      {"NextWithTimeout",
       [](Pool& pool, const Stop& stop) {
         return kQueueOfOne(pool).NextOrStop(stop, 1h).has_value();
       }},
      {"InvokeAll",
       [](Pool& pool, const Stop& stop) {
         return InvokeAll<void>(pool, {DoNothing}, kForever, stop).at(0).Get().ok();
       }},
      {"InvokeAny",
       [](Pool& pool, const Stop& stop) {
         return InvokeAny<void>(pool, {DoNothing}, kForever, stop).ok();
       }},
      {"AwaitTermination", [](Pool& pool, const Stop& stop) {
         pool.Shutdown();
         return pool.AwaitTerminationOrStop(stop);
       }}};
}

class EveryStoppableWaitTest : public PoolFixture,
                               public testing::WithParamInterface<StoppableWait> {
 protected:
  void SetUp() override { StartBusy({.core_size = 1}); }
  void TearDown() override {
    gate_.Open();
    waiters_.reset();
    PoolFixture::TearDown();
  }

  // Begins the wait in a task of another pool, with that task's token.
  Future<bool> BeginWait() {
    Future<bool> came = waiters_->Submit([this](const std::stop_token& stop) {
      journal_.Add("waiting");
      return GetParam().run(*pool_, stop);
    });
    EXPECT_TRUE(journal_.AwaitSize(1));
    EXPECT_FALSE(came.WaitFor(2ms));
    return came;
  }

  std::unique_ptr<ThreadPoolExecutor> waiters_ = Must(ThreadPoolExecutor::Create({.core_size = 1}));
};

TEST_P(EveryStoppableWaitTest, SucceedsIfStopIsNeverRequested) {
  const Future<bool> came = BeginWait();
  gate_.Open();
  EXPECT_TRUE(Must(came.Get()));
}

TEST_P(EveryStoppableWaitTest, GivesUpIfStopWasAlreadyRequested) {
  EXPECT_FALSE(GetParam().run(*pool_, AlreadyStoppedToken()));
  EXPECT_EQ(stats().completed_task_count, 0);
}

TEST_P(EveryStoppableWaitTest, DoesNotHoldUpShutdownNow) {
  const Future<bool> came = BeginWait();
  waiters_->ShutdownNow();
  ASSERT_TRUE(waiters_->AwaitTermination(kPatience / 2));
  EXPECT_FALSE(Must(came.Get()));
}

TEST_P(EveryStoppableWaitTest, FreesItsThreadWhenItsTaskIsCancelled) {
  EXPECT_TRUE(BeginWait().Cancel());
  EXPECT_TRUE(waiters_->Submit(DoNothing).WaitFor(kPatience / 2));
}

INSTANTIATE_TEST_SUITE_P(Waits, EveryStoppableWaitTest, testing::ValuesIn(StoppableWait::All()),
                         testing::PrintToStringParamName());

using StoppedWaitTest = PoolFixture;

TEST_F(StoppedWaitTest, LeavesTheFutureAsItIs) {
  StartBusy({.core_size = 1});
  const auto was_stopped = FailsWith(Code::kCancelled, "the wait was stopped");
  const auto copyable = pool_->Submit([] { return 1; });
  const auto move_only = pool_->Submit([] { return std::make_unique<int>(2); });
  EXPECT_THAT(copyable.GetOrStop(AlreadyStoppedToken()), was_stopped);
  EXPECT_THAT(move_only.GetOrStop(AlreadyStoppedToken()).status(), was_stopped);
  gate_.Open();
  EXPECT_EQ(Must(copyable.Get()), 1);
  EXPECT_EQ(*Must(move_only.Get()), 2);
}

TEST_F(StoppedWaitTest, StillGivesWhatIsAlreadyThere) {
  Start({});
  const Future<int> future = pool_->Submit([] { return 1; });
  CompletionQueue<int> completed;
  completed.Add(future);
  Drain();
  const std::stop_token stop = AlreadyStoppedToken();
  EXPECT_TRUE(future.WaitOrStop(stop));
  EXPECT_EQ(Must(future.GetOrStop(stop)), 1);
  EXPECT_EQ(completed.NextOrStop(stop), future);
  EXPECT_TRUE(pool_->AwaitTerminationOrStop(stop));
}

TEST_F(StoppedWaitTest, SparesTheOtherWaitersOfTheSameFuture) {
  Start({.core_size = 4});
  const Future<void> awaited = pool_->Submit(Held());
  const auto wait = [this, awaited](const std::stop_token& stop) {
    journal_.Add("waiting");
    journal_.Add(awaited.WaitOrStop(stop) ? "done" : "stopped");
  };
  pool_->Submit(wait).Detach();
  const Future<void> stopped = pool_->Submit(wait);
  pool_->Submit(wait).Detach();
  ASSERT_TRUE(journal_.AwaitSize(3));
  stopped.Cancel();
  ASSERT_TRUE(journal_.AwaitSize(4));
  EXPECT_THAT(Drain(), ElementsAre("waiting", "waiting", "waiting", "stopped", "done", "done"));
}

TEST_F(StoppedWaitTest, ABatchSubmitsNothingIfStopWasAlreadyRequested) {
  Start({});
  const std::stop_token stop = AlreadyStoppedToken();
  EXPECT_TRUE(InvokeAll<void>(*pool_, {DoNothing}, kForever, stop).at(0).IsCancelled());
  EXPECT_THAT(InvokeAny<void>(*pool_, {DoNothing}, kForever, stop), IsCancelled());
  EXPECT_EQ(stats().largest_pool_size, 0);
}

TEST_F(StoppedWaitTest, InvokeAllKeepsWhatIsFinishedAndCancelsTheRest) {
  Start({.core_size = 1});
  std::stop_source source;
  const auto stop_the_wait = [this, source](const std::stop_token& stop) mutable {
    source.request_stop();
    return gate_.Pass(stop) ? 2 : -2;
  };
  const auto futures = InvokeAll<int>(*pool_, {[] { return 1; }, stop_the_wait, [] { return 3; }},
                                      kForever, source.get_token());
  EXPECT_EQ(Must(futures.at(0).Get()), 1);
  EXPECT_TRUE(futures.at(1).IsCancelled());
  EXPECT_TRUE(futures.at(2).IsCancelled());
}

TEST_F(StoppedWaitTest, InvokeAnyCancelsItsTasks) {
  Start({.core_size = 1});
  std::stop_source source;
  const auto stop_the_wait = [this, source](const std::stop_token& stop) mutable {
    source.request_stop();
    journal_.Add(gate_.Pass(stop) ? "passed" : "stopped");
  };
  EXPECT_THAT(InvokeAny<void>(*pool_, {stop_the_wait, Note("ran")}, kForever, source.get_token()),
              FailsWith(Code::kCancelled, "the wait was stopped"));
  pool_->Shutdown();
  EXPECT_TRUE(pool_->AwaitTermination(kPatience / 2));
  EXPECT_THAT(journal_.events(), ElementsAre("stopped"));
}

TEST_F(StoppedWaitTest, ATaskThatAwaitsItsOwnSchedulersTerminationIsFreedByShutdownNow) {
  const auto scheduler = Must(ScheduledExecutor::Create());
  const Future<bool> terminated = scheduler->Submit([&](const std::stop_token& stop) {
    return scheduler->AwaitTerminationOrStop(stop, kPatience);
  });
  scheduler->ShutdownNow();
  EXPECT_TRUE(scheduler->AwaitTermination(kPatience / 2));
  EXPECT_FALSE(Must(terminated.Get()));
}

}  // namespace
}  // namespace threadmill::test
