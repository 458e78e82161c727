// The decisions about forks. tests/contract/test_forks.py runs them in both backends.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "service/jobs/child_queue.h"
#include "service/jobs/fork.h"

namespace threadmill::service {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Each letter is a task's handler.
Fork ForkOf(const std::string& handlers, ForkPlan plan = {}) {
  for (const char handler : handlers) plan.tasks.push_back({{.handler = {handler}}});
  plan.payload_limit = plan.output_limit = 100;
  return Fork({1, "p-1", {}, std::make_shared<std::string>(plan.Encode())});
}

void Tell(Fork& fork, int position, TaskState state, std::int64_t output_size = 0) {
  fork.Note({1, position, 100 + position, state, false, output_size});
}

TEST(ForkPlanTest, TheStoredFormsKeepEveryField) {
  const PlannedTask task = {{.handler = "a",
                             .payload = std::string("\0\xff", 2),
                             .params = {{"p", "v"}},
                             .key = "k",
                             .timeout = std::chrono::hours(24 * 366),
                             .priority = -7},
                            "text/plain",
                            "p-2",
                            "plan"};
  const ForkPlan plan = {{task, {}}, true, true, false, 1, kGiB, "k", absl::FromUnixSeconds(9)};
  const ForkPlan read = ForkPlan::Decode(plan.Encode());
  EXPECT_EQ(read.Encode(), plan.Encode());
  EXPECT_EQ(std::tuple(read.child_count(), read.output_limit, read.time),
            std::tuple(1, kGiB, plan.time));
  EXPECT_EQ(Fingerprint(read.tasks.at(0).request, QuickDigest),
            Fingerprint(task.request, QuickDigest));

  const Lineage lineage = {"pg-a-7", "pg-9-3", 4, 2, 1, 10, 20};
  EXPECT_EQ(lineage.Encode(), "pg-a-7 pg-9-3 4 2 1 10 20");
  EXPECT_EQ(Lineage::Decode(lineage.Encode()), lineage);
  EXPECT_EQ(Lineage::Decode(Lineage{.plan_size = 5}.Encode()).plan_size, 5);
}

TEST(ForkStateTest, ThenIsReadyOnceAndOnlyAfterTheLastChild) {
  Fork fork = ForkOf("abat", {.has_then = true});
  EXPECT_THAT(fork.TakeReady(), ElementsAre(0, 1));
  EXPECT_EQ(fork.NextOfKind(0), 2);
  for (const int position : {2, 0, 0}) Tell(fork, position, TaskState::kSucceeded);
  Tell(fork, 1, TaskState::kScheduled);
  EXPECT_THAT(fork.TakeReady(), IsEmpty());
  Tell(fork, 1, TaskState::kSucceeded);
  EXPECT_THAT(fork.TakeReady(), ElementsAre(3));
  EXPECT_THAT(fork.TakeReady(), IsEmpty());
  EXPECT_FALSE(fork.is_over());
  Tell(fork, 3, TaskState::kSucceeded);
  EXPECT_TRUE(fork.is_over());
  EXPECT_EQ(fork.counts(), (Children{3, 3, 0}));
}

TEST(ForkStateTest, ChildrenAreReleasedInTheOrderInWhichTheyFallDue) {
  ForkPlan plan;
  for (const int delay : {9, 0, 5, 0})
    plan.tasks.push_back({{.handler = "a", .delay = std::chrono::seconds(delay)}});
  Fork fork = ForkOf("", plan);
  EXPECT_THAT(fork.TakeReady(), ElementsAre(1, 2));
  EXPECT_EQ(fork.NextOfKind(1), 3);
  EXPECT_EQ(fork.NextOfKind(2), 0);
}

TEST(ForkStateTest, ThenIsNotMadeAgainByARunnerThatTakesOver) {
  Fork fork = ForkOf("at", {.has_then = true});
  Tell(fork, 0, TaskState::kSucceeded);
  Tell(fork, 1, TaskState::kQueued);
  EXPECT_THAT(fork.TakeReady(), IsEmpty());
}

TEST(ForkStateTest, AFailureStopsTheRestAndTheParentWaitsForThoseThatRun) {
  Fork fork = ForkOf("aaaa");
  for (const int position : {0, 1, 2}) Tell(fork, position, TaskState::kRunning);
  Tell(fork, 1, TaskState::kExpired);
  EXPECT_FALSE(fork.MayRelease(3));
  EXPECT_THAT(fork.TakeUnwanted(), ElementsAre(102, 100));
  Tell(fork, 0, TaskState::kCancelled);
  EXPECT_FALSE(fork.is_over());
  Tell(fork, 2, TaskState::kCancelled);
  EXPECT_TRUE(fork.is_over());
  EXPECT_EQ(fork.failed_position(), 1);
}

TEST(ForkStateTest, AChildThatWasNotStoredIsReleasedAgain) {
  Fork fork = ForkOf("ab", {.is_steps = true});
  EXPECT_THAT(fork.TakeReady(), ElementsAre(0));
  Tell(fork, 0, TaskState::kQueued);
  Tell(fork, 0, TaskState::kRefused);
  EXPECT_THAT(fork.TakeReady(), ElementsAre(0));
  Tell(fork, 0, TaskState::kSucceeded);
  EXPECT_THAT(fork.TakeReady(), ElementsAre(1));
}

TEST(ForkStateTest, ItFailsAsSoonAsTheResultsCannotFit) {
  Fork fork = ForkOf("aaa");
  Tell(fork, 0, TaskState::kSucceeded, 100);
  EXPECT_FALSE(fork.is_stopped());
  Tell(fork, 1, TaskState::kSucceeded, 1);
  EXPECT_THAT(fork.failure()->message, testing::HasSubstr("limits.output_size, 100 bytes"));
}

class ChildQueueTest : public testing::Test {
 protected:
  std::int64_t RoomAt(std::int64_t queued, std::int64_t running = 0) {
    return queue_
        .Measure({},
                 {std::make_shared<PoolConfig>(pool_),
                  {queued, running},
                  queue_.active_count() + others_},
                 1, now_)
        .count;
  }
  void Activate(int count) {
    while (count-- > 0) queue_.CountActive("tree");
  }

  ChildQueue queue_;
  PoolConfig pool_ = [] {
    PoolConfig pool;
    pool.queue_capacity = 1000;
    return pool;
  }();
  Deadline now_;
  std::int64_t others_ = 0;  // Active children of other kinds.
};

TEST_F(ChildQueueTest, TheWindowFollowsThePoolsPaceUpToHalfOfItsQueue) {
  queue_.Add("tree", {1, 0});
  EXPECT_EQ(RoomAt(0), 16);
  EXPECT_EQ(RoomAt(0, /*running=*/64), 64);
  Activate(2000);
  for (int i = 0; i < 1900; ++i) queue_.CountInactive("tree");
  EXPECT_EQ(RoomAt(100), 400);
  now_ += std::chrono::seconds(5);
  EXPECT_EQ(RoomAt(100), 0);
  EXPECT_EQ(RoomAt(4), 12);
}

TEST_F(ChildQueueTest, AFewChildrenTakeTheirTurnInAQueueThatOthersKeepFull) {
  EXPECT_EQ(RoomAt(1000), 16);
  others_ = 745;
  EXPECT_EQ(RoomAt(1000), 5);
  others_ = 0;
  Activate(16);
  EXPECT_EQ(RoomAt(1000), 0);
}

TEST_F(ChildQueueTest, TheSmallestQueueTakesOneChild) {
  pool_.queue_capacity = 0;
  EXPECT_EQ(RoomAt(0), 1);
  Activate(1);
  EXPECT_EQ(RoomAt(1), 0);
}

TEST_F(ChildQueueTest, TreesTakeTurnsAndTheNewestForkOfEachGoesFirst) {
  for (int position = 0; position < 40; ++position) queue_.Add("large", {1, position});
  queue_.Add("large", {3, 0});
  queue_.Add("small", {2, 0});
  std::vector<std::int64_t> parents;
  while (const auto place = queue_.Take(/*tree_limit=*/100)) parents.push_back(place->parent);
  ASSERT_EQ(parents.size(), 42);
  EXPECT_EQ(std::pair(parents[0], parents[16]), (std::pair<std::int64_t, std::int64_t>(3, 2)));
}

TEST_F(ChildQueueTest, ATreeAtItsLimitWaitsForOneOfItsOwnChildren) {
  queue_.Add("tree", {1, 0});
  Activate(2);
  EXPECT_FALSE(queue_.Take(/*tree_limit=*/2));
  queue_.CountInactive("tree");
  EXPECT_TRUE(queue_.Take(/*tree_limit=*/2));
}

}  // namespace
}  // namespace threadmill::service
