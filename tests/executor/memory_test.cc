#include <array>

#include "tests/executor/memory_meter.h"
#include "tests/executor/pool_fixture.h"
#include "threadmill/executors.h"

namespace threadmill::test {
namespace {

class MemoryTest : public PoolFixture {
 protected:
  // Queues `count` tasks that capture `Bytes`, runs them, and returns the allocations made.
  template <std::size_t Bytes>
  std::int64_t AllocationsToRun(int count) {
    const std::int64_t completed = stats().completed_task_count;
    const std::int64_t before = ReadMemory().allocations;
    pool_->Pause();
    for (int i = 0; i < count; ++i) {
      pool_->Execute([captured = std::array<char, Bytes>()] { return captured[0]; }).IgnoreError();
    }
    pool_->Resume();
    EXPECT_TRUE(Reaches(&PoolStats::completed_task_count, completed + count));
    return ReadMemory().allocations - before;
  }

  // Starts a pool, and holds its thread while the queue grows to several MiB.
  void StartWithLongQueue() {
    StartBusy({.core_size = 1, .queue_capacity = kUnbounded});
    for (int i = 0; i < kLongQueue; ++i) {
      pool_->Execute([captured = std::array<char, 48>()] { return captured[0]; }).IgnoreError();
    }
    EXPECT_GT(Mapped(), 5 << 20);
  }

  std::int64_t Mapped() const { return ReadMemory().mapped_bytes - mapped_at_start_; }

  static constexpr int kLongQueue = 100000;

 private:
  const std::int64_t mapped_at_start_ = ReadMemory().mapped_bytes;
};

TEST_F(MemoryTest, ExecuteAllocatesNothingForUpTo48BytesOfCaptures) {
  Start({.core_size = 1, .queue_capacity = kUnbounded});
  AllocationsToRun<48>(3000);  // Starts the thread, and leaves spares that an idle queue keeps.
  const std::int64_t mapped = ReadMemory().mapped_bytes;
  EXPECT_EQ(AllocationsToRun<48>(1000), 0);
  EXPECT_EQ(AllocationsToRun<49>(1000), 1000);
  EXPECT_EQ(ReadMemory().mapped_bytes, mapped);
}

TEST_F(MemoryTest, AnIdlePoolGivesALongQueuesMemoryBackAndWorksOn) {
  StartWithLongQueue();
  Task last = DoNothing;
  const Ticket old = pool_->Offer(last).ticket;
  gate_.Open();
  ASSERT_TRUE(Eventually([&] { return Mapped() == 0; }));
  EXPECT_EQ(stats().completed_task_count, kLongQueue + 2);
  pool_->Pause();
  Accept({"a", "b"});
  EXPECT_FALSE(pool_->Remove(old));
  EXPECT_THAT(Drain(), ElementsAre("a", "b"));
}

TEST_F(MemoryTest, TheLastThreadToRetireGivesALongQueuesMemoryBack) {
  StartWithLongQueue();
  Drain();
  EXPECT_EQ(Mapped(), 0);
}

TEST_F(MemoryTest, SubmittingAndCancellingBehindAStuckHeadTakesBoundedMemory) {
  StartBusy({.core_size = 1});
  Accept({"head"});
  const MemoryReading before = ReadMemory();
  for (int i = 0; i < 20000; ++i) ASSERT_TRUE(pool_->Submit(DoNothing).Cancel());
  EXPECT_LE(ReadMemory().mapped_bytes - before.mapped_bytes, 128 << 10);
  EXPECT_LT(ReadMemory().live_blocks - before.live_blocks, 100);
  Accept({"tail"});
  EXPECT_THAT(Drain(), ElementsAre("head", "tail"));
}

TEST_F(MemoryTest, CancelledTimersHoldNoMemory) {
  const auto scheduler = Must(NewScheduledThreadPool(1));
  const std::int64_t before = ReadMemory().live_blocks;
  for (int i = 0; i < 2000; ++i) ASSERT_TRUE(scheduler->Schedule(DoNothing, 1h).Cancel());
  EXPECT_LT(ReadMemory().live_blocks - before, 100);
}

}  // namespace
}  // namespace threadmill::test
