// Exceptions that are left in futures.
#include <string>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/invoke.h"
#include "threadmill/serial_executor.h"
#include "threadmill/when_all.h"

namespace threadmill::test {
namespace {

class UnreadExceptionTest : public PoolFixture {
 protected:
  void SetUp() override {
    const auto note = [this](const std::exception_ptr& thrown) { journal_.Add(What(thrown)); };
    Start({.core_size = 1, .hooks = {.on_uncaught_exception = note}});
  }
};

TEST_F(UnreadExceptionTest, ThatOfADroppedFutureGoesToTheHook) {
  pool_->Submit(Throw).Detach();
  EXPECT_THAT(Drain(), ElementsAre("boom"));
}

TEST_F(UnreadExceptionTest, ItIsReportedOnceWhenTheLastFutureWithItIsGone) {
  {
    const Future<void> first = pool_->Submit(Throw);
    const Future<void> last = first.Then(DoNothing).Then(*pool_, DoNothing);
    last.Wait();
    EXPECT_THAT(journal_.events(), IsEmpty());
  }
  EXPECT_THAT(Drain(), ElementsAre("boom"));
}

TEST_F(UnreadExceptionTest, OneThatWasReadIsNotReported) {
  EXPECT_THROW(pool_->Submit(Throw).Then(DoNothing).Get().IgnoreError(), std::runtime_error);
  EXPECT_THAT(pool_->Submit(Throw).Catch([](const std::exception&) {}).Get(), IsOk());
  EXPECT_THAT(InvokeAny<void>(*pool_, {Throw, DoNothing}), IsOk());
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(UnreadExceptionTest, AStageThatOnlySeesItPassDoesNotReadIt) {
  pool_->Submit(Throw)
      .Catch<std::logic_error>([](const std::logic_error&) {})
      .Handle([](const Future<void>&) {})
      .Wait();
  EXPECT_THAT(Drain(), ElementsAre("boom"));
}

TEST_F(UnreadExceptionTest, ThoseOfStagesCoroutinesAndSerialTasksGoToTheirPoolsHook) {
  Occupy(1);
  SerialExecutor serial(*pool_);
  serial.Submit(Throw).Detach();
  pool_->Submit(DoNothing).Then(Throw).Detach();
  pool_->Submit([]() -> Future<void> { co_return Throw(); }).Detach();
  EXPECT_THAT(Drain(), ElementsAre("boom", "boom", "boom"));
}

TEST_F(UnreadExceptionTest, AJoinReportsTheOneThatItDoesNotPassOn) {
  {
    const std::vector<Future<void>> both = {pool_->Submit(Throw), pool_->Submit(Throw)};
    both.back().Wait();
    EXPECT_THROW(WhenAll(both).Get().IgnoreError(), std::runtime_error);
  }
  EXPECT_THAT(Drain(), ElementsAre("boom"));
}

TEST_F(UnreadExceptionTest, AfterTerminationItGoesToStandardError) {
  Future<void> late = pool_->Submit(Throw);
  Drain();
  testing::internal::CaptureStderr();
  late = {};
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("boom"));
  EXPECT_THAT(journal_.events(), IsEmpty());
}

}  // namespace
}  // namespace threadmill::test
