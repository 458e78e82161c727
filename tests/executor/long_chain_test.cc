// Each test runs on a stack far too small for a frame per stage.
#include <functional>
#include <optional>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/promise.h"
#include "threadmill/when_all.h"

namespace threadmill::test {
namespace {

class LongChainTest : public testing::Test {
 protected:
  static constexpr int kMillion = 1'000'000;
  // For the kinds of stage that cost more. It would still overflow the stack tenfold.
  static constexpr int kMany = 50'000;

  struct InlineExecutor : Executor {
    absl::Status Execute(Task task) override {
      task();
      return absl::OkStatus();
    }
  };

  static void OnSmallStack(std::function<void()> body) {
    Must(Thread::Start("small", std::move(body), /*stack_size=*/1 << 20));
  }

  static int AddOne(int value) { return value + 1; }

  static Future<int> Chain(Future<int> last, int stages) {
    for (int i = 0; i < stages; ++i) last = std::move(last).Then(AddOne);
    return last;
  }

  static Future<int> CountDown(int left) {
    return MakeReadyFuture().Then(
        [left] { return left == 0 ? MakeReadyFuture(0) : CountDown(left - 1); });
  }

  static Future<int> AwaitAndAdd(Future<int> input) { co_return *(co_await input) + 1; }

  static Future<int> HopOften(Executor& executor) {
    int hops = 0;
    for (; hops < kMany; ++hops) co_await ResumeOn(executor);
    co_return hops;
  }

  std::optional<Promise<int>> source_{std::in_place};
  InlineExecutor inline_;
};

TEST_F(LongChainTest, AMillionStagesRun) {
  OnSmallStack([this] {
    const Future<int> last = Chain(source_->future(), kMillion);
    source_->SetValue(0);
    EXPECT_EQ(Must(last.Get()), kMillion);
  });
}

TEST_F(LongChainTest, AMillionStagesAreDestroyedWithTheirPromise) {
  OnSmallStack([this] {
    Chain(source_->future(), kMillion).OnComplete([](const Future<int>& last) {
      EXPECT_THAT(last.Get(), IsCancelled());
    });
    source_.reset();
  });
}

TEST_F(LongChainTest, AMillionStagesAreCancelledFromTheEnd) {
  OnSmallStack([this] { Chain(source_->future(), kMillion).Cancel(); });
  EXPECT_TRUE(source_->future().IsCancelled());
}

TEST_F(LongChainTest, StagesOnAnExecutorThatRunsThemOnTheCaller) {
  OnSmallStack([this] {
    Future<int> last = source_->future();
    for (int i = 0; i < kMany; ++i) last = last.Then(inline_, AddOne);
    source_->SetValue(0);
    EXPECT_EQ(Must(last.Get()), kMany);
  });
}

TEST_F(LongChainTest, AStageThatReturnsTheRestOfItsLoop) {
  OnSmallStack([] { EXPECT_EQ(Must(CountDown(kMany).Get()), 0); });
}

TEST_F(LongChainTest, PromisesThatSetOneAnotherAndWaitForWhatFollows) {
  OnSmallStack([this] {
    Future<int> last = source_->future();
    for (int i = 0; i < kMany; ++i) {
      Promise<int> next;
      std::exchange(last, next.future())
          .OnComplete([next = std::move(next)](const Future<int>& done) {
            next.SetValue(*MakeReadyFuture(*done.Get()).Then(AddOne).Get());
          });
    }
    source_->SetValue(0);
    EXPECT_EQ(Must(last.Get()), kMany);
  });
}

TEST_F(LongChainTest, NestedJoinsCompleteAndAreCancelled) {
  OnSmallStack([] {
    for (const bool cancels : {false, true}) {
      const Promise<void> first;
      Future<void> last = first.future();
      for (int i = 0; i < kMany; ++i) last = WhenAll(std::vector{last});
      cancels ? last.Cancel() : first.SetValue();
      EXPECT_EQ(last.Get().ok(), !cancels);
      EXPECT_EQ(first.future().IsCancelled(), cancels);
    }
  });
}

TEST_F(LongChainTest, CoroutinesAwaitOneAnotherAndHop) {
  OnSmallStack([this] {
    Future<int> last = source_->future();
    for (int i = 0; i < kMany; ++i) last = AwaitAndAdd(last);
    source_->SetValue(0);
    EXPECT_EQ(Must(last.Get()), kMany);
    EXPECT_EQ(Must(HopOften(inline_).Get()), kMany);
  });
}

TEST_F(LongChainTest, CallbacksThatWaitDoNotRunOneAnotherHoweverDeeplyTheyAreNested) {
  OnSmallStack([this] {
    const Promise<void> never;
    int calls = 0;
    for (int i = 0; i < kMany; ++i) {
      source_->future().OnComplete(
          [&](const auto&) { calls += never.future().WaitFor(0s) ? 0 : 1; });
    }
    const std::function<void(int)> nest = [&](int depth) {
      MakeReadyFuture()
          .Then([&, depth] { depth == 40 ? void(source_->SetValue(0)) : nest(depth + 1); })
          .Detach();
    };
    nest(0);
    EXPECT_EQ(calls, kMany);
  });
}

}  // namespace
}  // namespace threadmill::test
