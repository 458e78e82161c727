// What time does to a local pool's tasks, and reloads that race with them.
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using LocalBackendTest = ServiceTest;

TEST_F(LocalBackendTest, ADelayedTaskIsQueuedAtItsTimeAndExpiresCountingFromThen) {
  Start();
  Pause();
  const TaskRef task = Must(Submit({.queue_timeout = hours(2), .delay = hours(1)}));
  for (const auto& [span, before, after] :
       {std::tuple{hours(1), TaskState::kScheduled, TaskState::kQueued},
        {hours(2), TaskState::kQueued, TaskState::kExpired}}) {
    clock().Advance(span - milliseconds(1));
    EXPECT_EQ(task->state(), before);
    clock().Advance(milliseconds(1));
    EXPECT_EQ(task->state(), after);
  }
  EXPECT_EQ(*task->snapshot().end_time - task->create_time(), absl::Hours(3));
}

TEST_F(LocalBackendTest, ATaskThatTimesOutIsRetriedAfterItsBackOff) {
  Start(R"(handlers: {default: {builtin: sleep, timeout: 1m,
                                retry: {max_attempts: 2, initial_backoff: 10s}}})");
  const TaskRef task = Must(Submit({.payload = "1h"}));
  ASSERT_TRUE(clock().AwaitDeadline(seconds(60)));
  clock().Advance(seconds(60));
  ASSERT_TRUE(clock().AwaitDeadline(seconds(8), seconds(10)));
  EXPECT_EQ(task->snapshot().failure->reason, FailureReason::kTimeout);
  clock().Advance(milliseconds(7999));
  EXPECT_EQ(task->state(), TaskState::kScheduled);
  clock().Advance(milliseconds(2001));
  ASSERT_TRUE(clock().AwaitDeadline(seconds(57), seconds(60)));
  clock().Advance(seconds(60));
  EXPECT_EQ(Result(task).state, TaskState::kTimedOut);
  EXPECT_EQ(task->snapshot().attempt_count, 2);
}

TEST_F(LocalBackendTest, AResultIsGoneAtItsAgeAndLookingChangesNothing) {
  Start("retention: {age: 1h, request_id_age: 0s}");
  const TaskRef task = Must(Submit({.request_id = "r"}));
  Result(task);
  clock().Advance(hours(1) - milliseconds(1));
  EXPECT_EQ(Must(Submit({.request_id = "r"})), task);
  clock().Advance(milliseconds(1));
  EXPECT_THAT(Get(task), IsRefused(Reason::kUnknownTask));
  Backend& local = api().pools.context().local;
  EXPECT_THAT(Must(local.List({}, "")), testing::IsEmpty());
  EXPECT_EQ(local.evictions(), 0);

  Pause();
  const TaskRef next = Must(Submit({.payload = "another request", .request_id = "r"}));
  clock().Advance(seconds(1));
  EXPECT_EQ(local.evictions(), 1);
  EXPECT_EQ(Must(Submit({.payload = "another request", .request_id = "r"})), next);
}

TEST_F(LocalBackendTest, ATaskOnItsWayToAPoolThatAReloadRemovesStillRunsThere) {
  Start("{pools: {old: {}}, handlers: {default: {builtin: echo, pool: old}}}");
  const TaskRef task = Must(tasks().Submit({}));
  ASSERT_THAT(api().pools.Apply(Must(ParseConfig("{}"))), test::IsOk());
  const std::shared_ptr<Pool> old = Must(api().pools.Find("old")).front();
  EXPECT_EQ(old->Stats().run_state, RunState::kShutdown);
  EXPECT_EQ(Must(Submit({}))->pool_name(), "default");
  task->Start();
  EXPECT_EQ(Result(task).state, TaskState::kSucceeded);
  EXPECT_TRUE(Eventually([&] { return old->is_terminated(); }));
}

TEST_F(LocalBackendTest, ATaskOnItsWayIsRefusedByAShutdownNow) {
  Start();
  const TaskRef task = Must(tasks().Submit({}));
  Must(api().pools.Shutdown("", /*now=*/true));
  task->Start();
  EXPECT_THAT(task->refusal(), IsRefused(Reason::kPoolShutDown));
  EXPECT_TRUE(Eventually([&] { return AllTerminated(api().pools.All()); }));
}

}  // namespace
}  // namespace threadmill::service
