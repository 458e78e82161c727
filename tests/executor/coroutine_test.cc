#include "threadmill/coroutine.h"

#include <memory>
#include <string>

#include "tests/executor/pool_fixture.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::test {
namespace {

class CoroutineTest : public PoolFixture {
 protected:
  // Each frame holds one, as a parameter.
  std::shared_ptr<void> Frame() {
    return OnDestruction([this] { journal_.Add("destroyed"); });
  }

  static Future<int> Double(Future<int> input, std::shared_ptr<void> /*frame*/) {
    const absl::StatusOr<int> value = co_await input;
    if (!value.ok()) co_return value.status();
    co_return 2 * *value;
  }

  Future<void> Hop(Executor& executor, std::shared_ptr<void> /*frame*/) {
    co_await ResumeOn(executor);
    journal_.Add("resumed");
  }

  Future<void> Sleep(TimedExecutor& timers, std::shared_ptr<void> /*frame*/) {
    co_await ResumeAfter(timers, 1h);
    journal_.Add("resumed");
  }

  Future<void> HoldThenAwait(Future<int> next, std::shared_ptr<void> /*frame*/) {
    co_await ResumeOn(*pool_);
    gate_.Pass();
    journal_.Add("held");
    (co_await next).IgnoreError();
    journal_.Add("resumed");
  }

  Promise<int> source_;
};

TEST_F(CoroutineTest, AwaitsAFutureAndIsDestroyedBeforeItsResultIsSeen) {
  const Future<int> result = Double(Double(source_.future(), nullptr), Frame());
  result.OnComplete([this](const auto&) { journal_.Add("seen"); });
  source_.SetValue(3);
  EXPECT_EQ(Must(result.Get()), 12);
  EXPECT_THAT(journal_.events(), ElementsAre("destroyed", "seen"));
  EXPECT_EQ(Must(Double(source_.future(), nullptr).Get()), 6);
}

TEST_F(CoroutineTest, StatusesAndExceptionsPassThrough) {
  EXPECT_THAT(Double(MakeFailedFuture<int>(absl::NotFoundError("gone")), Frame()).Get(),
              FailsWith(Code::kNotFound, "gone"));
  const Future<int> thrown = Double(source_.future(), Frame());
  source_.SetException(std::make_exception_ptr(std::runtime_error("boom")));
  EXPECT_THROW(thrown.Get().IgnoreError(), std::runtime_error);
  EXPECT_THAT(journal_.events(), ElementsAre("destroyed", "destroyed"));
}

TEST_F(CoroutineTest, AVoidOneFailsThroughFailIfError) {
  const auto check = [this](absl::Status status) -> Future<void> {
    co_await FailIfError(std::move(status));
    journal_.Add("went on");
  };
  EXPECT_THAT(check(absl::NotFoundError("gone")).Get(), FailsWith(Code::kNotFound, "gone"));
  EXPECT_THAT(check(absl::OkStatus()).Get(), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("went on"));
}

TEST_F(CoroutineTest, AfterAHopItIsATaskOfThePoolAndMayReturnAMoveOnlyValue) {
  Start({.core_size = 1});
  const auto look = [this]() -> Future<std::unique_ptr<int>> {
    auto box = co_await pool_->Submit([] { return std::make_unique<int>(); });
    co_await ResumeOn(*pool_);
    **box = pool_->OwnsCurrentThread() ? stats().active_count : -1;
    co_return std::move(box);
  };
  EXPECT_EQ(*Must(look().Get()), 1);
}

TEST_F(CoroutineTest, ADelayEndsOnTime) {
  ManualExecutor timers;
  const Future<void> sleeper = Sleep(timers, Frame());
  timers.Advance(1h - 1ns);
  EXPECT_FALSE(sleeper.IsDone());
  timers.Advance(1ns);
  EXPECT_THAT(sleeper.Get(), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("resumed", "destroyed"));
}

TEST_F(CoroutineTest, AHopThatIsRefusedDiscardedOrHandedBackEndsItThere) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const Future<void> oldest = Hop(*pool_, Frame());
  EXPECT_THAT(Hop(*pool_, Frame()).Get(), IsFull());
  ASSERT_THAT(pool_->Reconfigure({.rejection = RejectionPolicy::kDiscard}), IsOk());
  EXPECT_THAT(Hop(*pool_, Frame()).Get(), FailsWith(Code::kAborted, "discarded"));
  ASSERT_THAT(pool_->Reconfigure({.rejection = RejectionPolicy::kDiscardOldest}), IsOk());
  const Future<void> newest = Hop(*pool_, Frame());
  EXPECT_THAT(oldest.Get(), FailsWith(Code::kAborted, "discarded"));
  pool_->ShutdownNow();
  EXPECT_THAT(newest.Get(), IsCancelled());
  EXPECT_THAT(Hop(*pool_, Frame()).Get(), IsShutDown());
  EXPECT_EQ(journal_.events(), std::vector<std::string>(5, "destroyed"));
}

TEST_F(CoroutineTest, ATaskThatShutdownNowHandsBackCanStillResumeIt) {
  const auto scheduler = Must(ScheduledExecutor::Create());
  const Future<void> run = Sleep(*scheduler, Frame());
  const Future<void> dropped = Sleep(*scheduler, Frame());
  scheduler->ShutdownNow().front()();
  EXPECT_THAT(run.Get(), IsOk());
  EXPECT_THAT(dropped.Get(), IsCancelled());
  EXPECT_THAT(journal_.events(), ElementsAre("resumed", "destroyed", "destroyed"));
}

TEST_F(CoroutineTest, CancelDestroysASuspendedFrameAndWhatItWaitsFor) {
  ManualExecutor executor;
  Double(source_.future(), Frame()).Cancel();
  Hop(executor, Frame()).Cancel();
  Sleep(executor, Frame()).Cancel();
  EXPECT_TRUE(source_.future().IsCancelled());
  EXPECT_EQ(executor.size(), 0);
  EXPECT_EQ(journal_.events(), std::vector<std::string>(3, "destroyed"));
}

TEST_F(CoroutineTest, CancelEndsARunningOneAtItsNextAwait) {
  Start({.core_size = 1});
  const Future<void> running = HoldThenAwait(source_.future(), Frame());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(running.Cancel());
  EXPECT_THAT(journal_.events(), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("held", "destroyed"));
  EXPECT_TRUE(source_.future().IsCancelled());
}

// NOLINTBEGIN(readability-identifier-naming)
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
};
// NOLINTEND(readability-identifier-naming)

TEST_F(CoroutineTest, ACoroutineOfAnotherTypeCanAwaitAFuture) {
  const auto note = [this]() -> Detached {
    const absl::StatusOr<int> value = co_await source_.future();
    journal_.Add(std::to_string(*value));
  };
  note();
  source_.SetValue(4);
  note();
  EXPECT_THAT(journal_.events(), ElementsAre("4", "4"));
}

TEST_F(CoroutineTest, ACancelledOneOutlivesTheRunningCoroutineThatItAwaits) {
  Start({.core_size = 1});
  const auto outer = [this]() -> Future<void> {
    const auto local = OnDestruction([this] { journal_.Add("outer destroyed"); });
    (co_await HoldThenAwait(source_.future(), Frame())).IgnoreError();
  };
  const Future<void> result = outer();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(result.Cancel());
  EXPECT_THAT(journal_.events(), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("held", "destroyed", "outer destroyed"));
}

TEST_F(CoroutineTest, ItsParametersAreDestroyedThoughNobodyUsesItsFuture) {
  Start({.core_size = 1});
  const Future<void> unused = Hop(*pool_, Frame());
  ASSERT_TRUE(journal_.AwaitSize(2));
  EXPECT_THAT(journal_.events(), ElementsAre("resumed", "destroyed"));
}

// From GCC 15 on, the call that starts a coroutine uses the frame until it returns.
TEST_F(CoroutineTest, ItMayEndOnAnotherThreadBeforeItsCallHasReturned) {
  Start({.core_size = 1});
  const auto alive = std::make_shared<int>();
  for (int i = 0; i < 2000; ++i) ASSERT_THAT(Hop(*pool_, alive).Get(), IsOk());
  EXPECT_EQ(alive.use_count(), 1);
}

TEST_F(CoroutineTest, CancelStopsWhatItAwaitsBeforeItsVariablesAreDestroyed) {
  const auto own_pool = [this]() -> Future<void> {
    const auto pool = Must(ThreadPoolExecutor::Create({.core_size = 1}));
    const Future<void> task = pool->Submit([this](const std::stop_token& stop) {
      gate_.Pass(stop);
      journal_.Add(stop.stop_requested() ? "stopped" : "gave up");
    });
    (co_await task).IgnoreError();
  };
  const Future<void> owner = own_pool();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  owner.Cancel();
  EXPECT_THAT(journal_.events(), ElementsAre("stopped"));
}

TEST_F(CoroutineTest, WhatFollowsALongLineOfThemIsNotNestedInThem) {
  Future<int> last = source_.future();
  for (int i = 0; i < 100; ++i) last = Double(last, nullptr);
  const Future<bool> ran_at_once =
      last.Then([](int) { return MakeReadyFuture().Then(DoNothing).IsDone(); });
  source_.SetValue(0);
  EXPECT_TRUE(Must(ran_at_once.Get()));
}

}  // namespace
}  // namespace threadmill::test
