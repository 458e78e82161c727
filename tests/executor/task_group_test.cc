#include "threadmill/task_group.h"

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"
#include "threadmill/promise.h"

namespace threadmill::test {
namespace {

class TaskGroupTest : public PoolFixture {
 protected:
  static absl::Status Missing() { return absl::NotFoundError("missing"); }

  // Holds its thread at the gate, even when it is asked to stop.
  auto Stubborn() {
    return [this, captured = OnDestruction([this] { journal_.Add("destroyed"); })](
               const std::stop_token& stop) {
      gate_.Pass();
      journal_.Add(stop.stop_requested() ? "stopped" : "finished");
    };
  }

  auto UntilStopped() {
    return [this](const std::stop_token& stop) {
      journal_.Add(gate_.Pass(stop) || !stop.stop_requested() ? "finished" : "stopped");
    };
  }

  int CountLeaves(int depth) {
    if (depth == 0) return 1;
    std::atomic<int> leaves = 0;
    TaskGroup group(*pool_, /*limit=*/2);
    for (int i = 0; i < 3; ++i) group.Spawn([&] { leaves += CountLeaves(depth - 1); });
    return group.Wait().ok() ? leaves.load() : -1;
  }

  ManualExecutor manual_;
  Promise<void> source_;
};

TEST_F(TaskGroupTest, RunsMoreTasksThanThePoolsQueueHoldsAndMayBeUsedAgain) {
  Start({.core_size = 2, .queue_capacity = 1});
  std::vector<int> runs(200);
  TaskGroup group(*pool_);
  for (int round = 1; round <= 2; ++round) {
    for (int& count : runs) group.Spawn([&count] { ++count; });
    EXPECT_THAT(group.Wait(), IsOk());
    EXPECT_THAT(runs, testing::Each(round));
  }
}

TEST_F(TaskGroupTest, TheFirstFailureCancelsTheRestAndAJoinWaitsUntilTheyHaveStopped) {
  Start({.core_size = 2});
  TaskGroup group(*pool_);
  group.Spawn(Stubborn());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  pool_->Pause();
  group.Spawn(Missing);
  group.Spawn(Note("queued"));
  const Future<void> joined = group.Join();
  pool_->Resume();
  ASSERT_THAT(pool_->Submit(DoNothing).Get(), IsOk());
  group.Spawn(Note("late"));
  EXPECT_FALSE(joined.IsDone());
  gate_.Open();
  EXPECT_THAT(joined.Get(), FailsWith(Code::kNotFound, "missing"));
  EXPECT_THAT(journal_.events(), ElementsAre("stopped", "destroyed"));
}

TEST_F(TaskGroupTest, AnExceptionGoesToTheWaitOrElseToTheHook) {
  const auto note = [this](const std::exception_ptr& thrown) { journal_.Add(What(thrown)); };
  Start({.core_size = 1, .hooks = {.on_uncaught_exception = note}});
  for (const bool waits : {true, false}) {
    TaskGroup group(*pool_);
    group.Spawn(Throw);
    if (waits) {
      EXPECT_THROW(group.Wait().IgnoreError(), std::runtime_error);
    }
  }
  EXPECT_THAT(Drain(), ElementsAre("boom"));
}

TEST_F(TaskGroupTest, TheLimitCountsACoroutineUntilItEndsAndTheRestStartInOrder) {
  TaskGroup group(manual_, /*limit=*/1);
  group.Spawn([this]() -> Future<void> { (co_await source_.future()).IgnoreError(); });
  group.Spawn(Note("a"));
  group.Spawn(Note("b"));
  manual_.RunUntilIdle();
  EXPECT_THAT(journal_.events(), IsEmpty());
  source_.SetValue();
  manual_.RunUntilIdle();
  EXPECT_THAT(journal_.events(), ElementsAre("a", "b"));
}

TEST_F(TaskGroupTest, CancelEndsSuspendedQueuedAndHeldTasks) {
  TaskGroup group(manual_, /*limit=*/2);
  group.Spawn([this]() -> Future<void> { (co_await source_.future()).IgnoreError(); });
  manual_.RunUntilIdle();
  group.Spawn(Note("queued"));
  group.Spawn(Stubborn());
  group.Cancel();
  ASSERT_TRUE(group.Join().IsDone());
  EXPECT_THAT(group.Wait(), FailsWith(Code::kCancelled, "group was cancelled"));
  EXPECT_THAT(journal_.events(), ElementsAre("destroyed"));
  EXPECT_EQ(manual_.size(), 0);
}

TEST_F(TaskGroupTest, AJoinWaitsForACancelledCoroutineThatIsStillRunning) {
  Start({.core_size = 1});
  TaskGroup group(*pool_);
  group.Spawn([this]() -> Future<void> {
    co_await ResumeOn(*pool_);
    gate_.Pass();
  });
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  group.Cancel();
  const Future<void> joined = group.Join();
  EXPECT_FALSE(joined.IsDone());
  gate_.Open();
  EXPECT_THAT(joined.Get(), IsCancelled());
}

TEST_F(TaskGroupTest, TheDestructorLetsTheTasksFinish) {
  Start({.core_size = 1});
  {
    TaskGroup group(*pool_);
    group.Spawn(Stubborn());
    group.Spawn(Note("last"));
    gate_.Open();
  }
  EXPECT_THAT(journal_.events(), ElementsAre("finished", "destroyed", "last"));
}

TEST_F(TaskGroupTest, TheDestructorCancelsTheTasksIfAnExceptionLeavesTheScope) {
  Start({.core_size = 1});
  const auto scope = [this] {
    TaskGroup group(*pool_);
    group.Spawn(UntilStopped());
    if (gate_.AwaitArrivals(1)) Throw();
  };
  EXPECT_THROW(scope(), std::runtime_error);
  EXPECT_THAT(journal_.events(), ElementsAre("stopped"));
}

TEST_F(TaskGroupTest, TheDestructorCancelsTheTasksIfItsCoroutineIsCancelled) {
  Start({.core_size = 1});
  const auto owner = [this]() -> Future<void> {
    TaskGroup group(*pool_);
    group.Spawn(UntilStopped());
    (co_await source_.future()).IgnoreError();
  };
  const Future<void> result = owner();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  result.Cancel();
  EXPECT_THAT(journal_.events(), ElementsAre("stopped"));
}

TEST_F(TaskGroupTest, ACoroutineThatIsCancelledInAJoinOutlivesTheTasks) {
  Start({.core_size = 1});
  const auto owner = [this]() -> Future<void> {
    TaskGroup group(*pool_);
    const auto local = OnDestruction([this] { journal_.Add("local destroyed"); });
    group.Spawn(Stubborn());
    (co_await group.Join()).IgnoreError();
  };
  const Future<void> result = owner();
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(result.Cancel());
  EXPECT_THAT(journal_.events(), IsEmpty());
  EXPECT_THAT(Drain(), ElementsAre("stopped", "destroyed", "local destroyed"));
}

TEST_F(TaskGroupTest, GroupsNestOnAPoolOfOneThread) {
  Start({.core_size = 1, .queue_capacity = 0});
  EXPECT_EQ(Must(pool_->Submit([this] { return CountLeaves(4); }).Get()), 81);
}

TEST_F(TaskGroupTest, ARefusalAnEmptyTaskOrALimitOfZeroFailsIt) {
  TaskGroup empty(manual_);
  empty.Spawn(std::function<void()>());
  EXPECT_THAT(empty.Wait(), FailsWith(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(TaskGroup(manual_, 0).Wait(), FailsWith(Code::kInvalidArgument, "at least 1"));
  Start({.core_size = 1});
  pool_->Shutdown();
  TaskGroup refused(*pool_);
  refused.Spawn(DoNothing);
  EXPECT_THAT(refused.Wait(), IsShutDown());
}

}  // namespace
}  // namespace threadmill::test
