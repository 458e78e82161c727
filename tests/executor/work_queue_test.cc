// A pool with a queue of the user's own.

#include "threadmill/work_queue.h"

#include <map>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

// FIFO, and each start uses up a permit.
struct PermitQueue final : WorkQueue {
  std::uint64_t Push(Task& task, int /*priority*/) override {
    return tasks.emplace(++last_place, std::move(task)).first->first;
  }
  Task Pop(const std::function<bool(Task&)>& /*wanted*/) override {
    if (CountStartable(1) == 0) return {};
    --permits;
    return RemoveOldest();
  }
  std::int64_t size() const override { return std::ssize(tasks); }
  Task RemoveNext() override { return RemoveOldest(); }
  Task RemoveOldest() override { return tasks.empty() ? Task() : Remove(tasks.begin()->first); }
  Task Remove(std::uint64_t place) override {
    auto node = tasks.extract(place);
    return node ? std::move(node.mapped()) : Task();
  }
  bool VisitTasks(const std::function<void(std::uint64_t, Task&)>& visit) override {
    if (!can_visit) return WorkQueue::VisitTasks(visit);
    for (auto& [place, task] : tasks) visit(place, task);
    return true;
  }
  bool has_limits() const override { return true; }
  std::int64_t CountStartable(std::int64_t most) override {
    return std::min({most, permits, size()});
  }
  bool WouldStart(Task& /*task*/, std::int64_t others) override { return permits > others; }
  absl::Status Check(Task& /*task*/, std::int64_t /*threads*/) override { return verdict; }

  std::map<std::uint64_t, Task> tasks;
  std::uint64_t last_place = 0;
  std::int64_t permits = 0;
  absl::Status verdict;
  bool can_visit = false;
};

class WorkQueueTest : public PoolFixture {
 protected:
  void TearDown() override {
    Permit(1000);
    PoolFixture::TearDown();
  }
  void StartWithQueue(PoolOptions options) {
    options.queue = queue_;
    Start(std::move(options));
  }
  void Permit(int count) {
    pool_->UpdateQueue([&] { queue_->permits += count; });
  }

  const std::shared_ptr<PermitQueue> queue_ = std::make_shared<PermitQueue>();
};

TEST_F(WorkQueueTest, HeldTasksUseCapacityButNoThread) {
  StartWithQueue({.core_size = 4, .queue_capacity = 3});
  for (int i = 0; i < 3; ++i) ASSERT_THAT(pool_->Execute(Held()), IsOk());
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
  EXPECT_EQ(stats().pool_size, 0);
  Permit(2);
  ASSERT_TRUE(gate_.AwaitArrivals(2));
  EXPECT_EQ(stats().pool_size, 2);
  EXPECT_EQ(stats().queue_depth, 1);
}

TEST_F(WorkQueueTest, AHandOffTakesOnlyWhatCanStartAndTheCallerRunsNothingThatIsHeld) {
  StartWithQueue({.core_size = 0,
                  .max_size = 2,
                  .queue_capacity = 0,
                  .rejection = RejectionPolicy::kCallerRuns});
  EXPECT_THAT(pool_->Execute(Note("held")), IsFull());
  Permit(3);
  Occupy(2);
  Accept({"by the caller"});
  EXPECT_THAT(journal_.events(), ElementsAre("held:RESOURCE_EXHAUSTED", "by the caller"));
}

TEST_F(WorkQueueTest, ItsRefusalOverridesThePolicy) {
  StartWithQueue({.rejection = RejectionPolicy::kBlock});
  pool_->UpdateQueue([this] { queue_->verdict = absl::OutOfRangeError("not now"); });
  EXPECT_THAT(pool_->Execute(DoNothing), FailsWith(Code::kOutOfRange, "not now"));
  EXPECT_EQ(stats().rejected_task_count, 1);
}

TEST_F(WorkQueueTest, ADrainWaitsForHeldTasksAndShutdownNowReturnsThem) {
  StartWithQueue({.core_size = 1});
  Accept({"a", "b"});
  pool_->Shutdown();
  Permit(1);
  ASSERT_TRUE(journal_.AwaitSize(1));
  EXPECT_FALSE(pool_->IsTerminated());
  EXPECT_EQ(pool_->ShutdownNow().size(), 1);
  EXPECT_THAT(Drain(), ElementsAre("a", "b:CANCELLED"));
}

TEST_F(WorkQueueTest, AThreadThatCannotStartIsNotTriedForEver) {
  thread_allowance_ = 1;
  StartWithQueue({.core_size = 4, .thread_factory = Rationed(thread_allowance_)});
  Permit(3);
  Occupy(1);
  Accept({"a", "b"});
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(WorkQueueTest, ASnapshotListsHeldTasksByTicketsThatRemoveThem) {
  queue_->can_visit = true;
  StartWithQueue({.core_size = 1});
  const Future<void> a = pool_->Submit(Note("a"));
  const Future<void> b = pool_->Submit(Note("b"));
  const std::vector<Ticket> tickets = Must(pool_->QueueSnapshot());
  ASSERT_THAT(tickets, ElementsAre(a.ticket(), b.ticket()));
  EXPECT_TRUE(pool_->Remove(tickets[0]));
  Permit(2);
  EXPECT_THAT(Drain(), ElementsAre("b"));
}

TEST_F(WorkQueueTest, WithoutVisitTasksASnapshotIsUnimplemented) {
  StartWithQueue({.core_size = 1});
  Accept({"a"});
  EXPECT_THAT(pool_->QueueSnapshot(), FailsWith(Code::kUnimplemented, "VisitTasks"));
  Permit(1);
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

}  // namespace
}  // namespace threadmill::test
