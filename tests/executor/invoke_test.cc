#include "threadmill/invoke.h"

#include <functional>
#include <thread>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/completion_queue.h"

namespace threadmill::test {
namespace {

class InvokeTest : public PoolFixture {
 protected:
  using Job = std::function<absl::StatusOr<int>(const std::stop_token&)>;
  using Jobs = std::vector<Job>;

  static Job Returning(const absl::StatusOr<int>& result) {
    return [result](const std::stop_token&) { return result; };
  }
  static Job Throwing() {
    return [](const std::stop_token&) -> int { Throw(); };
  }
  Job UntilStopped() {
    return [this](const std::stop_token& stop) { return gate_.Pass(stop) ? -1 : -2; };
  }
};

TEST_F(InvokeTest, AllReturnsEveryOutcomeInOrder) {
  Start({.core_size = 2});
  const auto futures = InvokeAll(*pool_, Jobs{Returning(1), Throwing(), Returning(3)});
  ASSERT_THAT(futures, testing::SizeIs(3));
  EXPECT_THAT(futures, testing::Each(testing::Property(&Future<int>::IsDone, true)));
  EXPECT_EQ(Must(futures[0].Get()), 1);
  EXPECT_THROW(futures[1].Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(Must(futures[2].Get()), 3);
  EXPECT_THAT(InvokeAll(*pool_, Jobs()), IsEmpty());
}

TEST_F(InvokeTest, AllCancelsWhatIsUnfinishedAtTheTimeout) {
  Start({.core_size = 1});
  const auto futures = InvokeAll(*pool_, Jobs{UntilStopped(), Returning(2)}, 5ms);
  EXPECT_TRUE(futures.at(0).IsCancelled());
  EXPECT_TRUE(futures.at(1).IsCancelled());
}

TEST_F(InvokeTest, AllCancelsWhatItSubmittedIfASubmissionThrows) {
  StartBusy({.core_size = 1,
             .queue_capacity = 1,
             .rejection = RejectionPolicy::kCustom,
             .rejection_handler = [](Task&, ThreadPoolExecutor&) -> absl::Status { Throw(); }});
  EXPECT_THROW(InvokeAll(*pool_, Jobs{Returning(1), Returning(2)}), std::runtime_error);
  EXPECT_EQ(stats().queue_depth, 0);
}

TEST_F(InvokeTest, AnyReturnsTheFirstSuccessAndStopsTheRest) {
  Start({.core_size = 2});
  const Jobs jobs = {UntilStopped(), Throwing(), Returning(absl::NotFoundError("")), Returning(4)};
  EXPECT_EQ(Must(InvokeAny(*pool_, jobs)), 4);
  pool_->Shutdown();
  EXPECT_TRUE(pool_->AwaitTermination(kPatience / 2));
}

TEST_F(InvokeTest, AnyGivesTheLastFailureIfAllFail) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  EXPECT_THAT(InvokeAny(*pool_, Jobs{Returning(1), Returning(2)}), IsFull());
  gate_.Open();
  Start({.core_size = 1});
  EXPECT_THROW(InvokeAny(*pool_, Jobs{Throwing(), Throwing()}).IgnoreError(), std::runtime_error);
  EXPECT_THAT(InvokeAny(*pool_, Jobs()), FailsWith(Code::kInvalidArgument, "at least one"));
}

TEST_F(InvokeTest, AnyGivesUpAtTheTimeout) {
  Start({});
  EXPECT_THAT(InvokeAny(*pool_, Jobs{UntilStopped()}, 1ms), FailsWith(Code::kDeadlineExceeded, ""));
}

TEST_F(InvokeTest, NothingIsSubmittedAfterTheTimeoutOrASuccess) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kCallerRuns});
  const Job slow = [](const std::stop_token&) {
    std::this_thread::sleep_for(2ms);
    return absl::NotFoundError("");
  };
  EXPECT_TRUE(InvokeAll(*pool_, Jobs{slow, Throwing()}, 1ms).at(1).IsCancelled());
  EXPECT_THAT(InvokeAny(*pool_, Jobs{slow, Returning(2)}, 1ms),
              FailsWith(Code::kDeadlineExceeded, ""));
  const std::int64_t before = stats().rejected_task_count;
  EXPECT_EQ(Must(InvokeAny(*pool_, Jobs{slow, Returning(2), Returning(3)})), 2);
  EXPECT_EQ(stats().rejected_task_count, before + 2);
}

TEST_F(InvokeTest, ACompletionQueueYieldsFuturesAsTheyComplete) {
  Start({.core_size = 2});
  CompletionQueue<int> completed;
  completed.Add(pool_->Submit(UntilStopped()));
  completed.Add(pool_->Submit(Returning(2)));
  EXPECT_EQ(Must(completed.Next().value().Get()), 2);
  EXPECT_FALSE(completed.Next(1ms).has_value());
  gate_.Open();
  EXPECT_EQ(Must(completed.Next().value().Get()), -1);
}

TEST_F(InvokeTest, ACompletionQueueMayBeDestroyedFirst) {
  Start({});
  const Future<int> future = pool_->Submit(UntilStopped());
  CompletionQueue<int>().Add(future);
  Drain();
  EXPECT_EQ(Must(future.Get()), -1);
}

}  // namespace
}  // namespace threadmill::test
