// Slots that belong to no thread.
#include "service/execution/dispatcher.h"

#include <deque>

#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class ThreadlessSlotsTest : public testing::Test {
 protected:
  struct Pending final : PendingAttempt {
    Started StartAttempt(const std::stop_token& /*shutdown*/) override { return {*runner, {}}; }
    void OnDone() override { outcome = runner->Conclude(); }
    void OnDropped(const absl::Status& /*reason*/) override {}

    Request request;
    TaskOutput output;
    std::shared_ptr<AttemptRunner> runner;
    std::optional<AttemptOutcome> outcome;
  };

  // Its attempts never come to a thread.
  struct Elsewhere final : Handler {
    AttemptResult Run(const Attempt& /*attempt*/) override { std::abort(); }
  };

  ThreadlessSlotsTest() { dispatcher.SetExecutor(*executor); }

  absl::Status Submit(const std::string& payload) {
    Pending& task = *tasks.emplace_back(std::make_shared<Pending>());
    task.request.payload = payload;
    task.runner = std::make_shared<AttemptRunner>(
        payload, AttemptRunner::Subject{route, task.request, task.output, clock, instance});
    return executor->Execute(AttemptEntry{tasks.back(), &route, &task.request.key, &dispatcher});
  }

  const std::string instance = "here";
  test::ManualClock clock;
  const Route route = {
      {}, {}, Params({}), std::make_shared<Elsewhere>(), std::make_shared<HandlerCounters>()};
  std::deque<std::shared_ptr<Pending>> tasks;
  Dispatcher dispatcher{[](const Route&, AttemptSignal) {}, [](bool) { return true; }};
  const std::unique_ptr<ThreadPoolExecutor> executor = Must(ThreadPoolExecutor::Create(
      {.queue_capacity = 1, .slots = dispatcher.slots(), .slots_only = true}));
};

TEST_F(ThreadlessSlotsTest, AnAttemptTakesASlotAndReportsItsEndLater) {
  const std::unique_ptr<SlotGroup> slots = dispatcher.OpenSlots(*route.handler);
  int wakes = 0;
  slots->Offer(2, [&wakes] { ++wakes; });
  for (const char* payload : {"a", "b", "c"}) ASSERT_THAT(Submit(payload), test::IsOk());
  EXPECT_THAT(Submit("d"), test::FailsWith(absl::StatusCode::kResourceExhausted, "is full"));
  EXPECT_EQ(wakes, 1);
  const Attempt& first = *slots->Take();
  const Attempt& second = *slots->Take();
  EXPECT_EQ(slots->Take(), nullptr);

  slots->Finish(second, {.output = "two"});
  EXPECT_EQ(tasks[1]->output.Take(), "two");
  EXPECT_FALSE(tasks[0]->outcome);
  slots->Offer(1, [] {});
  const Attempt& third = *slots->Take();
  EXPECT_EQ(third.payload, "c");
  executor->Shutdown();
  slots->Finish(first, {});
  EXPECT_FALSE(executor->IsTerminated());
  slots->Finish(third, Failed({FailureReason::kWorkerDied}));

  EXPECT_EQ(tasks[2]->outcome->state, TaskState::kFailed);
  const PoolStats stats = executor->Stats();
  EXPECT_EQ(stats.run_state, RunState::kTerminated);
  EXPECT_EQ(stats.completed_task_count, 3);
  EXPECT_EQ(stats.largest_pool_size, 0);
}

}  // namespace
}  // namespace threadmill::service
