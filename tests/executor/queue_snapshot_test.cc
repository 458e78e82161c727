#include <array>
#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class QueueSnapshotTest : public PoolFixture {
 protected:
  Ticket Queue(Task task, const TaskOptions& options = {}) {
    const Admission admission = pool_->Offer(task, options);
    EXPECT_THAT(admission.status, IsOk());
    return admission.ticket;
  }

  std::vector<Ticket> Snapshot() const { return Must(pool_->QueueSnapshot()); }
};

TEST_F(QueueSnapshotTest, ListsQueuedTasksButNotRunningOnesAndDisturbsNone) {
  Start({.core_size = 1, .prestart = true});
  EXPECT_THAT(Snapshot(), IsEmpty());
  Occupy(1);
  const Ticket a = Queue(Note("a"));
  const Ticket b = pool_->Submit(Note("b")).ticket();
  EXPECT_THAT(Snapshot(), ElementsAre(a, b));
  EXPECT_THAT(Snapshot(), ElementsAre(a, b));
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
  EXPECT_THAT(Snapshot(), IsEmpty());
}

TEST_F(QueueSnapshotTest, LeavesOutWhatWasDiscardedCancelledRemovedOrHandedBack) {
  StartBusy({.core_size = 1, .queue_capacity = 3, .rejection = RejectionPolicy::kDiscardOldest});
  Queue(DoNothing);
  const Ticket first = Queue(DoNothing);
  const Future<void> middle = pool_->Submit(DoNothing);
  const Ticket last = Queue(DoNothing);
  EXPECT_THAT(Snapshot(), ElementsAre(first, middle.ticket(), last));
  middle.Cancel();
  EXPECT_THAT(Snapshot(), ElementsAre(first, last));
  pool_->Remove(first);
  EXPECT_THAT(Snapshot(), ElementsAre(last));
  pool_->ShutdownNow();
  EXPECT_THAT(Snapshot(), IsEmpty());
}

TEST_F(QueueSnapshotTest, FifoHoldsAcrossChunksTaskSizesAndGaps) {
  constexpr int kTasks = 60000;  // Enough for chunks of both sizes.
  std::vector<int> ran;
  std::vector<Ticket> all;
  StartBusy({.core_size = 1, .queue_capacity = kUnbounded});
  for (int i = 0; i < kTasks; ++i) {
    const std::array<int, 10> padded = {i};
    all.push_back(i % 2 == 0 ? Queue([&ran, i] { ran.push_back(i); })
                             : Queue([&ran, padded] { ran.push_back(padded[0]); }));
  }
  EXPECT_EQ(Snapshot(), all);

  std::vector<int> kept;
  std::vector<Ticket> kept_tickets;
  for (int i = 0; i < kTasks; ++i) {
    // Whole chunks at the front, in the middle and at the back, and a sprinkling in between.
    if (i / (kTasks / 5) % 2 == 0 || i % 3 == 0) {
      EXPECT_TRUE(pool_->Remove(all[i]));
    } else {
      kept.push_back(i);
      kept_tickets.push_back(all[i]);
    }
  }
  EXPECT_EQ(Snapshot(), kept_tickets);
  Drain();
  EXPECT_EQ(ran, kept);
}

TEST_F(QueueSnapshotTest, WhileAThreadTakesTasksItListsTheRestAndEachRunsOnce) {
  constexpr int kTasks = 5000;
  int runs = 0;
  std::vector<Ticket> all(kTasks);
  StartBusy({.core_size = 1, .queue_capacity = kUnbounded});
  for (Ticket& ticket : all) ticket = Queue([&runs] { ++runs; });
  gate_.Open();
  EXPECT_TRUE(Eventually([&] {
    const std::vector<Ticket> rest = Snapshot();
    EXPECT_EQ(rest, std::vector(all.end() - std::ssize(rest), all.end()));
    return rest.empty();
  }));
  Drain();
  EXPECT_EQ(runs, kTasks);
}

TEST_F(QueueSnapshotTest, LifoListsTheNewestFirst) {
  StartBusy({.core_size = 1, .queue_order = QueueOrder::kLifo});
  const Ticket a = Queue(Note("a"));
  const Ticket b = Queue(Note("b"));
  const Ticket c = Queue(Note("c"));
  EXPECT_THAT(Snapshot(), ElementsAre(c, b, a));
  EXPECT_THAT(Drain(), ElementsAre("c", "b", "a"));
}

TEST_F(QueueSnapshotTest, PriorityListsTheHighestFirstAndEqualsInOrder) {
  StartBusy({.core_size = 1, .queue_order = QueueOrder::kPriority});
  const Ticket low = Queue(Note("low"), {.priority = -1});
  const Ticket a = Queue(Note("a"));
  const Ticket high = Queue(Note("high"), {.priority = 1});
  const Ticket b = Queue(Note("b"));
  EXPECT_THAT(Snapshot(), ElementsAre(high, a, b, low));
  EXPECT_THAT(Drain(), ElementsAre("high", "a", "b", "low"));
}

TEST_F(QueueSnapshotTest, AFilterPicksTasksToRemove) {
  StartBusy({.core_size = 1});
  Accept({"old", "new", "old"});
  const auto is_old = [](Task& task) { return task.target<Noted>()->name == "old"; };
  for (const Ticket ticket : Must(pool_->QueueSnapshot(is_old))) pool_->Remove(ticket);
  EXPECT_THAT(Drain(), ElementsAre("old:CANCELLED", "old:CANCELLED", "new"));
}

TEST_F(QueueSnapshotTest, ATaskThatWaitsForRoomIsListedOnlyIfItHasAReservation) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const Reservation reservation = Must(pool_->Reserve());
  const Ticket queued = Queue(DoNothing);
  pool_->ExecuteWhenRoom(DoNothing);
  const Ticket reserved = pool_->ExecuteWhenRoom(DoNothing, {.reservation = &reservation});
  EXPECT_THAT(Snapshot(), ElementsAre(queued, reserved));
  EXPECT_EQ(stats().queue_depth, 2);
}

}  // namespace
}  // namespace threadmill::test
