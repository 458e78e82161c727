#include <memory>
#include <set>
#include <type_traits>
#include <unordered_set>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using FutureTest = PoolFixture;

TEST_F(FutureTest, GetMayBeRepeatedAndOutlivesThePool) {
  Start({});
  const Future<std::string> future = pool_->Submit([] { return std::string("answer"); });
  pool_.reset();
  EXPECT_EQ(Must(future.Get()), "answer");
  EXPECT_EQ(Must(future.Get()), "answer");
}

TEST_F(FutureTest, GetRethrowsWhatTheTaskThrew) {
  Start({});
  EXPECT_THROW(pool_->Submit(Throw).Get().IgnoreError(), std::runtime_error);
}

TEST_F(FutureTest, AReturnedStatusIsNotWrappedTwice) {
  Start({});
  const Future<void> plain = pool_->Submit([] { return absl::CancelledError("mine"); });
  const Future<int> valued = pool_->Submit([] { return absl::StatusOr<int>(3); });
  static_assert(std::is_same_v<decltype(plain.Get()), absl::Status>);
  EXPECT_THAT(plain.Get(), FailsWith(Code::kCancelled, "mine"));
  EXPECT_FALSE(plain.IsCancelled());
  EXPECT_EQ(Must(valued.Get()), 3);
}

TEST_F(FutureTest, AMoveOnlyResultIsTakenOnce) {
  Start({});
  const auto future = pool_->Submit([] { return std::make_unique<int>(5); });
  EXPECT_EQ(*Must(future.Get()), 5);
  EXPECT_THAT(future.Get().status(), FailsWith(Code::kFailedPrecondition, "taken"));
}

TEST_F(FutureTest, ATimedWaitSaysWhetherTheTaskFinished) {
  Start({});
  const Future<void> future = pool_->Submit(Held());
  EXPECT_FALSE(future.WaitFor(1ms));
  EXPECT_FALSE(future.WaitFor(-1h));
  EXPECT_FALSE(future.WaitUntil(Clock::now()));
  EXPECT_FALSE(future.IsDone());
  gate_.Open();
  EXPECT_TRUE(future.WaitFor(std::chrono::hours::max()));
  EXPECT_TRUE(future.IsDone());
  EXPECT_FALSE(future.Cancel());
  EXPECT_THAT(future.Get(), IsOk());
}

TEST_F(FutureTest, ACancelledTaskLeavesTheQueueAtOnceAndIsNotCounted) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const Future<void> future = pool_->Submit([captured = OnDestruction(Note("freed"))] {});
  EXPECT_TRUE(future.Cancel());
  EXPECT_FALSE(future.Cancel());
  EXPECT_TRUE(future.IsCancelled());
  EXPECT_THAT(future.Get(), IsCancelled());
  Accept({"a"});
  EXPECT_THAT(Drain(), ElementsAre("freed", "a"));
  EXPECT_EQ(stats().completed_task_count, 2);
}

TEST_F(FutureTest, CancelStopsThatRunningTaskAndNotTheNext) {
  Start({.core_size = 1});
  const auto future = pool_->Submit([&](const std::stop_token& stop) { return gate_.Pass(stop); });
  const auto next =
      pool_->Submit([](const std::stop_token& stop) { return stop.stop_requested(); });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(future.Cancel());
  ASSERT_TRUE(next.WaitFor(kPatience / 2));
  EXPECT_FALSE(Must(next.Get()));
  EXPECT_THAT(future.Get(), IsCancelled());
}

TEST_F(FutureTest, ATaskCancelledOnItsWayToAThreadDoesNotRunAndFreesItsCapturesWhileBusy) {
  Start({.hooks = {.before_task = [&](Task&) { gate_.Pass(); }}});
  const auto note_active = [&] { journal_.Add("active " + std::to_string(stats().active_count)); };
  const auto future =
      pool_->Submit([this, captured = OnDestruction(note_active)] { journal_.Add("ran"); });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(future.Cancel());
  EXPECT_THAT(Drain(), ElementsAre("active 1"));
}

TEST_F(FutureTest, AFutureCanBeAssignedLater) {
  Start({});
  Future<int> future;
  EXPECT_THAT(future.Get(), FailsWith(Code::kFailedPrecondition, "no task"));
  future = pool_->Submit([] { return 1; });
  EXPECT_EQ(Must(future.Get()), 1);
}

TEST_F(FutureTest, CallbacksRunInOrderOnCompletionOrAtOnceAfterIt) {
  Start({.core_size = 1});
  const Future<void> future = pool_->Submit(Held());
  const auto callback = [&](const std::string& name) {
    return [this, name](const Future<void>& done) {
      EXPECT_THAT(done.Get(), IsOk());
      journal_.Add(name + (pool_->OwnsCurrentThread() ? " in pool" : " here"));
    };
  };
  future.OnComplete(callback("a"));
  future.OnComplete(callback("b"));
  Drain();
  future.OnComplete(callback("c"));
  EXPECT_THAT(journal_.events(), ElementsAre("a in pool", "b in pool", "c here"));
}

TEST_F(FutureTest, ACallbackFindsRoomInAHandOffPool) {
  Start({.core_size = 1, .queue_capacity = 0});
  pool_->Submit(Held()).OnComplete([&](const auto&) { Accept({"a"}); });
  gate_.Open();
  ASSERT_TRUE(journal_.AwaitSize(1));
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(FutureTest, AThrowingCallbackIsReportedAndSparesTheOthers) {
  StartBusy({.core_size = 1});
  const Future<void> future = pool_->Submit(DoNothing);
  future.OnComplete([](const auto&) { Throw(); });
  future.OnComplete([&](const auto&) { journal_.Add("second"); });
  testing::internal::CaptureStderr();
  future.Cancel();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("boom"));
  EXPECT_THAT(journal_.events(), ElementsAre("second"));
}

TEST_F(FutureTest, ItsMethodsCanBeNamedAndItsValuesTypeMayBeIncomplete) {
  struct Undefined;
  std::vector<Future<Undefined>> opaque(1);
  opaque.push_back(opaque.front());
  Start({.core_size = 1});
  const Future<int> future = pool_->Submit([] { return 1; });
  std::invoke(&Future<int>::Wait, future);
  EXPECT_EQ(Must(std::invoke(&Future<int>::Get, future)), 1);
}

TEST_F(FutureTest, ATimedWaitLastsItsWholeTimeoutAndTheLowestDoesNotWrapAround) {
  Start({});
  const Future<void> future = pool_->Submit(Held());
  const Deadline earliest = After(5ms);
  EXPECT_FALSE(future.WaitFor(5ms));
  EXPECT_GE(Clock::now(), earliest);
  EXPECT_FALSE(future.WaitFor(Duration::min()));
  EXPECT_FALSE(future.WaitUntil(Deadline::min()));
  Drain();
  EXPECT_TRUE(future.WaitFor(Duration::min()));
}

TEST_F(FutureTest, AnExceptionIsRethrownEachTimeAndOutlastsCancel) {
  Start({});
  const Future<void> future = pool_->Submit(Throw);
  EXPECT_THROW(future.Get().IgnoreError(), std::runtime_error);
  EXPECT_FALSE(future.Cancel());
  EXPECT_FALSE(future.IsCancelled());
  EXPECT_THROW(future.Get().IgnoreError(), std::runtime_error);
}

TEST_F(FutureTest, ATaskThatThrowsAfterCancelStaysCancelledAndCompletesOnce) {
  Start({.hooks = {.on_uncaught_exception = [&](const std::exception_ptr& thrown) {
           journal_.Add(What(thrown));
         }}});
  const Future<void> future = pool_->Submit([&] {
    gate_.Pass();
    Throw();
  });
  future.OnComplete([&](const auto&) { journal_.Add("complete"); });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(future.Cancel());
  EXPECT_THAT(Drain(), ElementsAre("complete", "boom"));  // Nobody else can read the exception.
  EXPECT_THAT(future.Get(), IsCancelled());
}

TEST_F(FutureTest, EveryWaiterGetsTheResult) {
  Start({.core_size = 3});
  const Future<int> future = pool_->Submit([&] { return gate_.Pass() ? 7 : 0; });
  const Future<int> untimed = pool_->Submit([future] { return future.Get(); });
  const Future<bool> timed = pool_->Submit([future] { return future.WaitFor(1h); });
  EXPECT_FALSE(untimed.WaitFor(2ms));
  gate_.Open();
  EXPECT_EQ(Must(untimed.Get()), 7);
  EXPECT_TRUE(Must(timed.Get()));
}

TEST_F(FutureTest, CancelWakesEveryWaiterWhileTheTaskStillRuns) {
  Start({.core_size = 3});
  const Future<void> future = pool_->Submit(Held());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  const Future<void> untimed = pool_->Submit([future] { return future.Get(); });
  const Future<bool> timed = pool_->Submit([future] { return future.WaitFor(1h); });
  EXPECT_FALSE(untimed.WaitFor(2ms));
  EXPECT_TRUE(future.Cancel());
  EXPECT_THAT(untimed.Get(), IsCancelled());
  EXPECT_TRUE(Must(timed.Get()));
  EXPECT_EQ(stats().active_count, 1);
}

TEST_F(FutureTest, ItsTicketTakesBackItsTaskAndNoOther) {
  StartBusy({.core_size = 1});
  const Future<void> kept = pool_->Submit(Note("kept"));
  const Future<int> taken = pool_->Submit([] { return 7; });
  Task task = pool_->Remove(taken.ticket());
  ASSERT_TRUE(task);
  EXPECT_FALSE(taken.IsDone());
  task();
  EXPECT_EQ(Must(taken.Get()), 7);
  EXPECT_THAT(Drain(), ElementsAre("kept"));
  EXPECT_FALSE(pool_->Remove(kept.ticket()));
}

TEST_F(FutureTest, TheTicketOfARefusedOrMissingTaskNamesNothing) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  Accept({"a"});
  EXPECT_FALSE(pool_->Remove(pool_->Submit(DoNothing).ticket()));
  EXPECT_FALSE(pool_->Remove(Future<void>().ticket()));
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(FutureTest, CopiesAreOneKeyAndOtherFuturesAreOthersWhateverTheirValues) {
  Start({});
  const auto one = [] { return 1; };
  const Future<int> a = pool_->Submit(one);
  const Future<int> b = pool_->Submit(one);
  Drain();
  EXPECT_EQ(a, Future<int>(a));
  EXPECT_NE(a, b);
  EXPECT_NE(a < b, b < a);
  EXPECT_THAT((std::set<Future<int>>{a, b, a, {}, {}}), UnorderedElementsAre(a, b, Future<int>()));
  EXPECT_THAT((std::unordered_set<Future<int>>{a, b, a, {}, {}}),
              UnorderedElementsAre(a, b, Future<int>()));
}

}  // namespace
}  // namespace threadmill::test
