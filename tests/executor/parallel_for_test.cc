#include "threadmill/parallel_for.h"

#include <atomic>
#include <functional>
#include <latch>
#include <limits>
#include <string>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class ParallelForTest : public PoolFixture {
 protected:
  static std::int64_t Sum(Executor& executor, std::int64_t end) {
    return ParallelReduce(executor, 0, end, std::int64_t{0}, std::identity(), std::plus(),
                          {.max_threads = 3});
  }
};

TEST_F(ParallelForTest, VisitsEachIndexOnceInRangesOfAnySize) {
  Start({.core_size = 3});
  for (const int size : {0, 1, 2, 255, 257, 1000, 70'001}) {
    std::vector<int> visits(size);
    ParallelFor(*pool_, -5, size - 5, [&](std::int64_t index) { ++visits.at(index + 5); });
    EXPECT_EQ(visits, std::vector<int>(size, 1));
  }
  ParallelFor(*pool_, 5, -5, [](std::int64_t) { ADD_FAILURE(); });
  constexpr std::int64_t kLast = std::numeric_limits<std::int64_t>::max();
  std::atomic<int> count = 0;
  ParallelFor(*pool_, kLast - 600, kLast, [&](std::int64_t) { ++count; }, {.blocks = 2});
  EXPECT_EQ(count, 600);
}

TEST_F(ParallelForTest, TheCallerAndThePoolsThreadsWorkAtOnce) {
  Start({.core_size = 3});
  std::latch all(4);
  std::atomic<int> on_pool = 0;
  ParallelFor(*pool_, 0, 4,
              [&](std::int64_t) {
                if (pool_->OwnsCurrentThread()) ++on_pool;
                all.arrive_and_wait();
              },
              {.max_threads = 4});
  EXPECT_EQ(on_pool, 3);
}

TEST_F(ParallelForTest, AReductionKeepsTheOrderOfTheIndices) {
  Start({.core_size = 4});
  std::string expected = "from ";
  for (int i = 0; i < 3000; ++i) expected += std::to_string(i);
  const auto digits = [](std::int64_t index) { return std::to_string(index); };
  EXPECT_EQ(ParallelReduce(*pool_, 0, 3000, std::string("from "), digits, std::plus()), expected);
  EXPECT_EQ(ParallelReduce(*pool_, 0, 0, std::string("none"), digits, std::plus()), "none");
}

TEST_F(ParallelForTest, LoopsNestOnAFullPool) {
  Start({.core_size = 2, .queue_capacity = 1, .rejection = RejectionPolicy::kBlock});
  const auto inner = [this](std::int64_t) { return Sum(*pool_, 100); };
  const auto outer = [&] {
    return ParallelReduce(*pool_, 0, 50, std::int64_t{0}, inner, std::plus());
  };
  const std::vector futures = {pool_->Submit(outer), pool_->Submit(outer), pool_->Submit(outer)};
  for (const auto& future : futures) EXPECT_EQ(Must(future.Get()), 50 * 4950);
}

TEST_F(ParallelForTest, ItNeitherWaitsForABusyPoolNorDisturbsItsQueue) {
  StartBusy({.core_size = 1, .queue_capacity = 2, .rejection = RejectionPolicy::kDiscardOldest});
  Accept({"a"});
  EXPECT_EQ(Sum(*pool_, 100), 4950);
  EXPECT_EQ(stats().queue_depth, 1);
  EXPECT_EQ(stats().rejected_task_count, 0);
  EXPECT_THAT(Drain(), ElementsAre("a"));
  EXPECT_EQ(Sum(*pool_, 100), 4950);
}

TEST_F(ParallelForTest, AHelperThatAnotherExecutorStartsLateFindsNothingToDo) {
  struct Keeper : Executor {
    absl::Status Execute(Task task) override {
      tasks.push_back(std::move(task));
      return absl::OkStatus();
    }
    std::vector<Task> tasks;
  } keeper;
  int calls = 0;
  ParallelFor(keeper, 0, 10, [&](std::int64_t) { ++calls; }, {.max_threads = 3});
  ASSERT_EQ(keeper.tasks.size(), 2);
  for (Task& task : keeper.tasks) task();
  EXPECT_EQ(calls, 10);
}

TEST_F(ParallelForTest, TheFirstExceptionStopsALoopThatWouldOtherwiseNeverEnd) {
  Start({.core_size = 2});
  std::latch both(2);
  std::atomic<int> inside = 0;
  constexpr std::int64_t kHalf = std::int64_t{1} << 60;
  const auto body = [&](std::int64_t index) {
    ++inside;
    if (index % kHalf == 0) both.arrive_and_wait();
    --inside;
    if (index == kHalf) Throw();
  };
  EXPECT_THROW(ParallelFor(*pool_, 0, 2 * kHalf, body, {.max_threads = 2, .blocks = 2}),
               std::runtime_error);
  EXPECT_EQ(inside, 0);
}

}  // namespace
}  // namespace threadmill::test
