#include <vector>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class OfferTest : public PoolFixture {
 protected:
  AdmissionCallback NoteAdmission(const std::string& name) {
    return [this, name](const absl::StatusOr<Ticket>& admitted) {
      journal_.Add(name + " heard " + absl::StatusCodeToString(admitted.status().code()));
    };
  }
};

TEST_F(OfferTest, LeavesARejectedTaskWithTheCallerAndNamesThePolicy) {
  using enum RejectionPolicy;
  StartBusy({.core_size = 1, .queue_capacity = 0});
  Task task = Note("a");
  for (const auto policy : {kAbort, kCallerRuns, kDiscard, kDiscardOldest, kBlock}) {
    ASSERT_THAT(pool_->Reconfigure({.rejection = policy}), IsOk());
    const Admission admission = pool_->Offer(task);
    EXPECT_THAT(admission.status, IsFull());
    EXPECT_EQ(admission.policy, policy == kDiscardOldest ? kDiscard : policy);
    ASSERT_TRUE(task);
  }
  EXPECT_THAT(journal_.events(), IsEmpty());
}

TEST_F(OfferTest, ABatchGoesThroughTheFiveStepsItemByItem) {
  Start({.core_size = 1, .max_size = 2, .queue_capacity = 2});
  std::vector<Offering> batch(6);
  for (const int i : {0, 1, 3, 4, 5}) batch[i].task = Held();
  pool_->OfferBatch(batch);
  std::vector<Code> codes;
  codes.reserve(batch.size());
  for (const Offering& item : batch) codes.push_back(item.admission.status.code());
  EXPECT_THAT(codes, ElementsAre(Code::kOk, Code::kOk, Code::kInvalidArgument, Code::kOk, Code::kOk,
                                 Code::kResourceExhausted));
  EXPECT_TRUE(batch[5].task);
  EXPECT_EQ(stats().pool_size, 2);
  EXPECT_TRUE(pool_->Remove(batch[3].admission.ticket));
}

TEST_F(OfferTest, ABatchReachesEveryIdleThread) {
  Start({.core_size = 4, .prestart = true});
  std::vector<Offering> batch(4);
  for (Offering& item : batch) item.task = Held();
  pool_->OfferBatch(batch);
  EXPECT_TRUE(gate_.AwaitArrivals(4));
}

TEST_F(OfferTest, RoomGoesToAWaitingTaskBeforeAnyNewcomer) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const Future<void> queued = pool_->Submit(DoNothing);
  pool_->ExecuteWhenRoom(Note("a"), {}, NoteAdmission("a"));
  EXPECT_EQ(stats().blocked_task_count, 1);
  queued.Cancel();
  EXPECT_THAT(pool_->Execute(DoNothing), IsFull());
  EXPECT_THAT(Drain(), ElementsAre("a heard OK", "a"));
}

TEST_F(OfferTest, AWaitingTaskCanBeRemovedByEitherOfItsTickets) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  Ticket second;
  EXPECT_TRUE(pool_->Remove(pool_->ExecuteWhenRoom(DoNothing, {}, NoteAdmission("a"))));
  const Ticket first = pool_->ExecuteWhenRoom(
      Note("b"), {}, [&](absl::StatusOr<Ticket> admitted) { second = Must(std::move(admitted)); });
  ASSERT_THAT(pool_->Reconfigure({.queue_capacity = 1}), IsOk());
  EXPECT_FALSE(pool_->Remove(first));
  EXPECT_TRUE(pool_->Remove(second));
  EXPECT_THAT(Drain(), ElementsAre("a heard CANCELLED", "b:CANCELLED"));
}

TEST_F(OfferTest, ShutdownRefusesWaitingTasksThatHaveNoReservation) {
  StartBusy({.core_size = 1, .queue_capacity = 0});
  {
    const Reservation reservation = Must(pool_->Reserve());
    pool_->ExecuteWhenRoom(Note("a"), {}, NoteAdmission("a"));
    pool_->ExecuteWhenRoom(Note("reserved"), {.reservation = &reservation});
  }
  pool_->Shutdown();
  pool_->ExecuteWhenRoom(Note("late"));
  EXPECT_THAT(Drain(),
              ElementsAre("a:UNAVAILABLE", "a heard UNAVAILABLE", "late:UNAVAILABLE", "reserved"));
}

TEST_F(OfferTest, AReservationAdmitsDuringShutdownAndHoldsBackTermination) {
  Start({});
  Reservation reservation = Must(pool_->Reserve());
  pool_->Shutdown();
  EXPECT_THAT(pool_->Reserve().status(), IsShutDown());
  EXPECT_THAT(pool_->Submit(DoNothing, {.reservation = &reservation}).Get(), IsOk());
  EXPECT_EQ(stats().run_state, RunState::kShutdown);
  reservation = reservation.Duplicate();
  EXPECT_THAT(pool_->Submit(DoNothing, {.reservation = &reservation}).Get(), IsOk());
  reservation = {};
  EXPECT_TRUE(pool_->AwaitTermination(kPatience));
}

TEST_F(OfferTest, AnotherPoolsReservationCountsForNothing) {
  const auto other = Must(ThreadPoolExecutor::Create());
  const Reservation foreign = Must(other->Reserve());
  StartBusy({.core_size = 1});
  pool_->Shutdown();
  EXPECT_THAT(pool_->Execute(DoNothing, {.reservation = &foreign}), IsShutDown());
}

TEST_F(OfferTest, ShutdownNowVoidsReservationsAndReturnsTheirTasks) {
  StartBusy({.core_size = 1, .queue_capacity = 1});
  const Reservation reservation = Must(pool_->Reserve());
  Accept({"queued"});
  pool_->ExecuteWhenRoom(Note("waiting"), {.reservation = &reservation});
  for (Task& task : pool_->ShutdownNow()) task();
  EXPECT_THAT(pool_->Execute(DoNothing, {.reservation = &reservation}), IsShutDown());
  EXPECT_THAT(Drain(), ElementsAre("queued", "waiting"));
  pool_.reset();
}

}  // namespace
}  // namespace threadmill::test
