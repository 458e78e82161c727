// Where a coroutine goes on after a wait.
#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"
#include "threadmill/serial_executor.h"

namespace threadmill::test {
namespace {

class CoroutineExecutorTest : public PoolFixture {
 protected:
  Future<void> AwaitSource() {
    co_await FailIfError(co_await source_.future());
    journal_.Add("resumed");
  }

  Future<void> HopThenAwaitSource(Executor& executor) {
    co_await ResumeOn(executor);
    co_await FailIfError(co_await source_.future());
    journal_.Add("resumed");
  }

  // `result` has come to its wait for `source_`.
  void ExpectToGoOnAsATaskOf(ManualExecutor& executor, const Future<void>& result) {
    source_.SetValue();
    EXPECT_THAT(journal_.events(), IsEmpty());
    executor.RunUntilIdle();
    EXPECT_THAT(journal_.events(), ElementsAre("resumed"));
    EXPECT_TRUE(result.IsDone());
  }

  ManualExecutor manual_;
  Promise<void> source_;
};

TEST_F(CoroutineExecutorTest, WithNoExecutorItGoesOnWhereTheWaitEnds) {
  const Future<void> result = AwaitSource();
  source_.SetValue();
  EXPECT_THAT(journal_.events(), ElementsAre("resumed"));
}

TEST_F(CoroutineExecutorTest, ItGoesOnWhereItLastChose) {
  ManualExecutor last;
  const auto move_twice = [&]() -> Future<void> {
    co_await ResumeOn(manual_);
    co_await ResumeAfter(last, 1s);
    (co_await source_.future()).IgnoreError();
    journal_.Add("resumed");
  };
  const Future<void> result = move_twice();
  manual_.RunUntilIdle();
  last.Advance(1s);
  ExpectToGoOnAsATaskOf(last, result);
}

TEST_F(CoroutineExecutorTest, OneThatATaskCallsStaysOnThatTasksExecutor) {
  const Future<void> result = manual_.Submit([this] { return AwaitSource(); });
  manual_.RunUntilIdle();
  ExpectToGoOnAsATaskOf(manual_, result);
}

TEST_F(CoroutineExecutorTest, OneThatACallbackCallsHasNoExecutor) {
  const Future<void> result = manual_.Submit(DoNothing).Then([this] { return AwaitSource(); });
  manual_.RunUntilIdle();
  source_.SetValue();
  EXPECT_TRUE(result.IsDone());
}

TEST_F(CoroutineExecutorTest, OnASerialExecutorItWaitsItsTurnEvenIfThatIsFull) {
  Start({.core_size = 2});
  SerialExecutor serial(*pool_, /*queue_capacity=*/1);
  const Future<void> result = HopThenAwaitSource(serial);
  ASSERT_THAT(serial.Execute(Held()), IsOk());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  ASSERT_THAT(serial.Execute(Note("queued")), IsOk());
  source_.SetValue();
  gate_.Open();
  EXPECT_THAT(result.Get(), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("queued", "resumed"));
}

TEST_F(CoroutineExecutorTest, AFullPoolDelaysItsReturnAndDoesNotEndIt) {
  Start({.core_size = 1, .queue_capacity = 0});
  const Future<void> result = HopThenAwaitSource(*pool_);
  ASSERT_TRUE(Reaches(&PoolStats::completed_task_count, 1));
  Occupy(1);
  source_.SetValue();
  EXPECT_EQ(stats().blocked_task_count, 1);
  gate_.Open();
  EXPECT_THAT(result.Get(), IsOk());
}

TEST_F(CoroutineExecutorTest, ItEndsIfItsPoolIsGone) {
  Start({.core_size = 1});
  const Future<void> result = HopThenAwaitSource(*pool_);
  pool_.reset();
  source_.SetValue();
  EXPECT_THAT(result.Get(), IsShutDown());
  EXPECT_THAT(journal_.events(), IsEmpty());
}

TEST_F(CoroutineExecutorTest, UnderBlockAHopFromThePoolsOwnThreadWaitsForRoom) {
  Start({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kBlock});
  source_.SetValue();
  EXPECT_THAT(pool_->Submit([this] { return HopThenAwaitSource(*pool_); }).Get(), IsOk());
}

}  // namespace
}  // namespace threadmill::test
