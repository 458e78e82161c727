// The rules about jobs, on the manual clock: first over a scripted store, and then in local pools.
#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "service/jobs/follow_ups.h"
#include "service/jobs/reruns.h"
#include "service/jobs/retention.h"
#include "service/jobs/ticks.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its pool takes `room` more tasks, and none whose key is `full_key`.
struct ScriptedStore final : JobStore {
  bool is_shared() const override { return shared; }
  absl::StatusOr<Made> Insert(NewTasks tasks) override {
    Made made;
    for (Request& request : tasks.requests) {
      if (request.key == full_key) {
        made.emplace_back(KeyFull("default", request.key, 1));
      } else if (room == 0) {
        made.emplace_back(no_room);
      } else {
        --room;
        inserted.push_back(std::move(request));
        made.emplace_back(MadeTask{absl::StrCat("made-", inserted.size()), last.now});
      }
    }
    return made;
  }

  absl::StatusOr<LastTick> ReadLastTick(const Schedule& /*schedule*/) override { return last; }
  absl::Status CommitTick(const Schedule& /*schedule*/,
                          const std::optional<LastTick>& settled) override {
    last = settled.value_or(last);
    return absl::OkStatus();
  }

  std::vector<std::shared_ptr<const Route>> ListOwing() override { return {owing_route}; }
  absl::StatusOr<std::vector<Ended>> ReadOwing(const Route& /*route*/, std::int64_t count,
                                               const std::set<std::string>& skipped_keys,
                                               std::int64_t /*largest_output*/) override {
    std::vector<Ended> batch;
    for (const auto& [number, task] : ended) {
      if (std::ssize(batch) < count && !skipped_keys.contains(task.request.key))
        batch.push_back(task);
    }
    read_count += std::ssize(batch);
    return batch;
  }
  absl::Status CommitFollowUps(const std::vector<std::int64_t>& settled) override {
    for (const std::int64_t number : settled) ended.erase(number);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Group>> ListUnsuccessful(const TaskSelection& /*selection*/) override {
    std::vector<Group> groups;
    groups.reserve(ended.size());
    for (const auto& [number, task] : ended)
      groups.push_back({task.request.handler, task.request.payload != "gone", 1, number, number});
    return groups;
  }
  absl::StatusOr<std::vector<Ended>> ReadUnsuccessful(const TaskSelection& /*selection*/,
                                                      const Group& group) override {
    ++read_count;
    return std::vector{ended.at(group.first)};
  }
  absl::Status CommitReruns(const std::vector<std::int64_t>& rerun) override {
    return CommitFollowUps(rerun);
  }

  bool shared = true;
  std::int64_t room = std::numeric_limits<std::int64_t>::max();
  absl::Status no_room = Refuse(Reason::kPoolFull, "full");
  std::string full_key = "full";
  LastTick last = {};
  std::shared_ptr<const Route> owing_route;
  std::map<std::int64_t, Ended> ended;
  std::vector<Request> inserted;
  std::int64_t read_count = 0;
};

class JobRulesTest : public ServiceTest {
 protected:
  JobRulesTest() {
    Start(R"({limits: {payload_size: 4KiB},
              handlers: {default: {builtin: echo}, source: {builtin: echo, on_end: default},
                         picky: {builtin: echo, on_end: {handler: default, states: [failed]}}}})");
    store.owing_route = RouteOf("source");
    hourly.name = "hourly";
    hourly.config.times.every = absl::Hours(1);
    hourly.config.request.payload = "p";
  }

  std::shared_ptr<const Route> RouteOf(const std::string& handler) {
    return api().pools.snapshot()->handlers.at(handler).route;
  }
  // Gives the store `count` tasks like the one that `request` makes. Returns that one's id.
  std::string AddEnded(Request request, int count = 1) {
    const TaskRef task = Must(Submit({.payload = request.payload, .key = request.key}));
    Result(task);
    if (request.handler.empty()) request.handler = "default";
    for (; count > 0; --count, ++number_) store.ended[number_] = {number_, task, request};
    return task->id();
  }

  // Moves the store's clock, and returns the time until the next tick.
  absl::Duration TickAfter(absl::Duration span) {
    store.last.now += span;
    return Must(Tick(hourly, api().pools.All().front(), RouteOf("default"), store));
  }
  // The counts of submitted, skipped and missed ticks.
  std::vector<std::int64_t> Ticks() const {
    const ScheduleState state = *hourly.state->Get();
    return {state.submitted, state.skipped, state.missed};
  }

  // Steps until the maker would wait, and returns for how long.
  Duration MakeFollowUps() {
    if (!maker) maker.emplace(store, api().pools.context());
    Deadline next = maker->Step(api().pools.All());
    for (int steps = 0; steps < 100 && next <= clock().Now(); ++steps)
      next = maker->Step(api().pools.All());
    return next - clock().Now();
  }

  RerunResult Rerun(bool count_only = false) {
    RerunResult result;
    EXPECT_THAT(RerunUnsuccessful({}, count_only, api().pools.All(), store, result), test::IsOk());
    return result;
  }

  ScriptedStore store;
  Schedule hourly;
  std::optional<FollowUpMaker> maker;

 private:
  std::int64_t number_ = 1;
};

TEST_F(JobRulesTest, ATickMakesOneTaskAtItsTime) {
  EXPECT_EQ(TickAfter(absl::Minutes(59)), absl::Minutes(1));
  EXPECT_THAT(store.inserted, IsEmpty());
  EXPECT_EQ(TickAfter(absl::Minutes(1)), absl::Hours(1));
  TickAfter(absl::Minutes(1));
  ASSERT_EQ(store.inserted.size(), 1);
  EXPECT_EQ(store.inserted[0].payload, "p");
  EXPECT_EQ(hourly.state->Get()->last_task->id, "made-1");
}

TEST_F(JobRulesTest, ATickIsSkippedWhileTheLastTaskIsUnfinishedUnlessTheyMayOverlap) {
  TickAfter(absl::Hours(1));
  store.last.is_unfinished = true;
  TickAfter(absl::Hours(1));
  EXPECT_THAT(Ticks(), ElementsAre(1, 1, 0));
  hourly.config.allows_overlap = true;
  TickAfter(absl::Hours(1));
  EXPECT_THAT(Ticks(), ElementsAre(2, 1, 0));
}

TEST_F(JobRulesTest, ARefusedTickStaysDueAndIsMissedWhenTheNextComes) {
  store.room = 0;
  TickAfter(absl::Hours(1));
  EXPECT_TRUE(hourly.state->Get()->is_refused);
  store.room = 1;
  TickAfter(absl::Minutes(1));
  EXPECT_FALSE(hourly.state->Get()->is_refused);
  EXPECT_THAT(Ticks(), ElementsAre(1, 0, 0));
  TickAfter(absl::Hours(1));
  store.room = 1;
  TickAfter(absl::Hours(1));
  EXPECT_THAT(Ticks(), ElementsAre(2, 0, 1));
}

TEST_F(JobRulesTest, AFollowUpHasAllTheOutputThatFitsThePayloadLimit) {
  for (int size = 2700; size < 3000; ++size) AddEnded({.payload = std::string(size, 'x')});
  MakeFollowUps();
  std::size_t largest = 0;
  for (const Request& request : store.inserted) largest = std::max(largest, request.payload.size());
  EXPECT_GT(largest, 4096 - 4);
  EXPECT_LE(largest, 4096);
  EXPECT_THAT(store.inserted.front().payload, HasSubstr(R"("output":"eHh4)"));
  EXPECT_THAT(store.inserted.front().payload, testing::Not(HasSubstr("output_omitted")));
  EXPECT_THAT(store.inserted.back().payload, HasSubstr(R"("output_omitted":true)"));
}

TEST_F(JobRulesTest, AStateThatIsNotListedIsSettledWithoutAFollowUp) {
  store.owing_route = RouteOf("picky");
  AddEnded({});
  MakeFollowUps();
  EXPECT_THAT(store.inserted, IsEmpty());
  EXPECT_TRUE(store.ended.empty());
}

TEST_F(JobRulesTest, AKeyAtItsCapHoldsUpOnlyItsOwnFollowUps) {
  AddEnded({.key = "full"}, 2000);
  AddEnded({.key = "other"}, 700);
  EXPECT_GT(MakeFollowUps(), Duration());
  EXPECT_EQ(store.inserted.size(), 700);
  store.full_key = "";
  clock().Advance(milliseconds(10));
  MakeFollowUps();
  EXPECT_EQ(store.inserted.size(), 2700);
}

TEST_F(JobRulesTest, AFullPoolIsTriedWithOneFollowUpAtGrowingIntervals) {
  AddEnded({}, 2000);
  store.room = 0;
  EXPECT_LE(MakeFollowUps(), milliseconds(10));
  store.read_count = 0;
  MakeFollowUps();
  EXPECT_EQ(store.read_count, 0);
  for (int i = 0; i < 10; ++i) clock().Advance(MakeFollowUps());
  EXPECT_GE(MakeFollowUps(), milliseconds(400));
  EXPECT_EQ(store.read_count, 10);

  store.room = 2000;
  clock().Advance(milliseconds(500));
  MakeFollowUps();
  EXPECT_EQ(store.inserted.size(), 2000);
}

TEST_F(JobRulesTest, AFollowUpForAPoolThatIsShutDownIsLostOnlyIfNoOtherReplicaCanMakeIt) {
  AddEnded({});
  store.room = 0;
  store.no_room = PoolShutDown("default");
  clock().Advance(MakeFollowUps());
  EXPECT_EQ(maker->lost_count(), 0);
  store.shared = false;
  MakeFollowUps();
  EXPECT_EQ(maker->lost_count(), 1);
  EXPECT_TRUE(store.ended.empty());
}

TEST_F(JobRulesTest, ARerunIsTheSameRequestAtOnceAndForNoCaller) {
  const std::string id =
      AddEnded({.payload = "p", .request_id = "r", .key = "k", .wait = true, .delay = hours(1)});
  EXPECT_EQ(Rerun(/*count_only=*/true).count, 1);
  EXPECT_THAT(store.inserted, IsEmpty());
  EXPECT_EQ(Rerun().count, 1);
  EXPECT_EQ(Rerun().count, 0);
  const Request& request = store.inserted.at(0);
  EXPECT_THAT(
      (std::vector{request.payload, request.key, request.request_id, request.origin->rerun_of}),
      ElementsAre("p", "k", "", id));
  EXPECT_FALSE(request.wait);
  EXPECT_EQ(request.delay, Duration());
}

TEST_F(JobRulesTest, RerunsStopReadingAtAFullPoolAndCountTheRest) {
  AddEnded({}, 10);
  store.room = 3;
  const RerunResult result = Rerun();
  EXPECT_EQ(result.count, 3);
  EXPECT_EQ(result.refused, 7);
  EXPECT_THAT(result.refusal, IsRefused(Reason::kPoolFull));
  EXPECT_EQ(store.read_count, 4);
  EXPECT_EQ(store.ended.size(), 7);
}

TEST_F(JobRulesTest, ATaskThatCannotBeRerunHoldsUpNoOther) {
  AddEnded({.key = "full"});
  AddEnded({.payload = "gone"});
  AddEnded({.params = {{"unknown", ""}}});
  AddEnded({.handler = "removed"});
  AddEnded({.payload = "fine"});
  EXPECT_EQ(Rerun().refused, 4);
  ASSERT_EQ(store.inserted.size(), 1);
  EXPECT_EQ(store.inserted[0].payload, "fine");
}

TEST(RetentionTest, SuccessesGetWhatFailuresLeaveButAtLeastATenth) {
  const Retention retention = {.age = hours(1),
                               .failed_age = hours(2),
                               .request_id_age = hours(3),
                               .request_id_count = 7,
                               .count = 100,
                               .size = 1000};
  std::vector<Duration> ages;
  std::vector<Budget::Amount> limits;
  ApplyRetention(retention, [&](const Quota& quota) {
    ages.push_back(quota.age);
    limits.push_back(quota.most);
    return Budget::Amount{.count = 30, .bytes = 990};
  });
  EXPECT_THAT(ages, ElementsAre(hours(2), hours(1), hours(3)));
  EXPECT_THAT(limits, ElementsAre(testing::FieldsAre(100, 1000), testing::FieldsAre(70, 100),
                                  testing::FieldsAre(7, testing::_)));
}

class LocalJobsTest : public ServiceTest {
 protected:
  std::int64_t CountTasksOf(const std::string& handler) {
    return std::ssize(Must(api().pools.context().local.List({{.handler = handler}}, "")));
  }
};

TEST_F(LocalJobsTest, ADrainWaitsForAChainThatBeginsLater) {
  Start(R"({pools: {default: {}, other: {}},
            handlers: {default: {builtin: echo, on_end: b}, b: {builtin: echo, pool: other, on_end: c},
                       c: {builtin: echo, on_end: d}, d: {builtin: echo, pool: other}}})");
  Must(Submit({.delay = hours(1)}));
  Must(api().pools.Shutdown("", /*now=*/false));
  clock().Advance(hours(1));
  ASSERT_TRUE(Eventually([&] { return AllTerminated(api().pools.All()); }));
  EXPECT_EQ(CountTasksOf("d"), 1);
}

TEST_F(LocalJobsTest, ADrainAcceptsNoTaskOnceThePoolOfItsFollowUpIsShutDown) {
  Start(R"({pools: {after: {}, default: {}},
            handlers: {default: {builtin: echo, on_end: b}, b: {builtin: echo, pool: after}}})");
  std::optional<absl::Status> between_the_pools;
  {
    const EventBus::Subscription subscription(api().events, {Event::kPoolChanged}, [&] {
      if (!between_the_pools) between_the_pools = Submit({}).status();
    });
    Must(api().pools.Shutdown("", /*now=*/false));
  }
  EXPECT_THAT(between_the_pools, testing::Optional(IsRefused(Reason::kPoolShutDown)));
}

TEST_F(LocalJobsTest, RefusedRequestsDoNotPushOutTheRequestIdsThatAreKept) {
  Start(R"({pools: {default: {queue_capacity: 1}},
            retention: {age: 1h, request_id_age: 1d, request_id_count: 2}})");
  const TaskRef done = Must(Submit({.request_id = "once"}));
  Result(done);
  clock().Advance(hours(2));
  Pause();
  const TaskRef queued = Must(Submit({}));
  for (const char* id : {"a", "b", "c"})
    EXPECT_THAT(Submit({.request_id = id}), IsRefused(Reason::kPoolFull));
  Must(tasks().Cancel(queued->id()));
  EXPECT_EQ(Must(Submit({.request_id = "once"}))->id(), done->id());
  clock().Advance(hours(22));
  EXPECT_NE(Must(Submit({.request_id = "once"}))->id(), done->id());
}

}  // namespace
}  // namespace threadmill::service
