// The decisions of a shared pool that need no database.
#include <deque>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/claiming/prefetch_window.h"
#include "service/backends/postgres/claiming/queue_index.h"
#include "service/backends/postgres/transitions.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using testing::ElementsAre;

class QueueIndexTest : public testing::Test {
 protected:
  // The tasks' numbers and places count from 1.
  void Fill(TaskOrder order, std::vector<postgres::Arrival> tasks) {
    index.emplace(order, std::set<std::string>{"a", "b"});
    std::int64_t number = 0;
    for (postgres::Arrival& task : tasks) {
      task.number = task.place = ++number;
      if (task.handler.empty()) task.handler = "a";
      index->Add(task);
    }
  }

  std::vector<std::int64_t> Front(std::int64_t count = 100) {
    const auto room = [this](const std::string& key) {
      return key_room.try_emplace(key, kNoLimit).first->second;
    };
    front = index->Front(count, handlers, room, now);
    std::vector<std::int64_t> numbers(front.size());
    std::ranges::transform(front, numbers.begin(), &postgres::QueueIndex::Entry::number);
    return numbers;
  }

  std::optional<postgres::QueueIndex> index;
  std::vector<postgres::QueueIndex::Entry> front;
  std::map<std::string, std::int64_t> handlers = {{"a", 100}, {"b", 100}};
  std::map<std::string, std::int64_t> key_room;
  Deadline now = Deadline() + hours(1);
};

TEST_F(QueueIndexTest, EachOrderHoldsAcrossHandlers) {
  const std::vector<postgres::Arrival> tasks = {{.priority = INT_MIN, .key = "x"},
                                                {.handler = "b", .key = "x"},
                                                {.priority = 5, .key = "x"},
                                                {.priority = 5, .handler = "b", .key = "y"}};
  Fill(TaskOrder::kFifo, tasks);
  EXPECT_THAT(Front(), ElementsAre(1, 2, 3, 4));
  Fill(TaskOrder::kLifo, tasks);
  EXPECT_THAT(Front(), ElementsAre(4, 3, 2, 1));
  EXPECT_EQ(front[0].stored().place, 4);
  Fill(TaskOrder::kPriority, tasks);
  EXPECT_THAT(Front(), ElementsAre(3, 4, 2, 1));
  Fill(TaskOrder::kFair, tasks);
  EXPECT_THAT(Front(), ElementsAre(1, 4, 2, 3));
  EXPECT_THAT(Front(2), ElementsAre(1, 4));
}

TEST_F(QueueIndexTest, AHandlerThatIsHeldFullOrUnknownHoldsUpNoOther) {
  Fill(TaskOrder::kFifo, {{.handler = "unknown"}, {}, {}, {.handler = "b"}});
  EXPECT_EQ(index->size(), 3);
  handlers["a"] = 1;
  EXPECT_THAT(Front(), ElementsAre(2, 4));
  handlers.erase("a");
  EXPECT_THAT(Front(), ElementsAre(4));
}

TEST_F(QueueIndexTest, ATaskThatIsPutBackKeepsItsPlaceAndIsThereOnce) {
  Fill(TaskOrder::kFifo, {{}, {}, {}});
  Front();
  index->Remove(front[0]);
  for (const int number : {2, 1}) index->Add({.number = number, .place = number, .handler = "a"});
  EXPECT_THAT(Front(), ElementsAre(1, 2, 3));
}

TEST_F(QueueIndexTest, AKeyAtItsCapIsPassedOverAndKeepsItsTurn) {
  Fill(TaskOrder::kFair, {{.key = "x"}, {.key = "x"}, {.key = "y"}, {.key = "y"}});
  key_room["x"] = 0;
  EXPECT_THAT(Front(), ElementsAre(3, 4));
  key_room["x"] = 1;
  EXPECT_THAT(Front(), ElementsAre(1, 3, 4));
  EXPECT_EQ(front[0].key->held_until, now);
}

TEST_F(QueueIndexTest, AKeyThatWasServedGoesLastAndRestsUntilItsNextToken) {
  Fill(TaskOrder::kFair, {{.key = "x"}, {.key = "y"}, {.key = "z"}});
  Front();
  index->EndTurn(*front[0].key, now, now);
  index->EndTurn(*front[1].key, now + seconds(1), now);
  EXPECT_THAT(Front(), ElementsAre(3, 1));
  EXPECT_EQ(index->next_return(), now + seconds(1));
  now += seconds(1);
  EXPECT_THAT(Front(), ElementsAre(3, 1, 2));
}

TEST_F(QueueIndexTest, AKeyWhoseHandlerIsHeldComesBackWithItOrWithATaskOfAnother) {
  Fill(TaskOrder::kFair, {{.key = "x"}, {.key = "y"}, {.handler = "b", .key = "z"}});
  handlers.erase("a");
  EXPECT_THAT(Front(), ElementsAre(3));
  key_room.clear();
  index->Add({.number = 4, .place = 4, .handler = "b", .key = "y"});
  EXPECT_THAT(Front(), ElementsAre(3, 4));
  EXPECT_FALSE(key_room.contains("x")) << "it was looked at again";
  handlers["a"] = 100;
  EXPECT_THAT(Front(), ElementsAre(3, 2, 1, 4));
}

TEST_F(QueueIndexTest, AKeyWithNoTaskIsForgotten) {
  Fill(TaskOrder::kFair, {{.key = "x"}});
  Front();
  index->EndTurn(*front[0].key, now + seconds(1), now);
  index->Remove(front[0]);
  EXPECT_EQ(index->next_return(), kNever);
  EXPECT_THAT(Front(), ElementsAre());
}

class PrefetchWindowTest : public testing::Test {
 protected:
  // The size of the window after a second in which `threads` each end a task every `period`.
  std::int64_t SizeAtPace(Duration period, int threads = 4) {
    for (const Deadline end = now + seconds(1); now < end;) {
      now += period;
      for (int i = 0; i < threads; ++i) window.CountEnded("h", period, now);
    }
    return window.Size(config, threads, now);
  }

  PoolConfig config = [] {
    PoolConfig pool = {{.queue_capacity = kUnbounded}};
    pool.prefetch = kMostPrefetch;
    return pool;
  }();
  postgres::PrefetchWindow window;
  Deadline now;
};

TEST_F(PrefetchWindowTest, HoldsFiftyMillisecondsOfQuickWork) {
  EXPECT_NEAR(SizeAtPace(milliseconds(1)), 200, 3);
  EXPECT_NEAR(SizeAtPace(milliseconds(5)), 40, 3);
  EXPECT_THAT(window.QuickHandlers(), ElementsAre("h"));
  EXPECT_EQ(window.Size(config, 4, now + milliseconds(200)), 0);
}

TEST_F(PrefetchWindowTest, HoldsNoSlowTaskHoweverManyThreadsEndThem) {
  EXPECT_EQ(SizeAtPace(milliseconds(20), 1000), 0);
  EXPECT_THAT(window.QuickHandlers(), ElementsAre());
}

TEST_F(PrefetchWindowTest, KeepsToTheSettingTheQueuesCapacityAndAnyRate) {
  config.prefetch = 0;
  EXPECT_EQ(SizeAtPace(milliseconds(1)), 0);
  config.prefetch = 100;
  EXPECT_EQ(SizeAtPace(milliseconds(1)), 100);
  config.queue_capacity = 10;
  EXPECT_EQ(SizeAtPace(milliseconds(1)), 6);
  config.key_rate_per_second = 1e6;
  EXPECT_EQ(SizeAtPace(milliseconds(1)), 0);
}

class ClaimRoomTest : public testing::Test {
 protected:
  std::int64_t Share(std::int64_t size, std::int64_t wanted) {
    return room.Share({.room = size, .handlers = {"h"}, .end = now + seconds(1)}, wanted);
  }
  std::size_t Reserve(const std::vector<Request>& requests, std::int64_t queued = 0) {
    std::deque<postgres::NewTask> tasks;
    std::vector<const postgres::NewTask*> pointers(requests.size());
    std::ranges::transform(requests, pointers.begin(),
                           [&](const Request& each) { return &tasks.emplace_back(&each); });
    postgres::ClaimRoom::Batch batch = {.asked = now};
    return room.Reserve(pointers, queued, batch);
  }

  postgres::ClaimRoom room;
  Deadline now;
  const Request quick = {.handler = "h"};
};

TEST_F(ClaimRoomTest, TheClaimerAndAdmissionTogetherTakeNoMoreThanTheRoom) {
  EXPECT_EQ(Share(5, 2), 2);
  EXPECT_EQ(Reserve(std::vector(9, quick)), 3);
  EXPECT_EQ(Share(5, 9), 2);
  EXPECT_EQ(Reserve({quick}), 0);
  EXPECT_FALSE(room.Close());
  room.Deliver(3, {});
  EXPECT_TRUE(room.Close());
}

TEST_F(ClaimRoomTest, AdmissionOvertakesNoTaskThatTheClaimerIsNotTaking) {
  Share(9, 2);
  EXPECT_EQ(Reserve({quick}, 3), 0);
  EXPECT_EQ(Reserve({quick, {.handler = "slow"}, quick}, 2), 1);
  room.OnClaimEnded();
  EXPECT_EQ(Reserve({quick}, 2), 0);
}

TEST_F(ClaimRoomTest, AdmissionClaimsNoTaskThatIsDelayedLargeOrAboutToExpireNorOnAnOldOffer) {
  Share(9, 0);
  EXPECT_EQ(Reserve({{.handler = "h", .delay = seconds(1)}}), 0);
  EXPECT_EQ(Reserve({{.handler = "h", .payload = std::string(kMiB, 'x')}}), 0);
  EXPECT_EQ(Reserve({{.handler = "h", .queue_timeout = milliseconds(100)}}), 0);
  EXPECT_EQ(Reserve({{.handler = "h", .queue_timeout = seconds(1)}}), 1);
  now += seconds(2);
  EXPECT_EQ(Reserve({quick}), 0);
}

TEST(SharedQueueLimitsTest, ADelayedTaskNeedsOnlyRoomAmongTheUnfinished) {
  const std::string pool = "p";
  PoolConfig config = {{.queue_capacity = 2}};
  config.key_max_queued = 1;
  const Limits limits = {.pending_count = 3};
  const postgres::QueueLimits rule = {pool, config, limits};
  EXPECT_THAT(rule.Check({}, {{"", {.queued = 1}}}, 0), test::IsOk());
  EXPECT_EQ(ReasonOf(rule.Check({}, {{"", {.queued = 1}}}, 1)), Reason::kKeyFull);
  EXPECT_EQ(ReasonOf(rule.Check({}, {{"", {.queued = 2}}}, 0)), Reason::kPoolFull);
  EXPECT_THAT(rule.Check({.delay = hours(1)}, {{"", {.queued = 2}}}, 1), test::IsOk());
  EXPECT_EQ(ReasonOf(rule.Check({.delay = hours(1)}, {{"", {.queued = 2, .running = 1}}}, 0)),
            Reason::kPendingLimit);
}

TEST(StoredTransitionsTest, ALostLeaseQueuesThenDelaysThenFailsAndSpendsNoAttempt) {
  const absl::Time now = absl::FromUnixSeconds(1000);
  postgres::TaskRow task;
  for (const TaskState next : {TaskState::kQueued, TaskState::kScheduled, TaskState::kFailed}) {
    task.snapshot.state = TaskState::kRunning;
    task.snapshot.start_time = now;
    ++task.snapshot.attempt_count;
    const Duration pause = postgres::LoseLease(task, "replica", now, seconds(7));
    EXPECT_LE(pause, next == TaskState::kScheduled ? seconds(7) : seconds(0));
    EXPECT_EQ(task.state(), next);
    EXPECT_EQ(task.snapshot.attempt_count, 0);
  }
  EXPECT_EQ(task.snapshot.failure->reason, FailureReason::kLeaseLost);
  EXPECT_EQ(task.snapshot.output.history->back().number, 3);
}

TEST(StoredTransitionsTest, ATaskFromSqlWaitsInTheQueueOnlyFromWhenItIsSeen) {
  const absl::Time now = absl::FromUnixSeconds(1000);
  postgres::TaskRow task;
  task.snapshot.state = TaskState::kScheduled;
  task.due_time = now + absl::Seconds(1);
  EXPECT_FALSE(postgres::AdvanceTask(task, now));
  task.is_submitted = true;
  EXPECT_TRUE(postgres::AdvanceTask(task, now));
  EXPECT_EQ(task.state(), TaskState::kScheduled);
  EXPECT_TRUE(postgres::AdvanceTask(task, now + absl::Hours(1)));
  EXPECT_EQ(task.state(), TaskState::kQueued);
  EXPECT_EQ(task.due_time, now + absl::Hours(1));
}

}  // namespace
}  // namespace threadmill::service
