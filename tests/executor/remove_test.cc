#include <algorithm>
#include <random>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class RemoveTest : public PoolFixture {
 protected:
  Ticket Queue(Task task) {
    const Admission admission = pool_->Offer(task);
    EXPECT_THAT(admission.status, IsOk());
    return admission.ticket;
  }
};

TEST_F(RemoveTest, TakesBackAQueuedTaskOnceAndFreesItsSlotInEveryOrder) {
  for (const auto order : {QueueOrder::kFifo, QueueOrder::kLifo, QueueOrder::kPriority}) {
    Start({.core_size = 1, .queue_capacity = 1, .queue_order = order});
    pool_->Pause();
    const Ticket ticket = Queue(Note("removed"));
    EXPECT_TRUE(pool_->Remove(ticket));
    Accept({"kept"});
    EXPECT_FALSE(pool_->Remove(ticket));
    Drain();
    EXPECT_EQ(stats().task_count, 1);
  }
  EXPECT_THAT(journal_.events(), ElementsAre("removed:CANCELLED", "kept", "removed:CANCELLED",
                                             "kept", "removed:CANCELLED", "kept"));
}

TEST_F(RemoveTest, IsTooLateForATaskThatHasStarted) {
  Start({.core_size = 1, .prestart = true});
  const Ticket ticket = Queue(Held());
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_FALSE(pool_->Remove(ticket));
}

TEST_F(RemoveTest, ADefaultOrForeignTicketNamesNothing) {
  Start({});
  pool_->Pause();
  const Ticket foreign = Queue(DoNothing);
  StartBusy({.core_size = 1});
  Queue(DoNothing);
  EXPECT_FALSE(pool_->Remove(foreign));
  EXPECT_FALSE(pool_->Remove({}));
  EXPECT_EQ(stats().queue_depth, 1);
}

TEST_F(RemoveTest, KeepsTheOrderOfTheRestAcrossChunks) {
  constexpr int kTasks = 60000;  // Enough for chunks of both sizes.
  std::vector<int> ran;
  std::vector<int> kept;
  std::vector<Ticket> doomed;
  StartBusy({.core_size = 1, .queue_capacity = kUnbounded});
  for (int i = 0; i < kTasks; ++i) {
    const Ticket ticket = Queue([&ran, i] { ran.push_back(i); });
    // Whole chunks at the front, in the middle and at the back, and a sprinkling in between.
    if (i / (kTasks / 5) % 2 == 0 || i % 3 == 0) {
      doomed.push_back(ticket);
    } else {
      kept.push_back(i);
    }
  }
  std::shuffle(doomed.begin(), doomed.end(), std::mt19937(1));
  for (const Ticket ticket : doomed) EXPECT_TRUE(pool_->Remove(ticket));
  EXPECT_EQ(stats().queue_depth, std::ssize(kept));
  Drain();
  EXPECT_EQ(ran, kept);
}

TEST_F(RemoveTest, AnOldTicketNeverNamesATaskInReusedMemory) {
  Start({.core_size = 1, .prestart = true, .queue_capacity = kUnbounded});
  std::vector<Ticket> old(10000);
  for (Ticket& ticket : old) ticket = Queue(DoNothing);
  Occupy(1);
  for (int i = 0; i < 10000; ++i) Queue(DoNothing);
  for (const Ticket ticket : old) ASSERT_FALSE(pool_->Remove(ticket));
  EXPECT_EQ(stats().queue_depth, 10000);
}

TEST(TakeNextTest, TakesTheTaskThatWouldStartNextOnlyIfItIsWanted) {
  struct Numbered {
    void operator()() const {}
    int number;
  };
  const auto is = [](int number) {
    return [number](Task& task) { return task.target<Numbered>()->number == number; };
  };
  for (const auto& [order, first] : {std::pair{QueueOrder::kFifo, 1}, {QueueOrder::kLifo, 3}}) {
    test::Gate gate;
    const auto pool =
        test::Must(ThreadPoolExecutor::Create({.core_size = 1, .queue_order = order}));
    ASSERT_TRUE(pool->Execute([&gate] { EXPECT_TRUE(gate.Pass()); }).ok());
    for (const int number : {1, 2, 3}) ASSERT_TRUE(pool->Execute(Numbered{number}).ok());
    EXPECT_FALSE(pool->TakeNextIf(is(2)));
    pool->Pause();
    EXPECT_FALSE(pool->TakeNextIf(is(first)));
    pool->Resume();
    EXPECT_TRUE(pool->TakeNextIf(is(first)));
    EXPECT_TRUE(pool->TakeNextIf(is(2)));
    EXPECT_EQ(pool->Stats().queue_depth, 1);
    gate.Open();
  }
}

}  // namespace
}  // namespace threadmill::test
