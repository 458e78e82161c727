#include <array>
#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "tests/executor/dice.h"
#include "tests/executor/pool_fixture.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill::test {
namespace {

// What became of one task. Plain integers, so that a second ending is also a data race.
struct Fate {
  int runs = 0;
  int dones = 0;  // Or -1, if the task has no `OnDone`.
  int drops = 0;
  bool refused = false;
};

// Without `OnDone`, a task goes through the queue's lane.
struct Fated {
  void operator()() const {
    ++fate->runs;
    if (dice->OneIn(8)) std::this_thread::yield();
    dice->SometimesThrow();
  }
  void OnDropped(const absl::Status&) const { ++fate->drops; }

  Fate* fate;
  Dice* dice;
};

struct FatedWithOnDone : Fated {
  void OnDone() const { ++fate->dones; }
};

class StressTest : public testing::TestWithParam<int> {
 protected:
  static constexpr int kSubmitters = 3;
  static constexpr int kTasksEach = 300;

  PoolUpdate RandomUpdate() {
    const int core_size = dice_.Below(3);
    return {.core_size = core_size,
            .max_size = std::max(core_size + dice_.Below(3), 1),
            .keep_alive = 1ns + 50000ns * dice_.Below(3),
            .allow_core_timeout = dice_.OneIn(2),
            .queue_capacity = std::array<std::int64_t, 4>{0, 1, 16, kUnbounded}[dice_.Below(4)],
            .growth = static_cast<Growth>(dice_.Below(2)),
            .rejection = static_cast<RejectionPolicy>(dice_.Below(5))};
  }

  // Every hook and the factory fail now and then.
  PoolOptions UnreliableOptions() {
    return {
        .queue_order = dice_.OneIn(2) ? QueueOrder::kFifo : static_cast<QueueOrder>(dice_.Below(3)),
        .thread_factory = [this](std::string name,
                                 std::function<void()> body) -> absl::StatusOr<Thread> {
          dice_.SometimesThrow();
          if (dice_.OneIn(5)) return absl::InternalError("out of threads");
          return Thread::Start(std::move(name), std::move(body));
        },
        .hooks = {
            .before_task =
                [this](Task&) {
                  ++begun_;
                  dice_.SometimesThrow();
                },
            .after_task = [this](Task&, const std::exception_ptr&) { dice_.SometimesThrow(); },
            .on_thread_start =
                [this] {
                  ++live_threads_;
                  dice_.SometimesThrow();
                },
            .on_thread_exit =
                [this] {
                  --live_threads_;
                  dice_.SometimesThrow();
                },
            .on_terminated = [this] { ++terminations_; },
            .on_uncaught_exception = [](const std::exception_ptr&) {}}};
  }

  void SubmitSomehow(ThreadPoolExecutor& pool, Fate& fate) {
    const Fated body = {&fate, &dice_};
    const TaskOptions options = {.priority = dice_.Below(3)};
    Task task = dice_.OneIn(3) ? Task(FatedWithOnDone{body}) : Task(body);
    if (!task.has_on_done()) fate.dones = -1;
    switch (dice_.Below(6)) {
      case 0:
        pool.Remove(pool.Offer(task, options).ticket);
        break;
      case 1:
        if (const auto reservation = pool.Reserve(); reservation.ok()) {
          pool.ExecuteWhenRoom(std::move(task), {.reservation = &*reservation});
        }
        break;
      case 2:
        pool.Remove(pool.ExecuteWhenRoom(std::move(task), options));
        break;
      default:
        try {
          fate.refused = !pool.Execute(std::move(task), options).ok();
        } catch (const std::runtime_error&) {
          EXPECT_EQ(fate.runs, 1);  // The caller ran it.
        }
    }
  }

  // Calls `submit(index)` from several threads, and meanwhile retunes and then stops `pool`.
  template <typename Pool, typename Submit>
  void Race(Pool& pool, Submit submit) {
    std::atomic<int> next = 0;
    const int stop_at = dice_.Below(kSubmitters * kTasksEach);
    std::vector<std::jthread> submitters(kSubmitters);
    for (std::jthread& submitter : submitters) {
      submitter = std::jthread([&] {
        for (int i = 0; i < kTasksEach; ++i) {
          const int index = next.fetch_add(1, std::memory_order_relaxed);
          if (index == stop_at) Stop(pool);
          if (dice_.OneIn(50)) Retune(pool);
          if (dice_.OneIn(4)) std::this_thread::yield();
          submit(index);
        }
      });
    }
    submitters.clear();
    ASSERT_TRUE(pool.AwaitTermination(kPatience));
    const PoolStats stats = pool.Stats();
    EXPECT_EQ(stats.completed_task_count, begun_);
    EXPECT_EQ(stats.task_count, begun_);
    EXPECT_EQ(stats.pool_size + stats.blocked_task_count + stats.scheduled_task_count, 0);
    EXPECT_EQ(live_threads_, 0);
    EXPECT_EQ(terminations_, 1);
  }

  template <typename Pool>
  void Retune(Pool& pool) {
    EXPECT_THAT(pool.Reconfigure({.paused = dice_.OneIn(2)}), IsOk());
    EXPECT_THAT(pool.Reconfigure(RandomUpdate()), IsOk());
    std::this_thread::yield();
    EXPECT_THAT(pool.Reconfigure({.paused = false}), IsOk());
  }

  template <typename Pool>
  void Stop(Pool& pool) {
    const int mode = GetParam() % 3;
    if (mode != 0) pool.Shutdown();
    if (mode != 1) pool.ShutdownNow();
  }

  Dice dice_{static_cast<std::uint64_t>(GetParam())};
  std::atomic<int> begun_ = 0;
  std::atomic<int> live_threads_ = 0;
  std::atomic<int> terminations_ = 0;
};

TEST_P(StressTest, TasksRacingWithShutdownAreEachRunReturnedOrRefusedOnce) {
  std::vector<Fate> fates(std::size_t{kSubmitters} * kTasksEach);
  auto pool = Must(ThreadPoolExecutor::Create(UnreliableOptions()));
  Retune(*pool);
  Race(*pool, [&](int index) { SubmitSomehow(*pool, fates[index]); });
  pool.reset();
  for (const Fate& fate : fates) {
    ASSERT_EQ(fate.runs + fate.drops, 1);
    ASSERT_TRUE(fate.dones == -1 || fate.dones == fate.runs);
    ASSERT_FALSE(fate.refused && fate.runs == 1);
  }
}

TEST_P(StressTest, EveryFutureCompletesOnceWhateverRacesWithIt) {
  std::vector<std::atomic<int>> completions(std::size_t{kSubmitters} * kTasksEach);
  auto scheduler = Must(ScheduledExecutor::Create(
      {.pool = UnreliableOptions(), .run_delayed_after_shutdown = dice_.OneIn(2)}));
  Retune(*scheduler);
  const auto work = [this](const std::stop_token&) { dice_.SometimesThrow(); };
  Race(*scheduler, [&](int index) {
    const Duration delay = 20000ns * dice_.Below(5);
    const Future<void> future = dice_.OneIn(30)  ? scheduler->ScheduleAtFixedRate(work, delay, 1ms)
                                : dice_.OneIn(2) ? scheduler->Schedule(work, delay)
                                                 : scheduler->Submit(work);
    future.OnComplete([&completions, index](const auto&) { ++completions[index]; });
    if (dice_.OneIn(3)) std::this_thread::yield();
    if (dice_.OneIn(3) && future.Cancel()) {
      EXPECT_TRUE(future.IsCancelled());
    }
  });
  scheduler.reset();
  for (const std::atomic<int>& count : completions) ASSERT_EQ(count, 1);
}

INSTANTIATE_TEST_SUITE_P(Seeds, StressTest, testing::Range(0, 18));

}  // namespace
}  // namespace threadmill::test
