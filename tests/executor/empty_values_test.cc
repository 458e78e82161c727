// Empty tasks, futures and threads, and a `Task` given where any callable may be.
#include <atomic>
#include <chrono>
#include <utility>

#include <gtest/gtest.h>

#include "tests/support/status.h"
#include "tests/support/waiting.h"
#include "threadmill/scheduled_executor.h"

namespace threadmill {
namespace {

constexpr std::chrono::milliseconds kSoon(1);

TEST(WrappedTaskTest, APeriodicOneRepeatsAndLearnsWhyItStopped) {
  struct Beat {
    void operator()() const { ++*runs; }
    void OnDropped(const absl::Status& why) const { *reason = why; }
    std::atomic<int>* runs;
    absl::Status* reason;
  };
  std::atomic<int> runs = 0;
  absl::Status reason;
  auto scheduler = test::Must(ScheduledExecutor::Create());
  const Future<void> beat = scheduler->ScheduleAtFixedRate(Task(Beat{&runs, &reason}), {}, kSoon);
  EXPECT_TRUE(test::Eventually([&] { return runs >= 3; }));
  scheduler.reset();
  EXPECT_TRUE(absl::IsCancelled(reason));
  EXPECT_EQ(reason, beat.Get());
}

TEST(WrappedTaskTest, AnEmptyOneIsInvalidEverywhere) {
  const auto scheduler = test::Must(ScheduledExecutor::Create());
  EXPECT_TRUE(absl::IsInvalidArgument(scheduler->Submit(Task()).Get()));
  EXPECT_TRUE(absl::IsInvalidArgument(scheduler->Schedule(Task(), kSoon).Get()));
  EXPECT_TRUE(absl::IsInvalidArgument(scheduler->ScheduleWithFixedDelay(Task(), {}, kSoon).Get()));
}

TEST(EmptyValueTest, AMovedFromFutureHasNoTask) {
  const auto pool = test::Must(ThreadPoolExecutor::Create({}));
  Future<int> first = pool->Submit([] { return 1; });
  EXPECT_EQ(test::Must(Future<int>(std::move(first)).Get()), 1);
  // NOLINTBEGIN(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
  EXPECT_TRUE(first.IsDone());
  EXPECT_FALSE(first.Cancel());
  EXPECT_TRUE(absl::IsFailedPrecondition(first.Take().status()));
  // NOLINTEND(bugprone-use-after-move, clang-analyzer-cplusplus.Move)
}

TEST(EmptyValueTest, AFactoryThatReturnsNoThreadHasFailed) {
  const auto pool = test::Must(ThreadPoolExecutor::Create(
      {.thread_factory = [](const std::string&, const std::function<void()>&) {
        return Thread();
      }}));
  EXPECT_THAT(std::string(pool->Execute([] {}).message()),
              testing::HasSubstr("returned no thread"));
}

}  // namespace

}  // namespace threadmill
