#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using WakeUpTest = PoolFixture;

TEST_F(WakeUpTest, NoTaskWaitsBehindABlockedOneWhileAThreadIsIdle) {
  constexpr int kThreads = 4;
  Start({.core_size = kThreads, .prestart = true});
  for (int round = 0; round < 200; ++round) {
    const auto meeting = std::make_shared<Gate>();
    for (int i = 0; i < kThreads; ++i) {
      ASSERT_THAT(pool_->Execute([meeting] { meeting->Pass(); }), IsOk());
    }
    const bool all_running = meeting->AwaitArrivals(kThreads);
    meeting->Open();
    ASSERT_TRUE(all_running) << "round " << round;
  }
}

TEST_F(WakeUpTest, NoTaskWaitsBehindABlockedCallback) {
  const auto release = std::make_shared<Gate>();
  Start({.core_size = 2, .prestart = true});
  pool_->Submit([release] { release->Pass(); }).OnComplete([&](const auto&) { gate_.Pass(); });
  release->Open();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(pool_->Submit(DoNothing).WaitFor(kPatience / 2));
}

TEST_F(WakeUpTest, APoolThatCanGrowDoesNotCountOnAThreadInACallback) {
  // The second task comes just before the callback begins, or just after.
  for (int round = 0; round < 200; ++round) {
    Gate release;
    Gate callback;
    const auto pool =
        Must(ThreadPoolExecutor::Create({.core_size = 0, .max_size = 2, .queue_capacity = 0}));
    const Future<void> first = pool->Submit([&release] { release.Pass(); });
    first.OnComplete([&callback](const auto&) { callback.Pass(); });
    release.Open();
    first.Wait();
    const bool ran = pool->Submit(DoNothing).WaitFor(kPatience / 2);
    callback.Open();
    ASSERT_TRUE(ran);
  }
}

TEST_F(WakeUpTest, NoTaskWaitsBehindTheDestructorOfAnUnwantedResult) {
  const auto release = std::make_shared<Gate>();
  Start({.core_size = 2, .prestart = true});
  pool_
      ->Submit([this, release] {
        release->Pass();
        return OnDestruction(Held());
      })
      .Detach();
  release->Open();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(pool_->Submit(DoNothing).WaitFor(kPatience / 2));
}

TEST_F(WakeUpTest, NoTaskWaitsBehindAThreadThatIsStillInItsStartHook) {
  const auto hold_the_second = [&] {
    if (Thread::CurrentName() == "slow-thread-2") gate_.Pass();
  };
  Start({.core_size = 2,
         .prestart = true,
         .name = "slow",
         .hooks = {.on_thread_start = hold_the_second}});
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(pool_->Submit(DoNothing).WaitFor(kPatience / 2));
}

TEST_F(WakeUpTest, EveryWaiterIsWoken) {
  Start({.core_size = 1});
  const Future<void> future = pool_->Submit(Held());
  Gate started;
  started.Open();
  std::vector<std::jthread> waiters(4);
  for (std::jthread& waiter : waiters) {
    waiter = std::jthread([&] {
      started.Pass();
      future.Wait();
      journal_.Add("done");
      if (pool_->AwaitTermination()) journal_.Add("terminated");
    });
  }
  EXPECT_TRUE(started.AwaitArrivals(4));
  gate_.Open();
  EXPECT_TRUE(journal_.AwaitSize(4));
  pool_->Shutdown();
  EXPECT_TRUE(journal_.AwaitSize(8));
}

// The pauses sweep across the moment at which each side stops spinning and goes to sleep.
TEST_F(WakeUpTest, NoWakeUpIsLostBetweenSpinningAndSleeping) {
  Start({.core_size = 2, .prestart = true});
  for (int round = 0; round < 1000; ++round) {
    const auto pause = [span = 100ns * (round % 500)] {
      for (const Deadline end = After(span); Clock::now() < end;) {
      }
    };
    pause();
    // A waiter that is not woken finds the result when its time is up, so the time is what tells.
    const Deadline deadline = After(kPatience);
    pool_->Submit(pause).WaitUntil(deadline);
    ASSERT_LT(Clock::now(), deadline) << "round " << round;
  }
}

TEST_F(WakeUpTest, NoThreadMissesAShutdownThatRacesWithItsParking) {
  for (int round = 0; round < 150; ++round) {
    Start({.core_size = 3, .prestart = true});
    for (int i = 0; i < round % 5; ++i) ASSERT_THAT(pool_->Execute(DoNothing), IsOk());
    if (round % 2 == 0) {
      pool_->Shutdown();
    } else {
      pool_->ShutdownNow();
    }
    ASSERT_TRUE(pool_->AwaitTermination(kPatience)) << "round " << round;
  }
}

}  // namespace
}  // namespace threadmill::test
