#include "threadmill/semaphore.h"

#include <optional>
#include <vector>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"

namespace threadmill::test {
namespace {

using Permit = Semaphore::Permit;

TEST(SemaphoreTest, HandsOutItsPermitsAndThenServesWaitersInOrder) {
  Semaphore semaphore(2);
  Permit one = Must(semaphore.Acquire().Get());
  Permit two = Must(semaphore.Acquire().Get());
  const Future<Permit> first = semaphore.Acquire();
  const Future<Permit> second = semaphore.Acquire();
  EXPECT_FALSE(first.IsDone());
  one.Release();
  one.Release();
  const Future<Permit> newcomer = semaphore.Acquire();
  EXPECT_TRUE(first.IsDone());
  EXPECT_FALSE(second.IsDone());
  two = Permit();
  EXPECT_TRUE(second.IsDone());
  EXPECT_FALSE(newcomer.IsDone());
}

TEST(SemaphoreTest, ACancelledWaitTakesNoPermit) {
  Semaphore semaphore(1);
  Permit held = Must(semaphore.Acquire().Get());
  const Future<Permit> cancelled = semaphore.Acquire();
  const Future<Permit> next = semaphore.Acquire();
  EXPECT_TRUE(cancelled.Cancel());
  held.Release();
  ASSERT_TRUE(next.IsDone());
  EXPECT_THAT(next.Get(), IsOk());
  EXPECT_EQ(semaphore.available(), 1);
}

TEST(SemaphoreTest, APermitPassesThroughAnyNumberOfDroppedFuturesOnASmallStack) {
  Semaphore semaphore(1);
  Permit held = Must(semaphore.Acquire().Get());
  for (int i = 0; i < 50'000; ++i) semaphore.Acquire().Detach();
  Must(Thread::Start("small", [&] { held.Release(); }, /*stack_size=*/1 << 20));
  EXPECT_EQ(semaphore.available(), 1);
}

TEST(SemaphoreTest, ACoroutineThatIsCancelledBeforeItGoesOnGivesItsPermitBack) {
  Semaphore semaphore(1);
  ManualExecutor executor;
  Permit held = Must(semaphore.Acquire().Get());
  const Future<void> user = executor.Submit([&]() -> Future<void> {
    const absl::StatusOr<Permit> permit = co_await semaphore.Acquire();
    ADD_FAILURE() << "it went on";
  });
  executor.RunUntilIdle();
  held.Release();
  EXPECT_EQ(semaphore.available(), 0);
  user.Cancel();
  EXPECT_EQ(semaphore.available(), 1);
}

TEST(SemaphoreTest, ItsDestructionCancelsTheWaitersAndPermitsMayOutliveIt) {
  std::optional<Semaphore> semaphore(std::in_place, 1);
  const Permit held = Must(semaphore->Acquire().Get());
  const Future<Permit> waiting = semaphore->Acquire();
  semaphore.reset();
  EXPECT_THAT(waiting.Get(), FailsWith(Code::kCancelled, "semaphore was destroyed"));
}

}  // namespace
}  // namespace threadmill::test
