#include "threadmill/manual_executor.h"

#include <optional>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/promise.h"

namespace threadmill::test {
namespace {

class ManualExecutorTest : public PoolFixture {
 protected:
  std::function<void()> NoteTime(const std::string& name) {
    return
        [this, name] { journal_.Add(name + std::to_string((executor_->Now() - Deadline()) / 1s)); };
  }

  std::optional<ManualExecutor> executor_{std::in_place};
};

TEST_F(ManualExecutorTest, RunsNothingUntilItIsTold) {
  ASSERT_THAT(executor_->Execute([this] { executor_->Submit(NoteTime("c")).Detach(); }), IsOk());
  executor_->Submit(NoteTime("b")).Detach();
  EXPECT_TRUE(executor_->RunOne());
  EXPECT_THAT(journal_.events(), IsEmpty());
  EXPECT_EQ(executor_->RunUntilIdle(), 2);
  EXPECT_FALSE(executor_->RunOne());
  EXPECT_THAT(journal_.events(), ElementsAre("b0", "c0"));
}

TEST_F(ManualExecutorTest, EachTaskSeesTheTimeWhenItFellDue) {
  const Future<void> late = executor_->Schedule(NoteTime("late"), 9s);
  executor_->Schedule([this] { executor_->Schedule(NoteTime("nested"), 2s).Detach(); }, 1s)
      .Detach();
  executor_->Schedule(NoteTime("early"), 3s).Detach();
  EXPECT_EQ(executor_->Advance(5s), 3);
  EXPECT_THAT(journal_.events(), ElementsAre("early3", "nested3"));
  EXPECT_EQ(executor_->Now(), Deadline(5s));
  EXPECT_EQ(late.GetDelay(), 4s);
}

TEST_F(ManualExecutorTest, PeriodicTasksKeepTheirRulesUntilCancelled) {
  const auto slow = [this](const std::string& name) {
    return [this, note = NoteTime(name)] { note(), executor_->Advance(1s); };
  };
  const Future<void> rate = executor_->ScheduleAtFixedRate(slow("rate"), 0s, 3s);
  executor_->Advance(8s);
  rate.Cancel();

  const Future<void> delay = executor_->ScheduleWithFixedDelay(slow("delay"), 0s, 3s);
  executor_->Advance(6s);
  delay.Cancel();
  EXPECT_THAT(journal_.events(), ElementsAre("rate0", "rate3", "rate6", "delay8", "delay12"));
  EXPECT_EQ(executor_->size(), 0);
}

TEST_F(ManualExecutorTest, APeriodicTaskStopsWhenItCancelsItselfOrThrows) {
  Future<void> once;
  once = executor_->ScheduleAtFixedRate([&] { once.Cancel(); }, 0s, 1s);
  EXPECT_EQ(executor_->Advance(5s), 1);
  const Future<void> failing = executor_->ScheduleAtFixedRate(Throw, 0s, 1s);
  EXPECT_THROW(executor_->RunOne(), std::runtime_error);
  EXPECT_THROW(failing.Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(executor_->size(), 0);
}

TEST_F(ManualExecutorTest, DestructionDropsWhatWaitsAndRefusesLateStages) {
  const Promise<void> promise;
  const Future<void> stage = promise.future().Then(*executor_, DoNothing);
  const Future<void> waiting = executor_->Schedule(DoNothing, kForever);
  EXPECT_EQ(executor_->Advance(kForever), 0);
  executor_.reset();
  promise.SetValue();
  EXPECT_THAT(waiting.Get(), IsCancelled());
  EXPECT_THAT(stage.Get(), FailsWith(Code::kUnavailable, "destroyed"));
}

}  // namespace
}  // namespace threadmill::test
