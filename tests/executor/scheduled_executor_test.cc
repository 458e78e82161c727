#include "threadmill/scheduled_executor.h"

#include <ctime>
#include <thread>

#include "tests/executor/pool_fixture.h"
#include "threadmill/invoke.h"

namespace threadmill::test {
namespace {

class ScheduledExecutorTest : public PoolFixture {
 protected:
  void TearDown() override {
    gate_.Open();
    if (scheduler_) scheduler_->ShutdownNow();
    scheduler_.reset();
  }

  void Create(const ScheduledOptions& options = {.pool = {.core_size = 1}}) {
    scheduler_ = Must(ScheduledExecutor::Create(options));
  }

  // Runs a task whose first run outlasts several periods. Returns when that run ended, and when
  // the next three began.
  std::vector<Deadline> TimesAfterALongRun(bool at_fixed_rate, Duration period) {
    Create();
    std::vector<Deadline> times;
    const std::function<void()> run = [&] {
      if (times.empty()) std::this_thread::sleep_for(5 * period);
      times.push_back(Clock::now());
      journal_.Add("ran");
    };
    const Future<void> repeating = at_fixed_rate
                                       ? scheduler_->ScheduleAtFixedRate(run, 0s, period)
                                       : scheduler_->ScheduleWithFixedDelay(run, 0s, period);
    EXPECT_TRUE(journal_.AwaitSize(4));
    scheduler_.reset();
    return times;
  }

  std::unique_ptr<ScheduledExecutor> scheduler_;
};

TEST_F(ScheduledExecutorTest, RunsATaskNoSoonerThanItsDelay) {
  Create();
  const Deadline due = After(10ms);
  EXPECT_GE(Must(scheduler_->Schedule(Clock::now, 10ms).Get()), due);
  EXPECT_THAT(scheduler_->Schedule(DoNothing, -1h).Get(), IsOk());
  EXPECT_THAT(scheduler_->Submit(DoNothing).Get(), IsOk());
  EXPECT_EQ(scheduler_->Stats().completed_task_count, 3);
}

TEST_F(ScheduledExecutorTest, AFixedRateSkipsMissedRunsRatherThanBursting) {
  const auto times = TimesAfterALongRun(/*at_fixed_rate=*/true, 5ms);
  EXPECT_GE(times.at(3) - times.at(0), 10ms);
}

TEST_F(ScheduledExecutorTest, AFixedDelayCountsFromTheEndOfEachRun) {
  const auto times = TimesAfterALongRun(/*at_fixed_rate=*/false, 5ms);
  for (const int i : {1, 2, 3}) EXPECT_GE(times.at(i) - times.at(i - 1), 5ms);
}

TEST_F(ScheduledExecutorTest, AFixedRateKeepsItsPhaseAndSaturates) {
  const auto next = [](Duration period, Duration ended) {
    const Deadline due(100s);
    return internal::NextRun({.repeat = internal::Repeat::kAtFixedRate, .period = period}, due,
                             due + ended);
  };
  EXPECT_EQ(next(10s, 3s), Deadline(110s));
  EXPECT_EQ(next(10s, 37s), Deadline(140s));
  EXPECT_EQ(next(kForever, 3s), kNever);
  EXPECT_EQ(next(kForever, -3s), kNever);
}

TEST_F(ScheduledExecutorTest, AHugePeriodOrDelayBlocksNoOtherTimer) {
  Create();
  scheduler_->Schedule(Note("never"), std::chrono::hours::max()).Detach();
  scheduler_->ScheduleAtFixedRate(Note("rate"), 0s, std::chrono::hours::max()).Detach();
  scheduler_->ScheduleWithFixedDelay(Note("delay"), 0s, std::chrono::hours::max()).Detach();
  scheduler_->Schedule(Note("soon"), 5ms).Wait();
  EXPECT_THAT(journal_.events(), ElementsAre("rate", "delay", "soon"));
  EXPECT_EQ(scheduler_->Stats().scheduled_task_count, 3);
}

TEST_F(ScheduledExecutorTest, AFailedPeriodicTaskStopsAndIsReported) {
  Create({.pool = {.hooks = {.on_uncaught_exception = [&](const std::exception_ptr& thrown) {
                     journal_.Add(What(thrown));
                   }}}});
  const Future<void> future = scheduler_->ScheduleAtFixedRate(Throw, 0s, 1ms);
  EXPECT_THROW(future.Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(scheduler_->Stats().scheduled_task_count, 0);
  EXPECT_THAT(journal_.events(), ElementsAre("boom"));
}

TEST_F(ScheduledExecutorTest, AnEmptyTaskOrAPeriodOfZeroIsInvalid) {
  Create();
  EXPECT_THAT(scheduler_->ScheduleAtFixedRate(DoNothing, 0s, 0s).Get(),
              FailsWith(Code::kInvalidArgument, "period"));
  EXPECT_THAT(scheduler_->ScheduleWithFixedDelay(std::function<void()>(), 0s, 1s).Get(),
              FailsWith(Code::kInvalidArgument, "empty"));
}

TEST_F(ScheduledExecutorTest, CancelFreesATimerAndItsCapturesAtOnce) {
  Create();
  EXPECT_TRUE(scheduler_->Schedule([captured = OnDestruction(Note("freed"))] {}, 1h).Cancel());
  EXPECT_THAT(journal_.events(), ElementsAre("freed"));
  EXPECT_EQ(scheduler_->Stats().scheduled_task_count, 0);
}

TEST_F(ScheduledExecutorTest, CancelStopsARunningPeriodicTaskWhoseCapturesHoldUpNoOtherTask) {
  Create({.pool = {.core_size = 2, .prestart = true}});
  const Future<void> future = scheduler_->ScheduleAtFixedRate(
      [this, captured = OnDestruction(Held())](const std::stop_token& stop) { gate_.Pass(stop); },
      0s, 1ms);
  ASSERT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_TRUE(future.Cancel());
  ASSERT_TRUE(gate_.AwaitArrivals(2));
  EXPECT_TRUE(scheduler_->Submit(DoNothing).WaitFor(kPatience / 2));
  EXPECT_EQ(scheduler_->Stats().scheduled_task_count, 0);
}

TEST_F(ScheduledExecutorTest, ATaskThatFallsDueInAFullPoolGetsTheNextRoomUnlessCancelled) {
  Create({.pool = {.core_size = 1, .queue_capacity = 1}});
  scheduler_->Submit(Held()).Detach();
  const Future<void> queued = scheduler_->Schedule(Note("a"), 0s);
  const Future<void> waiting = scheduler_->Schedule(Note("b"), 0s);
  const Future<void> kept = scheduler_->Schedule(Note("c"), 0s);
  ASSERT_TRUE(Eventually([&] { return scheduler_->Stats().queue_depth == 3; }));
  waiting.Cancel();
  queued.Cancel();
  ASSERT_TRUE(Eventually([&] { return scheduler_->Stats().queue_depth == 1; }));
  gate_.Open();
  EXPECT_THAT(kept.Get(), IsOk());
  EXPECT_THAT(journal_.events(), ElementsAre("c"));
}

TEST_F(ScheduledExecutorTest, ShutdownKeepsDelayedTasksAndStopsPeriodicOnes) {
  Create();
  const Future<void> distant = scheduler_->Schedule(DoNothing, 1h);
  const Future<void> near = scheduler_->Schedule(DoNothing, 10ms);
  const Future<void> periodic = scheduler_->ScheduleAtFixedRate(DoNothing, 0s, 1ms);
  scheduler_->Shutdown();
  EXPECT_THAT(scheduler_->Schedule(DoNothing, 0s).Get(), IsShutDown());
  EXPECT_THAT(periodic.Get(), IsCancelled());
  EXPECT_THAT(near.Get(), IsOk());
  EXPECT_FALSE(scheduler_->IsTerminated());
  EXPECT_TRUE(distant.Cancel());
  EXPECT_TRUE(scheduler_->AwaitTermination(kPatience));
}

TEST_F(ScheduledExecutorTest, BothShutdownRulesCanBeReversed) {
  Create({.run_delayed_after_shutdown = false, .run_periodic_after_shutdown = true});
  const Future<void> delayed = scheduler_->Schedule(DoNothing, 1h);
  const Future<void> periodic = scheduler_->ScheduleWithFixedDelay(Note("ran"), 0s, 1ms);
  scheduler_->Shutdown();
  EXPECT_THAT(delayed.Get(), IsCancelled());
  EXPECT_TRUE(journal_.AwaitSize(static_cast<int>(journal_.events().size()) + 3));
  scheduler_.reset();
  EXPECT_TRUE(periodic.IsCancelled());
}

TEST_F(ScheduledExecutorTest, ShutdownNowReturnsQueuedTasksThenScheduledOnesByTime) {
  Create();
  scheduler_->Submit(Held()).Detach();
  const Future<void> periodic = scheduler_->ScheduleAtFixedRate(Note("c"), 2h, kForever);
  scheduler_->Schedule(Note("b"), 1h).Detach();
  ASSERT_THAT(scheduler_->Execute(Note("a")), IsOk());
  std::vector<Task> unstarted = scheduler_->ShutdownNow();
  gate_.Open();
  scheduler_.reset();
  for (Task& task : unstarted) task();
  EXPECT_THAT(journal_.events(), ElementsAre("a", "b", "c"));
  EXPECT_TRUE(periodic.IsCancelled());
}

TEST_F(ScheduledExecutorTest, WithCoreSizeZeroNothingSpinsWhileItWaits) {
  Create({.pool = {.core_size = 0}});
  ASSERT_THAT(scheduler_->Schedule(DoNothing, 1ms).Get(), IsOk());
  const Future<void> distant = scheduler_->Schedule(DoNothing, 1h);
  // A thread that spins leaves no such window without a good share of CPU time.
  EXPECT_TRUE(Eventually([&] {
    const std::clock_t before = std::clock();
    distant.WaitFor(50ms);
    return std::clock() - before < CLOCKS_PER_SEC / 1000;
  }));
}

TEST_F(ScheduledExecutorTest, ItsOwnTaskMayDestroyItAndDelayedTasksStillRun) {
  Create();
  const Future<void> later = scheduler_->Schedule(Note("later"), 10ms);
  const Future<void> destroyer = scheduler_->Schedule(
      [&] {
        gate_.Pass();
        scheduler_.reset();
      },
      0s);
  gate_.Open();
  EXPECT_THAT(destroyer.Get(), IsOk());
  EXPECT_THAT(later.Get(), IsOk());
}

TEST_F(ScheduledExecutorTest, CancellingTheTaskThatOwnsItDestroysIt) {
  Create({.pool = {.hooks = {.on_terminated = Note("terminated")}}});
  ScheduledExecutor& scheduler = *scheduler_;
  EXPECT_TRUE(scheduler.ScheduleAtFixedRate([owner = std::move(scheduler_)] {}, 1h, 1h).Cancel());
  EXPECT_THAT(journal_.events(), ElementsAre("terminated"));
}

TEST_F(ScheduledExecutorTest, ItMayBeDestroyedOnItsTimerThread) {
  // With no thread to be had, the timer thread drops the task, and with it the executor.
  Create({.pool = {.thread_factory = [&](const std::string&, const std::function<void()>&) {
            gate_.Pass();
            return absl::InternalError("out of threads");
          }}});
  ScheduledExecutor& scheduler = *scheduler_;
  const Future<void> distant = scheduler.Schedule(DoNothing, 1h);
  const Future<void> owning = scheduler.Schedule([owner = std::move(scheduler_)] {}, 0s);
  gate_.Open();
  EXPECT_TRUE(owning.WaitFor(kPatience));
  EXPECT_TRUE(distant.Cancel());
}

TEST_F(ScheduledExecutorTest, APeriodicTaskFirstRunsNoSoonerThanItsInitialDelay) {
  Create();
  const Deadline due = After(10ms);
  const auto run = [this, due] { journal_.Add(Clock::now() < due ? "early" : "due"); };
  scheduler_->ScheduleAtFixedRate(run, 10ms, 1h).Detach();
  scheduler_->ScheduleWithFixedDelay(run, 10ms, 1h).Detach();
  ASSERT_TRUE(journal_.AwaitSize(2));
  EXPECT_THAT(journal_.events(), ElementsAre("due", "due"));
}

TEST_F(ScheduledExecutorTest, PrestartFillsTheCoreAndNoMore) {
  Create({.pool = {.core_size = 3, .max_size = 9}});
  EXPECT_EQ(scheduler_->Stats().pool_size, 0);
  EXPECT_TRUE(Must(scheduler_->PrestartCoreThread()));
  EXPECT_EQ(Must(scheduler_->PrestartAllCoreThreads()), 2);
  EXPECT_FALSE(Must(scheduler_->PrestartCoreThread()));
  ASSERT_THAT(scheduler_->Reconfigure({.core_size = 4}), IsOk());
  EXPECT_EQ(Must(scheduler_->PrestartAllCoreThreads()), 1);
  EXPECT_EQ(scheduler_->Stats().pool_size, 4);
}

TEST_F(ScheduledExecutorTest, PrestartSaysWhyTheFactoryFailed) {
  Create({.pool = {.thread_factory = Rationed(thread_allowance_)}});
  const auto has_no_thread = FailsWith(Code::kResourceExhausted, "out of threads");
  EXPECT_THAT(scheduler_->PrestartCoreThread(), has_no_thread);
  EXPECT_THAT(scheduler_->PrestartAllCoreThreads(), has_no_thread);
}

TEST_F(ScheduledExecutorTest, ItsCountersTellRunningQueuedAndScheduledTasksApart) {
  Create({.pool = {.core_size = 2}});
  for (int i = 0; i < 3; ++i) scheduler_->Submit(Held()).Detach();
  const Future<void> distant = scheduler_->Schedule(DoNothing, 1h);
  const PoolStats busy = scheduler_->Stats();
  EXPECT_EQ(busy.active_count, 2);
  EXPECT_EQ(busy.queue_depth, 1);
  EXPECT_EQ(busy.task_count, 3);
  EXPECT_EQ(busy.scheduled_task_count, 1);
  EXPECT_EQ(busy.completed_task_count, 0);
  distant.Cancel();
  gate_.Open();
  scheduler_->Shutdown();
  ASSERT_TRUE(scheduler_->AwaitTermination(kPatience));
  EXPECT_EQ(scheduler_->Stats().completed_task_count, 3);
  EXPECT_EQ(scheduler_->Stats().largest_pool_size, 2);
}

TEST_F(ScheduledExecutorTest, EveryKindOfTaskIsRefusedFromShutdownOn) {
  Create();
  const auto expect_refusals = [&] {
    EXPECT_TRUE(scheduler_->IsShutdown());
    EXPECT_THAT(scheduler_->Execute(DoNothing), IsShutDown());
    EXPECT_THAT(scheduler_->Submit(DoNothing).Get(), IsShutDown());
    EXPECT_THAT(scheduler_->Schedule(DoNothing, 0s).Get(), IsShutDown());
    EXPECT_THAT(scheduler_->ScheduleAtFixedRate(DoNothing, 0s, 1h).Get(), IsShutDown());
    EXPECT_THAT(scheduler_->ScheduleWithFixedDelay(DoNothing, 0s, 1h).Get(), IsShutDown());
  };
  scheduler_->Submit(Held()).Detach();
  EXPECT_FALSE(scheduler_->IsShutdown());
  scheduler_->Shutdown();
  expect_refusals();
  scheduler_->ShutdownNow();
  expect_refusals();
  gate_.Open();
  ASSERT_TRUE(scheduler_->AwaitTermination(kPatience));
  expect_refusals();
}

TEST_F(ScheduledExecutorTest, ShutdownLetsAPeriodicRunFinishButCancelsOneThatIsQueued) {
  Create({.pool = {.core_size = 1}, .run_delayed_after_shutdown = false});
  const Future<void> running = scheduler_->ScheduleAtFixedRate(
      [&](const std::stop_token& stop) { journal_.Add(gate_.Pass(stop) ? "finished" : "stopped"); },
      0s, 1ms);
  const Future<void> queued = scheduler_->ScheduleAtFixedRate(Note("queued"), 0s, 1ms);
  scheduler_->Schedule(Note("already due"), 0s).Detach();
  ASSERT_TRUE(Eventually([&] { return scheduler_->Stats().queue_depth == 2; }));
  scheduler_->Shutdown();
  EXPECT_TRUE(queued.IsCancelled());
  EXPECT_FALSE(running.IsDone());
  gate_.Open();
  ASSERT_TRUE(scheduler_->AwaitTermination(kPatience));
  EXPECT_THAT(running.Get(), IsCancelled());
  EXPECT_THAT(journal_.events(), ElementsAre("finished", "already due"));
}

TEST_F(ScheduledExecutorTest, APeriodicTaskKeptAfterShutdownHoldsBackTerminationUntilItEnds) {
  Create({.pool = {.hooks = {.on_uncaught_exception = [](const std::exception_ptr&) {}}},
          .run_periodic_after_shutdown = true});
  const Future<void> cancelled = scheduler_->ScheduleAtFixedRate(DoNothing, 1h, 1h);
  const Future<void> failing = scheduler_->ScheduleWithFixedDelay(
      [this, runs = 0]() mutable {
        gate_.Pass();
        if (++runs == 3) Throw();
      },
      0s, 1ms);
  scheduler_->Shutdown();
  gate_.Open();
  EXPECT_THROW(failing.Get().IgnoreError(), std::runtime_error);
  EXPECT_FALSE(scheduler_->IsTerminated());
  EXPECT_TRUE(cancelled.Cancel());
  EXPECT_TRUE(scheduler_->AwaitTermination(kPatience));
}

TEST_F(ScheduledExecutorTest, ShutdownNowStopsRunningTasksOfEveryKind) {
  Create({.pool = {.core_size = 3}});
  const auto until_stopped = [&](const std::stop_token& stop) {
    gate_.Pass(stop);
    if (stop.stop_requested()) journal_.Add("stopped");
  };
  scheduler_->Submit(until_stopped).Detach();
  scheduler_->Schedule(until_stopped, 0s).Detach();
  const Future<void> periodic = scheduler_->ScheduleAtFixedRate(until_stopped, 0s, 1h);
  ASSERT_TRUE(gate_.AwaitArrivals(3));
  scheduler_->ShutdownNow();
  ASSERT_TRUE(scheduler_->AwaitTermination(kPatience));
  EXPECT_THAT(journal_.events(), ElementsAre("stopped", "stopped", "stopped"));
  EXPECT_THAT(periodic.Get(), IsCancelled());
}

TEST_F(ScheduledExecutorTest, ShutdownNowDoesNotReturnAPeriodicTaskThatItStopped) {
  // The hook keeps `ShutdownNow` from returning until the stopped run is over.
  Future<void> periodic;
  const auto await_end_of_run = [&] {
    EXPECT_TRUE(Eventually([&] { return periodic.IsDone() || periodic.GetDelay() > 0s; }));
  };
  Create({.pool = {.hooks = {.on_shutdown = await_end_of_run}}});
  periodic = scheduler_->ScheduleWithFixedDelay(
      [&](const std::stop_token& stop) { gate_.Pass(stop); }, 0s, 1h);
  EXPECT_TRUE(gate_.AwaitArrivals(1));
  EXPECT_EQ(scheduler_->ShutdownNow().size(), 0);
  EXPECT_THAT(periodic.Get(), IsCancelled());
}

TEST_F(ScheduledExecutorTest, ItRunsBatches) {
  Create();
  const auto fail = []() -> int { Throw(); };
  const auto futures = InvokeAll<int>(*scheduler_, {fail, [] { return 2; }});
  EXPECT_THROW(futures.at(0).Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(Must(futures.at(1).Get()), 2);
  EXPECT_EQ(Must(InvokeAny<int>(*scheduler_, {fail, [] { return 3; }})), 3);
}

}  // namespace
}  // namespace threadmill::test
