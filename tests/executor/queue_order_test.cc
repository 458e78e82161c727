#include <array>
#include <climits>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using QueueOrderTest = PoolFixture;

TEST_F(QueueOrderTest, FifoHoldsAcrossChunksAndTaskSizes) {
  constexpr int kTasks = 20000;
  std::vector<int> order;
  StartBusy({.core_size = 1, .queue_capacity = kUnbounded});
  const auto padded = [&]<std::size_t N>(int i, std::array<int, N> copies) {
    copies.fill(i);
    return Task([&order, copies] { order.push_back(copies.back()); });
  };
  for (int i = 0; i < kTasks; ++i) {
    if (i == kTasks / 2) gate_.Open();  // The second half races with the thread.
    Task task = i % 3 == 0   ? padded(i, std::array<int, 1>())
                : i % 7 == 0 ? padded(i, std::array<int, 40>())
                             : padded(i, std::array<int, 10>());
    EXPECT_THAT(pool_->Execute(std::move(task)), IsOk());
  }
  Drain();
  std::vector<int> expected(kTasks);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
  EXPECT_EQ(stats().completed_task_count, kTasks + 1);
}

// Its move constructor has work to do, and checks where the queue put it.
struct alignas(16) SelfAware {
  explicit SelfAware(int* runs) : intact_runs(runs) {}
  SelfAware(SelfAware&& other) noexcept : intact_runs(other.intact_runs) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(this) % alignof(SelfAware), 0);
    EXPECT_EQ(other.self, &other);
  }
  void operator()() const { *intact_runs += self == this ? 1 : 0; }

  int* intact_runs;
  const SelfAware* volatile self = this;
};

TEST_F(QueueOrderTest, AQueuedCallableIsAlignedAndMovedProperlyWhateverPrecedesIt) {
  int intact_runs = 0;
  StartBusy({.core_size = 1});
  for (int i = 0; i < 4; ++i) {
    EXPECT_THAT(pool_->Execute([] {}), IsOk());  // Shifts what follows by one word.
    EXPECT_THAT(pool_->Execute(SelfAware(&intact_runs)), IsOk());
  }
  Drain();
  EXPECT_EQ(intact_runs, 4);
}

TEST_F(QueueOrderTest, FifoIgnoresPriority) {
  StartBusy({.core_size = 1});
  Accept({"a"});
  ASSERT_THAT(pool_->Execute(Note("b"), {.priority = 9}), IsOk());
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(QueueOrderTest, LifoRunsTheNewestFirstAndIsBounded) {
  StartBusy({.core_size = 1, .queue_capacity = 3, .queue_order = QueueOrder::kLifo});
  Accept({"a", "b", "c"});
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
  EXPECT_THAT(Drain(), ElementsAre("c", "b", "a"));
}

TEST_F(QueueOrderTest, PriorityRunsTheHighestFirstAndEqualsInOrder) {
  StartBusy({.core_size = 1, .queue_order = QueueOrder::kPriority});
  ASSERT_THAT(pool_->Execute(Note("lowest"), {.priority = INT_MIN}), IsOk());
  Accept({"a", "b"});
  ASSERT_THAT(pool_->Execute(Note("highest"), {.priority = INT_MAX}), IsOk());
  Accept({"c"});
  EXPECT_THAT(Drain(), ElementsAre("highest", "a", "b", "c", "lowest"));
}

}  // namespace
}  // namespace threadmill::test
