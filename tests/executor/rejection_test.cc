#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class RejectionTest : public PoolFixture {
 protected:
  // One busy thread, and "a" and "b" in a queue of two.
  void StartFull(PoolOptions options) {
    options.core_size = 1;
    options.queue_capacity = 2;
    StartBusy(options);
    Accept({"a", "b"});
  }

  // Returns once the new thread is waiting for room.
  std::jthread BlockedSubmitter(const std::string& name, absl::Status& result) {
    const std::int64_t blocked = stats().blocked_task_count;
    std::jthread submitter([this, name, &result] { result = pool_->Execute(Note(name)); });
    EXPECT_TRUE(Reaches(&PoolStats::blocked_task_count, blocked + 1));
    return submitter;
  }
};

TEST_F(RejectionTest, AbortIsTheDefaultAndSaysWhatIsFull) {
  StartFull({.name = "render"});
  EXPECT_THAT(
      pool_->Execute(Note("c")),
      FailsWith(Code::kResourceExhausted, "\"render\" is full (max_size 1, queue_capacity 2)"));
  EXPECT_THAT(pool_->Submit(DoNothing).Get(), IsFull());
  EXPECT_THAT(Drain(), ElementsAre("c:RESOURCE_EXHAUSTED", "a", "b"));
  EXPECT_EQ(stats().rejected_task_count, 2);
}

TEST_F(RejectionTest, CallerRunsUsesTheSubmittingThreadAndIsNotCompletedWork) {
  StartFull({.rejection = RejectionPolicy::kCallerRuns});
  EXPECT_EQ(Must(pool_->Submit(std::this_thread::get_id).Get()), std::this_thread::get_id());
  EXPECT_THROW(pool_->Execute(Throw).IgnoreError(), std::runtime_error);
  EXPECT_EQ(stats().completed_task_count, 0);
  EXPECT_EQ(stats().rejected_task_count, 2);
}

TEST_F(RejectionTest, ACallerRunTaskHearsShutdownNow) {
  StartFull({.rejection = RejectionPolicy::kCallerRuns});
  const Future<bool> stopped = pool_->Submit([&](const std::stop_token& stop) {
    pool_->ShutdownNow();
    return stop.stop_requested();
  });
  EXPECT_TRUE(Must(stopped.Get()));
}

TEST_F(RejectionTest, DiscardDropsTheNewcomerAndCompletesItsFuture) {
  StartFull({.rejection = RejectionPolicy::kDiscard});
  Accept({"c"});
  EXPECT_THAT(pool_->Submit(DoNothing).Get(), FailsWith(Code::kAborted, "discarded"));
  EXPECT_THAT(Drain(), ElementsAre("c:ABORTED", "a", "b"));
}

TEST_F(RejectionTest, DiscardOldestDropsTheHeadOfTheQueue) {
  StartFull({.rejection = RejectionPolicy::kDiscardOldest});
  Accept({"c"});
  EXPECT_THAT(Drain(), ElementsAre("a:ABORTED", "b", "c"));
}

TEST_F(RejectionTest, DiscardOldestDropsTheLongestQueuedWhateverItsPriority) {
  StartBusy({.core_size = 1,
             .queue_capacity = 3,
             .queue_order = QueueOrder::kPriority,
             .rejection = RejectionPolicy::kDiscardOldest});
  const Future<void> oldest = pool_->Submit(DoNothing, {.priority = 5});
  ASSERT_THAT(pool_->Execute(Note("high"), {.priority = 9}), IsOk());
  Accept({"low", "new"});
  EXPECT_THAT(oldest.Get(), FailsWith(Code::kAborted, "discarded"));
  EXPECT_THAT(Drain(), ElementsAre("high", "low", "new"));
}

TEST_F(RejectionTest, DiscardOldestDropsOneTaskEvenFromAnOverfullQueue) {
  StartFull({.rejection = RejectionPolicy::kDiscardOldest});
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  Accept({"c"});
  EXPECT_THAT(Drain(), ElementsAre("a:ABORTED", "b", "c"));
}

TEST_F(RejectionTest, DiscardOldestDropsTheNewcomerWhenNothingIsQueued) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kDiscardOldest});
  Accept({"a"});
  EXPECT_THAT(Drain(), ElementsAre("a:ABORTED"));
}

TEST_F(RejectionTest, BlockedSubmittersAreServedInOrder) {
  StartFull({.rejection = RejectionPolicy::kBlock});
  std::vector<absl::Status> results(3, absl::UnknownError("unanswered"));
  {
    const std::jthread first = BlockedSubmitter("c", results[0]);
    const std::jthread second = BlockedSubmitter("d", results[1]);
    const std::jthread third = BlockedSubmitter("e", results[2]);
    gate_.Open();
  }
  EXPECT_THAT(results, testing::Each(IsOk()));
  EXPECT_THAT(Drain(), ElementsAre("a", "b", "c", "d", "e"));
}

TEST_F(RejectionTest, ShutdownRefusesABlockedSubmitter) {
  StartFull({.rejection = RejectionPolicy::kBlock});
  absl::Status result;
  std::jthread submitter = BlockedSubmitter("c", result);
  pool_->Shutdown();
  submitter.join();
  EXPECT_THAT(result, IsShutDown());
  EXPECT_THAT(Drain(), ElementsAre("c:UNAVAILABLE", "a", "b"));
}

TEST_F(RejectionTest, ThePoolsOwnThreadIsRefusedRatherThanBlocked) {
  Start({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kBlock});
  EXPECT_THAT(pool_->Submit([&] { return pool_->Execute(DoNothing); }).Get(), IsFull());
}

TEST_F(RejectionTest, ACustomHandlerMayRunKeepOrRefuseTheTask) {
  Task kept;
  StartFull({.rejection = RejectionPolicy::kCustom,
             .rejection_handler = [&](Task& task, ThreadPoolExecutor& pool) {
               EXPECT_EQ(&pool, pool_.get());
               const std::string name = task.target<Noted>()->name;
               if (name == "run") task();
               if (name == "keep") kept = std::move(task);
               return name == "refuse" ? absl::DataLossError("no") : absl::OkStatus();
             }});
  Accept({"run", "keep", "leave"});
  EXPECT_THAT(pool_->Execute(Note("refuse")), FailsWith(Code::kDataLoss, "no"));
  kept();
  EXPECT_THAT(Drain(), ElementsAre("run", "leave:ABORTED", "refuse:DATA_LOSS", "keep", "a", "b"));
}

TEST_F(RejectionTest, EveryPolicyRefusesVisiblyAfterShutdown) {
  using enum RejectionPolicy;
  for (const auto policy : {kAbort, kCallerRuns, kDiscard, kDiscardOldest, kBlock, kCustom}) {
    Start({.rejection = policy,
           .rejection_handler = [](Task&, ThreadPoolExecutor&) { return absl::OkStatus(); }});
    pool_->Shutdown();
    EXPECT_THAT(pool_->Execute(Note("a")), IsShutDown());
    EXPECT_THAT(pool_->Submit(DoNothing).Get(), IsShutDown());
    EXPECT_EQ(stats().rejected_task_count, 2);
  }
  EXPECT_EQ(journal_.events(), std::vector<std::string>(6, "a:UNAVAILABLE"));
}

TEST_F(RejectionTest, ARefusedCallableMayBeTriedAgain) {
  StartFull({});
  const Noted callable = Note("c");
  EXPECT_THAT(pool_->Execute(callable), IsFull());
  gate_.Open();
  ASSERT_TRUE(Reaches(&PoolStats::completed_task_count, 3));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(pool_->Execute(callable), IsOk());
  EXPECT_THAT(Drain(), ElementsAre("c:RESOURCE_EXHAUSTED", "a", "b", "c", "c"));
}

}  // namespace
}  // namespace threadmill::test
