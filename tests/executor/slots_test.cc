// Tasks that run in slots, beside or in place of a pool's threads.
#include "threadmill/slots.h"

#include <deque>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

// Takes any `Noted` task but one named "other".
struct NotedSlots final : Slots {
  std::int64_t free_count() const override { return free; }
  bool Accepts(Task& task, bool has_spare_thread) override {
    const Noted* const noted = task.target<Noted>();
    return noted != nullptr && noted->name != "other" && !has_spare_thread;
  }
  void Fill(Task& task) override {
    --free;
    filled.push_back(std::move(task));
  }

  std::int64_t free = 0;
  std::deque<Task> filled;
};

class SlotsTest : public PoolFixture {
 protected:
  void TearDown() override {
    RunFilled();
    PoolFixture::TearDown();
  }

  void Free(int count) {
    pool_->UpdateQueue([&] { slots_->free = count; });
  }

  // Runs the tasks that are in slots, on this thread. Returns the journal.
  std::vector<std::string> RunFilled() {
    std::deque<Task> tasks;
    pool_->UpdateQueue([&] { tasks.swap(slots_->filled); });
    for (Task& task : tasks) {
      task();
      pool_->FinishInSlot();
    }
    return journal_.events();
  }

  const std::shared_ptr<NotedSlots> slots_ = std::make_shared<NotedSlots>();
};

TEST_F(SlotsTest, AFreeSlotTakesATaskThatAFullPoolWouldRefuse) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .slots = slots_});
  Free(2);
  Accept({"a", "b"});
  EXPECT_THAT(pool_->Execute(Note("c")), IsFull());
  EXPECT_EQ(stats().in_slot_count, 2);
  EXPECT_EQ(stats().task_count, 3);
  EXPECT_THAT(RunFilled(), ElementsAre("c:RESOURCE_EXHAUSTED", "a", "b"));
  EXPECT_EQ(stats().completed_task_count, 2);
}

TEST_F(SlotsTest, ARunningTaskTakesItsShareOfTheQueueIntoSlotsAndMayReturnItDuringADrain) {
  const auto any = [](Task& /*task*/) { return true; };
  Start({.core_size = 2});
  Occupy(2);
  Accept({"a", "b", "c", "d"});
  pool_->Pause();
  EXPECT_THAT(pool_->TakeIntoSlots(9, any), IsEmpty());
  pool_->Resume();
  std::vector<Task> taken = pool_->TakeIntoSlots(9, any);
  ASSERT_EQ(taken.size(), 2);
  EXPECT_EQ(stats().in_slot_count, 2);
  pool_->Shutdown();
  pool_->ReturnFromSlot(taken[0]);
  EXPECT_EQ(stats().queue_depth, 3);
  EXPECT_EQ(pool_->ShutdownNow().size(), 3);
  pool_->ReturnFromSlot(taken[1]);
  EXPECT_TRUE(taken[1] && stats().in_slot_count == 0);
}

TEST_F(SlotsTest, FreeSlotsAreUsedBeforeThePoolGrowsButAfterItsCoreThreads) {
  Start({.core_size = 1, .max_size = 2, .growth = Growth::kThreadsFirst, .slots = slots_});
  Free(1);
  Task first = Note("first");
  EXPECT_TRUE(pool_->Offer(first).status.ok() && stats().in_slot_count == 0);
  ASSERT_TRUE(Reaches(&PoolStats::completed_task_count, 1));
  Occupy(1);
  Accept({"second"});
  EXPECT_EQ(stats().in_slot_count, 1);
  EXPECT_EQ(stats().pool_size, 1);
}

TEST_F(SlotsTest, QueuedTasksFillSlotsInOrderAndNoneOvertakesATaskThatNeedsAThread) {
  StartBusy({.core_size = 1, .slots = slots_});
  Accept({"a", "b"});
  Task other = Note("other");
  const Ticket ticket = pool_->Offer(other).ticket;
  Accept({"c"});
  Free(9);
  Accept({"d"});
  EXPECT_THAT(RunFilled(), ElementsAre("a", "b"));
  other = pool_->Remove(ticket);
  EXPECT_THAT(RunFilled(), ElementsAre("a", "b", "c", "d"));
  EXPECT_EQ(stats().free_slot_count, 5);
}

TEST_F(SlotsTest, TasksThatWaitForRoomGetSlotsButNotWhileThePoolIsPaused) {
  StartBusy({.core_size = 1, .queue_capacity = 1, .slots = slots_});
  pool_->Pause();
  for (const char* name : {"a", "b", "c"}) pool_->ExecuteWhenRoom(Note(name));
  Free(3);
  EXPECT_THAT(RunFilled(), IsEmpty());
  pool_->Resume();
  EXPECT_THAT(RunFilled(), ElementsAre("a", "b", "c"));
}

TEST_F(SlotsTest, ANewTaskDoesNotOvertakeOneThatWaitsForAThread) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .slots = slots_});
  Free(1);
  pool_->ExecuteWhenRoom(Note("other"));
  EXPECT_THAT(pool_->Execute(Note("a")), IsFull());
}

TEST_F(SlotsTest, ATaskThatAnIdleThreadHasYetToTakeKeepsNoOtherFromASlot) {
  Gate waking;
  Start({.core_size = 1,
         .prestart = true,
         .queue_capacity = 0,
         .hooks = {.on_thread_start = [&waking] { waking.Pass(); }},
         .slots = slots_});
  Free(1);
  EXPECT_THAT(pool_->Execute(Note("for the thread")), IsOk());
  EXPECT_THAT(pool_->Execute(Note("for the slot")), IsOk());
  EXPECT_THAT(RunFilled(), ElementsAre("for the slot"));
  waking.Open();
  EXPECT_THAT(Drain(), ElementsAre("for the slot", "for the thread"));
}

TEST_F(SlotsTest, APoolOfSlotsAloneStartsNoThreadAndEndsWithItsLastTask) {
  Start(
      {.core_size = 2, .prestart = true, .queue_capacity = 1, .slots = slots_, .slots_only = true});
  Accept({"a"});
  Task refused = Note("b");
  EXPECT_THAT(pool_->Offer(refused).status, IsFull());
  pool_->Shutdown();
  Free(1);
  EXPECT_FALSE(pool_->IsTerminated());
  EXPECT_THAT(RunFilled(), ElementsAre("a"));
  EXPECT_TRUE(pool_->IsTerminated());
  EXPECT_EQ(stats().largest_pool_size, 0);
}

}  // namespace
}  // namespace threadmill::test
