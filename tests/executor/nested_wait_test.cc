// Tasks that wait for other tasks of their own pool.
#include <functional>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/executors.h"
#include "threadmill/invoke.h"
#include "threadmill/promise.h"
#include "threadmill/timeout.h"
#include "threadmill/when_all.h"

namespace threadmill::test {
namespace {

class NestedWaitTest : public PoolFixture {
 protected:
  // A deadlock must fail the test, and not hang the pool's destructor.
  void TearDown() override {
    if (pool_) pool_->ShutdownNow();
    PoolFixture::TearDown();
  }

  static int One() { return 1; }

  static int InTime(const Future<int>& future) {
    return future.WaitFor(kPatience) ? Must(future.Get()) : -1;
  }

  // What a task on a pool of one thread gets from the future that it makes.
  int WaitInTask(std::function<Future<int>()> make) {
    if (!pool_) Start({.core_size = 1});
    return InTime(pool_->Submit([make = std::move(make)] { return make().Get(); }));
  }
};

TEST_F(NestedWaitTest, MoreParentsThanThreadsEachGetTheirChild) {
  StartBusy({.core_size = 2});
  std::vector<Future<int>> parents(6);
  for (Future<int>& parent : parents) {
    parent = pool_->Submit([this] { return pool_->Submit(One).Get(); });
  }
  gate_.Open();
  for (const Future<int>& parent : parents) EXPECT_EQ(InTime(parent), 1);
  Drain();
  EXPECT_EQ(stats().completed_task_count, 2 + 6 + 6);
}

TEST_F(NestedWaitTest, ItRunsOnlyWhatItWaitsForAndCallsTheHooks) {
  Start({.core_size = 1, .hooks = {.before_task = [this](Task&) { journal_.Add("hook"); }}});
  const auto parent = [this] {
    Accept({"other"});
    return pool_->Submit(Note("child")).Then(One);
  };
  EXPECT_EQ(WaitInTask(parent), 1);
  EXPECT_THAT(Drain(), ElementsAre("hook", "hook", "child", "hook", "other"));
}

TEST_F(NestedWaitTest, ItRunsTheTasksBehindAChainAJoinOrACoroutine) {
  const auto chain = [this] {
    Future<int> last = pool_->Submit(One);
    for (int i = 0; i < 1000; ++i) last = last.Then(*pool_, [](int value) { return value + 1; });
    return last;
  };
  EXPECT_EQ(WaitInTask(chain), 1001);
  const auto join = [this] {
    return WhenAll(pool_->Submit(One), pool_->Submit(One)).Then([](std::tuple<int, int> both) {
      return std::get<0>(both) + std::get<1>(both);
    });
  };
  EXPECT_EQ(WaitInTask(join), 2);
  const auto coroutine = [this]() -> Future<int> {
    co_await ResumeOn(*pool_);
    co_return co_await pool_->Submit(One);
  };
  EXPECT_EQ(WaitInTask(coroutine), 1);
  EXPECT_EQ(WaitInTask([this] { return InvokeAll<int>(*pool_, {One, One}).back(); }), 1);
}

TEST_F(NestedWaitTest, ItRunsATaskThatIsQueuedAfterItBeganToWait) {
  const auto scheduler = Must(NewScheduledThreadPool(1));
  const auto parent = [&] {
    return scheduler->Schedule(One, 5ms).Then(*scheduler, std::negate()).Get();
  };
  EXPECT_EQ(InTime(scheduler->Submit(parent).Then(std::negate())), 1);
  scheduler->ShutdownNow();
}

TEST_F(NestedWaitTest, AWaitWithATimeLimitRunsNothing) {
  const auto parent = [this] {
    const Future<int> child = pool_->Submit(One);
    const bool was_done = child.WaitFor(1ms);
    return MakeReadyFuture(was_done || WithTimeout(child, 1ms).Get().ok() ? 1 : 0);
  };
  EXPECT_EQ(WaitInTask(parent), 0);
}

TEST_F(NestedWaitTest, AnotherPoolsThreadRunsNothing) {
  StartBusy({.core_size = 1});
  const auto other = Must(NewSingleThreadExecutor());
  const Future<bool> child = pool_->Submit([this] { return pool_->OwnsCurrentThread(); });
  const Future<bool> parent = other->Submit([child] { return child.Get(); });
  EXPECT_FALSE(parent.WaitFor(5ms));
  gate_.Open();
  EXPECT_TRUE(Must(parent.Get()));
}

TEST_F(NestedWaitTest, APausedPoolRunsTheChildOnlyOnceItIsResumed) {
  Start({.core_size = 1});
  const Future<int> parent = pool_->Submit([this] {
    pool_->Pause();
    return pool_->Submit(One).Get();
  });
  ASSERT_TRUE(Reaches(&PoolStats::queue_depth, 1));
  EXPECT_FALSE(parent.WaitFor(5ms));
  pool_->Resume();
  EXPECT_EQ(InTime(parent), 1);
}

}  // namespace
}  // namespace threadmill::test
