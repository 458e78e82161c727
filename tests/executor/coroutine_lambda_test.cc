// Lambdas that are coroutines, wherever the library calls them.
#include <memory>
#include <string>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"

namespace threadmill::test {
namespace {

class CoroutineLambdaTest : public PoolFixture {
 protected:
  // Awaits `source_`, whatever it is called with.
  auto Lambda() {
    return [this, captured = OnDestruction([this] { journal_.Add("destroyed"); })](
               const auto&...) -> Future<int> {
      const absl::StatusOr<int> value = co_await source_.future();
      journal_.Add("resumed");
      co_return value;
    };
  }

  void ExpectCapturesToLastUntilItEnds() {
    executor_.RunUntilIdle();
    EXPECT_THAT(journal_.events(), IsEmpty());
    source_.SetValue(1);
    executor_.RunUntilIdle();
    EXPECT_THAT(journal_.events(), ElementsAre("resumed", "destroyed"));
  }

  ManualExecutor executor_;
  Promise<int> source_;
};

TEST_F(CoroutineLambdaTest, SubmitKeepsItAndGivesItsValue) {
  const Future<int> result = executor_.Submit(Lambda());
  ExpectCapturesToLastUntilItEnds();
  EXPECT_EQ(Must(result.Get()), 1);
}

TEST_F(CoroutineLambdaTest, ScheduleKeepsIt) {
  const Future<int> result = executor_.Schedule(Lambda(), 1h);
  EXPECT_EQ(result.GetDelay(), 1h);
  executor_.Advance(1h);
  ExpectCapturesToLastUntilItEnds();
  EXPECT_EQ(Must(result.Get()), 1);
}

TEST_F(CoroutineLambdaTest, ExecuteKeepsIt) {
  ASSERT_THAT(executor_.Execute(Lambda()), IsOk());
  ExpectCapturesToLastUntilItEnds();
}

TEST_F(CoroutineLambdaTest, OnCompleteKeepsIt) {
  MakeReadyFuture().OnComplete(Lambda());
  ExpectCapturesToLastUntilItEnds();
}

TEST_F(CoroutineLambdaTest, AnInlineStageKeepsIt) {
  const Future<int> result = MakeReadyFuture().Then(Lambda());
  ExpectCapturesToLastUntilItEnds();
  EXPECT_EQ(Must(result.Get()), 1);
}

TEST_F(CoroutineLambdaTest, AStageOnAnExecutorKeepsIt) {
  const Future<int> result = MakeReadyFuture().Then(executor_, Lambda());
  ExpectCapturesToLastUntilItEnds();
  EXPECT_EQ(Must(result.Get()), 1);
}

TEST_F(CoroutineLambdaTest, WhatItsParametersReferToLastsToo) {
  const auto measure = [this](const auto& argument) -> Future<int> {
    const absl::StatusOr<int> ignored = co_await source_.future();
    if constexpr (requires { argument.what(); }) {
      co_return std::string(argument.what()).size();
    } else {
      co_return argument.size();
    }
  };
  const Future<int> value = MakeReadyFuture(std::string(100, 'x')).Then(measure);
  const Future<int> thrown = MakeReadyFuture().Then([]() -> int { Throw(); }).Catch(measure);
  source_.SetValue(0);
  EXPECT_EQ(Must(value.Get()), 100);
  EXPECT_EQ(Must(thrown.Get()), 4);
}

TEST_F(CoroutineLambdaTest, APoolsFutureHasTheInnerErrorAndTheTasksTicket) {
  StartBusy({.core_size = 1});
  const Future<int> result = pool_->Submit(Lambda());
  EXPECT_THAT(Must(pool_->QueueSnapshot()), ElementsAre(result.ticket()));
  gate_.Open();
  source_.SetError(absl::NotFoundError("inner"));
  EXPECT_THAT(result.Get(), FailsWith(Code::kNotFound, "inner"));
}

TEST_F(CoroutineLambdaTest, CancelTakesItFromTheQueueOrEndsItWhereItWaits) {
  EXPECT_TRUE(executor_.Submit(Lambda()).Cancel());
  EXPECT_EQ(executor_.size(), 0);
  const Future<int> started = executor_.Submit(Lambda());
  executor_.RunUntilIdle();
  EXPECT_TRUE(started.Cancel());
  EXPECT_THAT(journal_.events(), ElementsAre("destroyed", "destroyed"));
  EXPECT_TRUE(source_.future().IsCancelled());
}

TEST_F(CoroutineLambdaTest, CancelBeforeItFirstSuspendsEndsItThere) {
  Start({.core_size = 1});
  const Future<int> result = pool_->Submit([this]() -> Future<int> {
    gate_.Pass();
    co_return co_await source_.future();
  });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  result.Cancel();
  Drain();
  EXPECT_TRUE(source_.future().IsCancelled());
}

// GCC 12 refuses the same expressions with a lambda that is a temporary: see tests/toolchain.
TEST_F(CoroutineLambdaTest, ACallableInAnAwaitedCallIsDestroyedOnce) {
  const auto owned = std::make_shared<int>(2);
  const auto add = [&]() -> Future<int> {
    const auto named = [owned] { return *owned; };
    int sum = *co_await executor_.Submit(named);
#if defined(__clang__) || __GNUC__ >= 13
    sum += *co_await executor_.Submit([owned] { return *owned; });
#else
    const Future<int> future = executor_.Submit([owned] { return *owned; });
    sum += *co_await future;
#endif
    co_return sum;
  };
  const Future<int> sum = add();
  executor_.RunUntilIdle();
  EXPECT_EQ(Must(sum.Get()), 4);
  EXPECT_EQ(owned.use_count(), 1);
}

}  // namespace
}  // namespace threadmill::test
