// WhenAll, WhenAny and WithTimeout.
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "tests/executor/memory_meter.h"
#include "tests/executor/pool_fixture.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"
#include "threadmill/scheduled_executor.h"
#include "threadmill/timeout.h"
#include "threadmill/when_all.h"
#include "threadmill/when_any.h"

namespace threadmill::test {
namespace {

class JoinTest : public testing::Test {
 protected:
  std::vector<Future<int>> Inputs() const {
    return {promises_[0].future(), promises_[1].future(), promises_[2].future()};
  }
  std::vector<bool> Cancelled() const {
    std::vector<bool> cancelled;
    for (const Future<int>& input : Inputs()) cancelled.push_back(input.IsCancelled());
    return cancelled;
  }

  std::array<Promise<int>, 3> promises_;
  ManualExecutor timers_;
};

TEST_F(JoinTest, AllGivesTheValuesInTheOrderOfItsInputs) {
  promises_[2].SetValue(2);
  const Future<std::vector<int>> all = WhenAll(Inputs());
  promises_[1].SetValue(1);
  EXPECT_FALSE(all.IsDone());
  promises_[0].SetValue(0);
  EXPECT_THAT(Must(all.Get()), ElementsAre(0, 1, 2));
  EXPECT_THAT(Must(WhenAll(std::vector<Future<int>>()).Get()), IsEmpty());
}

TEST_F(JoinTest, AllTakesVoidMoveOnlyAndMixedValues) {
  EXPECT_THAT(WhenAll(std::vector{MakeReadyFuture(), MakeReadyFuture()}).Get(), IsOk());
  const auto boxed = [] { return MakeReadyFuture(std::make_unique<int>(5)); };
  EXPECT_EQ(*Must(WhenAll(std::vector{boxed(), boxed()}).Get())[1], 5);
  const auto mixed =
      Must(WhenAll(MakeReadyFuture(std::string("a")), MakeReadyFuture(), boxed()).Get());
  EXPECT_EQ(std::get<0>(mixed), "a");
  EXPECT_EQ(*std::get<2>(mixed), 5);
  const auto once = boxed();
  EXPECT_THAT(WhenAll(once, once).Get(), FailsWith(Code::kFailedPrecondition, "already taken"));
}

TEST_F(JoinTest, AllFailsAtTheFirstFailureAndCancelsWhatNothingElseNeeds) {
  const Future<void> other = promises_[2].future().Then([](int) {});
  const auto all = WhenAll(Inputs());
  promises_[1].SetException(std::make_exception_ptr(std::runtime_error("boom")));
  ASSERT_TRUE(all.IsDone());
  EXPECT_THROW(all.Get().IgnoreError(), std::runtime_error);
  EXPECT_THAT(Cancelled(), ElementsAre(true, false, false));
}

TEST_F(JoinTest, AllNoticesAnInputThatHasAlreadyFailed) {
  promises_[2].SetError(absl::NotFoundError("gone"));
  EXPECT_THAT(WhenAll(Inputs()).Get(), FailsWith(Code::kNotFound, "gone"));
  EXPECT_THAT(Cancelled(), ElementsAre(true, true, false));
}

TEST_F(JoinTest, CancellingAJoinCancelsItsInputs) {
  promises_[0].SetValue(0);
  WhenAll(promises_[0].future(), promises_[1].future()).Cancel();
  EXPECT_THAT(Cancelled(), ElementsAre(false, true, false));
  WhenAny(promises_[2].future()).Cancel();
  EXPECT_THAT(Cancelled(), ElementsAre(false, true, true));
}

TEST_F(JoinTest, AnySaysWhichCameFirstAndLeavesTheRest) {
  const Future<FirstDone<int>> any = WhenAny(Inputs());
  promises_[1].SetError(absl::NotFoundError(""));
  promises_[0].SetValue(0);
  EXPECT_EQ(Must(any.Get()).index, 1);
  EXPECT_EQ(Must(any.Get()).future, promises_[1].future());
  EXPECT_FALSE(promises_[2].future().IsDone());
  EXPECT_THAT(WhenAny(std::vector<Future<int>>()).Get(),
              FailsWith(Code::kInvalidArgument, "needs"));
}

TEST_F(JoinTest, AFutureThatLosesAgainAndAgainKeepsNothing) {
  const auto race = [this] {
    const Promise<int> winner;
    const auto any = WhenAny(promises_[0].future(), winner.future());
    winner.SetValue(1);
    EXPECT_FALSE(promises_[0].future().WaitFor(0s));
  };
  race();
  const std::int64_t before = ReadMemory().live_blocks;
  for (int i = 0; i < 100; ++i) race();
  EXPECT_EQ(ReadMemory().live_blocks, before);
}

TEST_F(JoinTest, ATimeLimitCancelsItsInputWhenItIsUp) {
  const Future<int> limited = WithTimeout(promises_[0].future(), 5s, timers_);
  timers_.Advance(5s - 1ns);
  EXPECT_FALSE(limited.IsDone());
  timers_.Advance(1ns);
  EXPECT_THAT(limited.Get(), FailsWith(Code::kDeadlineExceeded, "in time"));
  EXPECT_THAT(Cancelled(), ElementsAre(true, false, false));
}

TEST_F(JoinTest, ATimeLimitPassesAnEarlyOutcomeOnAndFreesItsTimer) {
  std::vector<Future<int>> limited;
  for (const Future<int>& input : Inputs()) limited.push_back(WithTimeout(input, 5s, timers_));
  EXPECT_EQ(timers_.size(), 3);
  promises_[0].SetValue(1);
  promises_[1].SetError(absl::NotFoundError("gone"));
  limited[2].Cancel();
  EXPECT_EQ(timers_.size(), 0);
  EXPECT_EQ(Must(limited[0].Get()), 1);
  EXPECT_THAT(limited[1].Get(), FailsWith(Code::kNotFound, "gone"));
  EXPECT_THAT(Cancelled(), ElementsAre(false, false, true));
}

TEST_F(JoinTest, ATimeLimitWhoseTimerIsRefusedFails) {
  const auto scheduler = Must(ScheduledExecutor::Create());
  scheduler->Shutdown();
  EXPECT_THAT(WithTimeout(promises_[0].future(), 1h, *scheduler).Get(), IsShutDown());
}

TEST_F(JoinTest, ATimeLimitNeedsNoExecutor) {
  EXPECT_THAT(WithTimeout(promises_[0].future(), 1ms).Get(),
              FailsWith(Code::kDeadlineExceeded, ""));
  EXPECT_THAT(WithTimeout(MakeReadyFuture(), 1h).Get(), IsOk());
}

TEST_F(JoinTest, ASlowCallbackDoesNotTurnAResultIntoATimeOut) {
  promises_[0].future().OnComplete([this](const auto&) { timers_.Advance(1h); });
  const Future<int> limited = WithTimeout(promises_[0].future(), 5s, timers_);
  promises_[0].SetValue(1);
  EXPECT_EQ(Must(limited.Get()), 1);
}

}  // namespace
}  // namespace threadmill::test
