#include "threadmill/invoke.h"

#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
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

TEST_F(InvokeTest, ACompletionQueueSaysWhichFutureEndedWhateverItsOutcome) {
  StartBusy({.core_size = 1, .queue_capacity = 3});
  CompletionQueue<int> completed;
  std::unordered_map<Future<int>, std::string> names;
  const auto add = [&](const std::string& name, const Job& job) {
    Future<int> future = pool_->Submit(job);
    names[future] = name;
    completed.Add(future);
    return future;
  };
  add("threw", Throwing()).Detach();
  add("returned", Returning(1)).Detach();
  const Future<int> cancelled = add("cancelled", Returning(2));
  add("refused", Returning(3)).Detach();
  cancelled.Cancel();
  gate_.Open();
  for (const char* name : {"refused", "cancelled", "threw", "returned"}) {
    const Future<int> next = completed.Next(kPatience).value();
    EXPECT_TRUE(next.IsDone());
    EXPECT_EQ(names.at(next), name);
  }
  EXPECT_FALSE(completed.Next(0s).has_value());
}

TEST_F(InvokeTest, ACompletionQueueWaitsForItsWholeTimeoutAndNotForOneThatIsOver) {
  Start({});
  CompletionQueue<int> completed;
  const Future<int> future = pool_->Submit(UntilStopped());
  completed.Add(future);
  EXPECT_FALSE(completed.Next(0s).has_value());
  EXPECT_FALSE(completed.Next(Duration::min()).has_value());
  const Deadline earliest = After(5ms);
  EXPECT_FALSE(completed.Next(5ms).has_value());
  EXPECT_GE(Clock::now(), earliest);
  Drain();
  EXPECT_EQ(completed.Next(Duration::min()), future);
}

TEST_F(InvokeTest, ABatchThatEndsInTimeIsNotCutShort) {
  Start({.core_size = 1});
  EXPECT_EQ(Must(InvokeAll(*pool_, Jobs{Throwing(), Returning(2)}, kPatience).at(1).Get()), 2);
  EXPECT_EQ(Must(InvokeAny(*pool_, Jobs{Throwing(), Returning(2)}, kPatience)), 2);
  EXPECT_THROW(InvokeAny(*pool_, Jobs{Throwing()}, kPatience).IgnoreError(), std::runtime_error);
}

TEST_F(InvokeTest, AllKeepsTheResultsThatCameBeforeTheTimeout) {
  // The first task stays queued, and the caller runs the second if it is submitted in time.
  StartBusy({.core_size = 1, .queue_capacity = 1, .rejection = RejectionPolicy::kCallerRuns});
  std::vector<Future<int>> futures;
  ASSERT_TRUE(Eventually([&] {
    futures = InvokeAll(*pool_, Jobs{Returning(1), Returning(2)}, 5ms);
    return stats().rejected_task_count > 0;
  }));
  EXPECT_TRUE(futures.at(0).IsCancelled());
  EXPECT_EQ(Must(futures.at(1).Get()), 2);
}

TEST_F(InvokeTest, AnEmptyTaskFailsAloneInItsBatch) {
  Start({});
  const auto is_empty = FailsWith(Code::kInvalidArgument, "empty");
  const auto futures = InvokeAll(*pool_, Jobs{Job(), Returning(2)});
  EXPECT_THAT(futures.at(0).Get(), is_empty);
  EXPECT_EQ(Must(futures.at(1).Get()), 2);
  EXPECT_EQ(Must(InvokeAny(*pool_, Jobs{Job(), Returning(2)})), 2);
  EXPECT_THAT(InvokeAny<int>(*pool_, {Job()}), is_empty);
}

TEST_F(InvokeTest, ABracedListMayMixKindsOfLambda) {
  Start({});
  const auto futures = InvokeAll<std::string>(
      *pool_, {[] { return "converted"; },
               [](const std::stop_token& stop) { return stop.stop_possible() ? "stoppable" : ""; },
               []() -> absl::StatusOr<std::string> { return absl::NotFoundError("gone"); }});
  ASSERT_THAT(futures, testing::SizeIs(3));
  EXPECT_EQ(Must(futures[0].Get()), "converted");
  EXPECT_EQ(Must(futures[1].Get()), "stoppable");
  EXPECT_THAT(futures[2].Get(), FailsWith(Code::kNotFound, "gone"));
}

TEST_F(InvokeTest, ABracedListWithNoValuesGivesStatuses) {
  Start({});
  const auto fail = [] { return absl::NotFoundError("gone"); };
  const auto futures = InvokeAll<void>(*pool_, {[&] { journal_.Add("all"); }, fail});
  EXPECT_THAT(futures.at(0).Get(), IsOk());
  EXPECT_THAT(futures.at(1).Get(), FailsWith(Code::kNotFound, "gone"));
  EXPECT_THAT(InvokeAny<void>(*pool_, {fail, [&] { journal_.Add("any"); }}), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("all", "any"));
}

TEST_F(InvokeTest, ABracedListWithNoValuesNeedsNoType) {
  const auto check = [](auto first, auto second) {
    EXPECT_TRUE((requires(Executor& executor) { InvokeAll(executor, {first, second}); }));
    EXPECT_TRUE((requires(Executor& executor) { InvokeAny(executor, {first, second}); }));
  };
  check([] {}, [] { return absl::OkStatus(); });
}

TEST_F(InvokeTest, ABracedListMayHoldMoveOnlyLambdasWithMoveOnlyResults) {
  using Box = std::unique_ptr<int>;
  Start({});
  const auto giving = [](int value) {
    return [box = std::make_unique<int>(value)]() mutable { return std::move(box); };
  };
  const auto futures = InvokeAll<Box>(*pool_, {giving(1), [] { return std::make_unique<int>(2); }});
  EXPECT_EQ(*Must(futures.at(0).Get()), 1);
  EXPECT_EQ(*Must(futures.at(1).Get()), 2);
  EXPECT_EQ(*Must(InvokeAny<Box>(*pool_, {[]() -> Box { Throw(); }, giving(3)})), 3);
}

TEST_F(InvokeTest, ABracedListObeysTheTimeout) {
  Start({});
  EXPECT_TRUE(InvokeAll<int>(*pool_, {UntilStopped()}, 1ms).at(0).IsCancelled());
  EXPECT_THAT(InvokeAny<int>(*pool_, {UntilStopped()}, 1ms),
              FailsWith(Code::kDeadlineExceeded, ""));
}

}  // namespace
}  // namespace threadmill::test
