#include <memory>
#include <string>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"

namespace threadmill {
namespace test {
struct Boxes {
  std::vector<std::unique_ptr<int>> all;
};
}  // namespace test
template <>
inline constexpr bool kIsCopyable<test::Boxes> = false;
}  // namespace threadmill

namespace threadmill::test {
namespace {

class ThenTest : public PoolFixture {
 protected:
  static int AddOne(int value) { return value + 1; }
  static int ThrowInstead(int /*value*/) { Throw(); }

  Promise<int> source_;
};

TEST_F(ThenTest, RunsInlineWhenTheInputCompletesOrAtOnceAfterThat) {
  const Future<std::string> text =
      source_.future().Then(AddOne).Then([](int value) { return std::to_string(value); });
  EXPECT_FALSE(text.IsDone());
  source_.SetValue(1);
  ASSERT_TRUE(text.IsDone());
  EXPECT_EQ(Must(text.Get()), "2");
  EXPECT_TRUE(text.Then([](const std::string&) {}).IsDone());
}

TEST_F(ThenTest, OnAnExecutorItRunsAsOneOfItsTasks) {
  Start({.core_size = 1});
  const Future<int> active = source_.future().Then(
      *pool_, [this](int) { return pool_->OwnsCurrentThread() ? stats().active_count : -1; });
  source_.SetValue(0);
  EXPECT_EQ(Must(active.Get()), 1);
}

TEST_F(ThenTest, AStatusOrAFutureThatItReturnsIsNotWrappedAgain) {
  ManualExecutor executor;
  const Promise<int> inner;
  const Future<void> done =
      source_.future()
          .Then([](int value) { return absl::StatusOr<int>(value); })
          .Then(executor, [&](int) { return inner.future(); })
          .Then([](int value) { return absl::NotFoundError(std::to_string(value)); });
  source_.SetValue(1);
  executor.RunUntilIdle();
  EXPECT_FALSE(done.IsDone());
  inner.SetValue(7);
  EXPECT_THAT(done.Get(), FailsWith(Code::kNotFound, "7"));
}

TEST_F(ThenTest, MoveOnlyValuesAndCallablesAndVoidPassAlong) {
  Start({.core_size = 1});
  const Future<std::unique_ptr<int>> made =
      pool_->Submit([] {}).Then([] { return std::make_unique<int>(1); });
  const Future<int> sum = made.Then(
      *pool_,
      [more = std::make_unique<int>(2)](std::unique_ptr<int> value) { return *value + *more; });
  EXPECT_EQ(Must(sum.Get()), 3);
  EXPECT_THAT(made.Then([](std::unique_ptr<int>) {}).Get(),
              FailsWith(Code::kFailedPrecondition, "already taken"));
}

TEST_F(ThenTest, AValueIsCopiedOnlyWhileSomethingElseCanSeeIt) {
  const auto make = [](int) { return std::make_shared<int>(); };
  const auto count = [](const std::shared_ptr<int>& value) { return value.use_count(); };
  const Future<std::shared_ptr<int>> kept = source_.future().Then(make);
  const auto copied = kept.Then(count);
  const auto moved = source_.future().Then(make).Then(count);
  source_.SetValue(0);
  EXPECT_EQ(Must(copied.Get()), 2);
  EXPECT_EQ(Must(moved.Get()), 1);
  EXPECT_NE(Must(kept.Get()), nullptr);
}

TEST_F(ThenTest, AnErrorSkipsToTheNextRecover) {
  const Future<int> result = source_.future()
                                 .Then(ThrowInstead)
                                 .Catch([](const std::exception&) { return -1; })
                                 .Recover([](const absl::Status& error) {
                                   return static_cast<int>(error.message().size());
                                 })
                                 .Recover([](const absl::Status&) { return -2; });
  source_.SetError(absl::InternalError("four"));
  EXPECT_EQ(Must(result.Get()), 4);
}

TEST_F(ThenTest, AnExceptionSkipsToTheNextCatchOfItsType) {
  ManualExecutor executor;
  const Future<int> thrown = source_.future()
                                 .Then(ThrowInstead)
                                 .Recover([](const absl::Status&) { return -1; })
                                 .Catch<std::logic_error>([](const auto&) { return -2; });
  const Future<int> caught = thrown.Catch<std::runtime_error>(executor, [](const auto& error) {
    return MakeReadyFuture(error.what() == std::string("boom") ? 1 : 0);
  });
  source_.SetValue(0);
  EXPECT_THROW(thrown.Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(executor.RunUntilIdle(), 1);
  EXPECT_EQ(Must(caught.Get()), 1);
}

TEST_F(ThenTest, AValueThatOnlyClaimsToBeCopyableCanBeDeclaredMoveOnly) {
  ManualExecutor executor;
  const Future<Boxes> boxes =
      MakeReadyFuture().Then(executor, [] { return Boxes{std::vector<std::unique_ptr<int>>(2)}; });
  executor.RunUntilIdle();
  EXPECT_EQ(Must(boxes.Get()).all.size(), 2);
}

TEST_F(ThenTest, RecoveryMayGiveAnotherErrorButNotAnOkWithNoValue) {
  const Future<int> error =
      MakeReadyFuture(0).Then(ThrowInstead).Catch([](const std::exception& thrown) {
        return absl::InternalError(thrown.what());
      });
  EXPECT_THAT(error.Get(), FailsWith(Code::kInternal, "boom"));
  EXPECT_THAT(error.Recover([](const absl::Status&) { return absl::OkStatus(); }).Get(),
              FailsWith(Code::kInvalidArgument, "in place of a value"));
}

TEST_F(ThenTest, AnEmptyCallableIsInvalid) {
  ManualExecutor executor;
  EXPECT_THAT(MakeReadyFuture().Then(executor, Task()).Get(),
              FailsWith(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(source_.future().Then(std::function<int(int)>()).Get(),
              FailsWith(Code::kInvalidArgument, "empty"));
}

TEST_F(ThenTest, HandleSeesEveryOutcome) {
  const auto code =
      source_.future().Handle([](const Future<int>& done) { return done.Get().status().code(); });
  source_.future().Cancel();
  EXPECT_EQ(Must(code.Get()), Code::kCancelled);
}

TEST_F(ThenTest, CapturesAreGoneBeforeTheResultIsSeenWhetherOrNotTheStageRan) {
  for (const bool succeeds : {true, false}) {
    const Promise<void> promise;
    promise.future()
        .Then([guard = OnDestruction([this] { journal_.Add("freed"); })] {})
        .OnComplete([this](const auto&) { journal_.Add("seen"); });
    succeeds ? promise.SetValue() : promise.SetError(absl::InternalError(""));
  }
  EXPECT_THAT(journal_.events(), ElementsAre("freed", "seen", "freed", "seen"));
}

TEST_F(ThenTest, CancelFlowsUpstreamAndTakesAQueuedTaskOut) {
  StartBusy({.core_size = 1});
  const Future<int> first = pool_->Submit([] { return 1; });
  const Future<int> last = first.Then(AddOne).Then(*pool_, AddOne);
  EXPECT_TRUE(last.Cancel());
  EXPECT_TRUE(first.IsCancelled());
  EXPECT_EQ(stats().queue_depth, 0);
}

TEST_F(ThenTest, CancelSparesAnInputThatAnotherStageStillNeeds) {
  const Future<int> left = source_.future().Then(AddOne);
  const Future<int> right = source_.future().Then(AddOne);
  left.Cancel();
  EXPECT_FALSE(source_.stop_token().stop_requested());
  right.Cancel();
  EXPECT_TRUE(source_.stop_token().stop_requested());
  EXPECT_FALSE(source_.SetValue(1));
}

TEST_F(ThenTest, CancelReachesARunningStageAndTheFutureThatAStageReturned) {
  Start({.core_size = 1});
  const Future<void> running =
      MakeReadyFuture(1).Then(*pool_, [this](int, const std::stop_token& stop) {
        journal_.Add(gate_.Pass(stop) ? "opened" : "stopped");
      });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  running.Cancel();
  ASSERT_TRUE(journal_.AwaitSize(1));
  EXPECT_THAT(journal_.events(), ElementsAre("stopped"));

  MakeReadyFuture().Then([this] { return source_.future(); }).Cancel();
  EXPECT_TRUE(source_.future().IsCancelled());
}

TEST_F(ThenTest, AFutureReturnedByAStageThatWasCancelledMeanwhileIsCancelledToo) {
  const Promise<int> inner;
  Future<int> stage;
  stage = source_.future().Then([&](int) {
    stage.Cancel();
    return inner.future();
  });
  source_.SetValue(0);
  EXPECT_TRUE(inner.future().IsCancelled());
}

TEST_F(ThenTest, AStageThatReturnsItsOwnFutureFails) {
  Future<int> stage;
  stage = source_.future().Then([&](int) { return stage; });
  source_.SetValue(0);
  EXPECT_THAT(stage.Get(), FailsWith(Code::kFailedPrecondition, "waits for itself"));
}

TEST_F(ThenTest, AStageThatIsRefusedDiscardedOrHandedBackFailsTheChain) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const auto chain = [this] { return MakeReadyFuture(1).Then(*pool_, AddOne).Then(AddOne); };
  const Future<int> queued = chain();
  EXPECT_THAT(chain().Get(), IsFull());
  ASSERT_THAT(pool_->Reconfigure({.rejection = RejectionPolicy::kDiscardOldest}), IsOk());
  const Future<int> newer = chain();
  EXPECT_THAT(queued.Get(), FailsWith(Code::kAborted, "discarded"));
  pool_->ShutdownNow();
  EXPECT_THAT(newer.Get(), IsCancelled());
  EXPECT_THAT(chain().Get(), IsShutDown());
}

TEST_F(ThenTest, UnderBlockAStageWaitsForRoomAndItsThreadGoesOn) {
  Start({.core_size = 1, .queue_capacity = 1, .rejection = RejectionPolicy::kBlock});
  const Future<void> stage = pool_->Submit(Held()).Then(*pool_, Note("stage"));
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  Accept({"queued"});
  pool_->ExecuteWhenRoom(Note("waiting"));
  pool_->ExecuteWhenRoom(Note("waiting"));
  gate_.Open();
  EXPECT_THAT(stage.Get(), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("queued", "waiting", "waiting", "stage"));
}

TEST_F(ThenTest, AStageThatWaitedForRoomLeavesWhenItIsCancelled) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kBlock});
  const Future<int> first = source_.future().Then(*pool_, AddOne);
  const Future<int> second = source_.future().Then(*pool_, AddOne);
  const auto other = Must(ThreadPoolExecutor::Create({.core_size = 1}));
  ASSERT_TRUE(other->Submit([this] { source_.SetValue(0); }).WaitFor(kPatience / 2));
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  EXPECT_EQ(stats().queue_depth, 1);
  EXPECT_EQ(stats().blocked_task_count, 1);
  second.Cancel();
  EXPECT_EQ(stats().blocked_task_count, 0);
  first.Cancel();
  EXPECT_EQ(stats().queue_depth, 0);
}

TEST_F(ThenTest, AStageMayOutliveItsPool) {
  Start({.core_size = 1});
  const Future<int> late = source_.future().Then(*pool_, AddOne);
  pool_.reset();
  source_.SetValue(1);
  EXPECT_THAT(late.Get(), IsShutDown());
}

TEST_F(ThenTest, AChainOnAHandOffPoolOfOneThreadIsNeverRefused) {
  Start({.core_size = 1, .queue_capacity = 0});
  Future<int> last = source_.future();
  for (int i = 0; i < 100; ++i) last = last.Then(*pool_, AddOne);
  source_.SetValue(0);
  EXPECT_EQ(Must(last.Get()), 100);
}

TEST_F(ThenTest, ASlowInlineStageDoesNotStrandTheQueue) {
  Start({.core_size = 2, .prestart = true});
  pool_->Pause();
  const Future<void> slow = pool_->Submit(DoNothing).Then(Held());
  pool_->Resume();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(pool_->Submit(DoNothing).WaitFor(kPatience / 2));
}

TEST(PromiseTest, TheFirstOutcomeWins) {
  const Promise<int> promise;
  EXPECT_TRUE(promise.SetValue(1));
  EXPECT_FALSE(promise.SetValue(2));
  EXPECT_FALSE(promise.SetError(absl::InternalError("")));
  EXPECT_FALSE(promise.future().Cancel());
  EXPECT_EQ(Must(promise.future().Get()), 1);
  EXPECT_FALSE(promise.stop_token().stop_requested());
}

TEST(PromiseTest, GivingItUpCancelsTheFuture) {
  Promise<int> promise;
  const Future<int> first = promise.future();
  promise = Promise<int>();
  EXPECT_THAT(first.Get(), FailsWith(Code::kCancelled, "promise was destroyed"));
  EXPECT_FALSE(promise.future().IsDone());
}

TEST(PromiseTest, CarriesAnExceptionButNotAnErrorThatIsNone) {
  const Promise<void> thrown;
  thrown.SetException(std::make_exception_ptr(std::runtime_error("boom")));
  EXPECT_THROW(thrown.future().Get().IgnoreError(), std::runtime_error);
  EXPECT_THAT(MakeFailedFuture<int>(absl::OkStatus()).Get(),
              FailsWith(Code::kInvalidArgument, "no error"));
  const Promise<int> null;
  null.SetException(nullptr);
  EXPECT_THAT(null.future().Get(), FailsWith(Code::kInvalidArgument, "no error"));
}

TEST(PromiseTest, WhoeverSeesTheResultMayDestroyThePromise) {
  const auto pool = Must(ThreadPoolExecutor::Create({.core_size = 1}));
  for (int i = 0; i < 2000; ++i) {
    const Promise<int> promise;
    ASSERT_THAT(pool->Execute([&promise, i] { promise.SetValue(i); }), IsOk());
    ASSERT_EQ(Must(promise.future().Get()), i);
  }
}

TEST(PromiseTest, HoldsAValueOfAnyAlignment) {
  struct alignas(256) Wide {
    int number;
  };
  const auto number = MakeReadyFuture(Wide{1}).Then([](const Wide& wide) { return wide.number; });
  EXPECT_EQ(Must(number.Get()), 1);
}

}  // namespace
}  // namespace threadmill::test
