// Futures and batches on an executor that has only `Execute`.
#include <deque>
#include <memory>

#include "tests/executor/pool_fixture.h"
#include "threadmill/executor.h"
#include "threadmill/invoke.h"

namespace threadmill::test {
namespace {

class ExecutorFromFunction final : public Executor {
 public:
  explicit ExecutorFromFunction(std::function<absl::Status(Task&)> execute)
      : execute_(std::move(execute)) {}

  absl::Status Execute(Task task) override { return execute_(task); }

 private:
  const std::function<absl::Status(Task&)> execute_;
};

class AnyExecutorTest : public PoolFixture {
 protected:
  std::deque<Task> kept_;
  ExecutorFromFunction keeping_{[this](Task& task) {
    kept_.push_back(std::move(task));
    return absl::OkStatus();
  }};
  ExecutorFromFunction immediate_{[](Task& task) {
    task();
    return absl::OkStatus();
  }};
  ExecutorFromFunction refusing_{[](Task&) { return absl::OutOfRangeError("over quota"); }};
  ExecutorFromFunction forwarding_{[this](Task& task) { return pool_->Execute(std::move(task)); }};
};

TEST_F(AnyExecutorTest, AFutureCompletesWhenTheExecutorRunsItsTask) {
  const Future<int> future = keeping_.Submit([] { return 7; });
  EXPECT_FALSE(future.IsDone());
  kept_.at(0)();
  ASSERT_TRUE(future.IsDone());
  EXPECT_EQ(Must(future.Get()), 7);
}

TEST_F(AnyExecutorTest, AnExceptionGoesToTheFutureAndNotToTheExecutor) {
  const Future<void> future = immediate_.Submit(Throw);
  EXPECT_THROW(future.Get().IgnoreError(), std::runtime_error);
}

TEST_F(AnyExecutorTest, ARefusalReachesTheFuture) {
  const Future<void> future = refusing_.Submit(Note("ran"));
  ASSERT_TRUE(future.IsDone());
  EXPECT_THAT(future.Get(), FailsWith(Code::kOutOfRange, "over quota"));
  EXPECT_FALSE(future.IsCancelled());
  EXPECT_THAT(journal_.events(), IsEmpty());
}

TEST_F(AnyExecutorTest, ARefusalReachesAStage) {
  EXPECT_THAT(immediate_.Submit(DoNothing).Then(refusing_, DoNothing).Get(),
              FailsWith(Code::kOutOfRange, "over quota"));
}

TEST_F(AnyExecutorTest, TheRefusalOfAPoolBehindItReachesTheFuture) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  EXPECT_THAT(forwarding_.Submit(DoNothing).Get(), IsFull());
  pool_->Shutdown();
  EXPECT_THAT(forwarding_.Submit(DoNothing).Get(), IsShutDown());
}

TEST_F(AnyExecutorTest, ATaskThatItLetsGoCompletesItsFuture) {
  const Future<void> dropped = keeping_.Submit(DoNothing);
  const Future<void> destroyed = keeping_.Submit(DoNothing);
  kept_.at(0).Drop(absl::AbortedError("shed"));
  kept_.clear();
  EXPECT_THAT(dropped.Get(), FailsWith(Code::kAborted, "shed"));
  EXPECT_TRUE(destroyed.IsCancelled());
}

TEST_F(AnyExecutorTest, ACancelledTaskDoesNothingWhenItIsRun) {
  const Future<void> future = keeping_.Submit(Note("ran"));
  EXPECT_TRUE(future.Cancel());
  kept_.at(0)();
  EXPECT_TRUE(future.IsCancelled());
  EXPECT_THAT(journal_.events(), IsEmpty());
}

TEST_F(AnyExecutorTest, ItsStopTokenReachesTheTask) {
  const auto stopped =
      keeping_.Submit([](const std::stop_token& stop) { return stop.stop_requested(); });
  std::stop_source source;
  source.request_stop();
  kept_.at(0)(source.get_token());
  EXPECT_TRUE(Must(stopped.Get()));
}

TEST_F(AnyExecutorTest, AnEmptyTaskNeverReachesIt) {
  EXPECT_THAT(keeping_.Submit(std::function<void()>()).Get(),
              FailsWith(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(kept_, IsEmpty());
}

TEST_F(AnyExecutorTest, InvokeAllGivesEveryOutcomeInOrder) {
  Start({.core_size = 2});
  Executor& executor = forwarding_;
  const auto futures = InvokeAll<int>(executor, {[] { return 1; }, []() -> int { Throw(); }});
  EXPECT_EQ(Must(futures.at(0).Get()), 1);
  EXPECT_THROW(futures.at(1).Get().IgnoreError(), std::runtime_error);
}

TEST_F(AnyExecutorTest, InvokeAnySubmitsNothingAfterASuccess) {
  EXPECT_THAT(InvokeAny<void>(immediate_, {Throw, Note("first"), Note("second")}), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("first"));
}

TEST_F(AnyExecutorTest, ARefusalReachesTheCallerOfABatch) {
  const auto is_refusal = FailsWith(Code::kOutOfRange, "over quota");
  EXPECT_THAT(InvokeAll<void>(refusing_, {DoNothing, DoNothing}).at(1).Get(), is_refusal);
  EXPECT_THAT(InvokeAny<void>(refusing_, {DoNothing, DoNothing}), is_refusal);
}

TEST_F(AnyExecutorTest, APoolSeenAsAnExecutorStillGivesUpACancelledTask) {
  StartBusy({.core_size = 1});
  Executor& executor = *pool_;
  const Future<void> future = executor.Submit(DoNothing);
  EXPECT_THAT(Must(pool_->QueueSnapshot()), ElementsAre(future.ticket()));
  EXPECT_TRUE(future.Cancel());
  EXPECT_EQ(stats().queue_depth, 0);
}

}  // namespace
}  // namespace threadmill::test
