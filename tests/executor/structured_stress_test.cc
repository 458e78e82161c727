// Task groups, semaphores, channels and nested waits on small pools, raced with cancels and
// failures. With an even seed nothing goes wrong, so everything must also succeed.
#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "tests/executor/dice.h"
#include "tests/executor/pool_fixture.h"
#include "threadmill/channel.h"
#include "threadmill/coroutine.h"
#include "threadmill/semaphore.h"
#include "threadmill/serial_executor.h"
#include "threadmill/task_group.h"

namespace threadmill::test {
namespace {

class StructuredStressTest : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    pool_ = Must(ThreadPoolExecutor::Create(
        {.core_size = 1 + dice_.Below(3),
         .queue_capacity = dice_.Below(4),
         .rejection = RejectionPolicy::kBlock,
         .hooks = {.on_uncaught_exception = [this](const std::exception_ptr&) { ++reported_; }}}));
  }

  void Dawdle() {
    if (dice_.OneIn(4)) std::this_thread::yield();
  }

  // Cancels `future` at some point, unless the seed is calm.
  template <typename T>
  void Disturb(const Future<T>& future) {
    if (calm_ || !dice_.OneIn(3)) return;
    future.WaitFor(dice_.Below(100'000) * 1ns);
    future.Cancel();
  }

  // The trees below have three children a node, and each child writes to a variable of its parent.
  // The variable is on the heap, so that AddressSanitizer sees a write that comes too late.
  absl::Status Leaf(int& leaves) {
    ++running_leaves_;
    Dawdle();
    leaves = 1;
    --running_leaves_;
    return !calm_ && dice_.OneIn(60) ? absl::DataLossError("leaf") : absl::OkStatus();
  }

  absl::Status BlockingTree(int depth, int& leaves) {
    if (depth == 0) return Leaf(leaves);
    std::vector<int> parts(3);
    TaskGroup group(*pool_, 1 + dice_.Below(3));
    for (int& part : parts) group.Spawn([&, depth] { return BlockingTree(depth - 1, part); });
    if (!calm_ && dice_.OneIn(30)) Throw();
    absl::Status status = group.Wait();
    leaves = parts[0] + parts[1] + parts[2];
    return status;
  }

  Future<void> AwaitingTree(int depth, int& leaves) {
    if (depth == 0) {
      co_await FailIfError(Leaf(leaves));
      co_return;
    }
    TaskGroup group(*pool_, 1 + dice_.Below(3));
    std::vector<int> parts(3);
    for (int& part : parts) {
      group.Spawn([&, depth]() -> Future<void> {
        if (dice_.OneIn(2)) co_await ResumeOn(*pool_);
        co_await FailIfError(co_await AwaitingTree(depth - 1, part));
      });
    }
    co_await FailIfError(co_await group.Join());
    leaves = parts[0] + parts[1] + parts[2];
  }

  const bool calm_ = GetParam() % 2 == 0;
  Dice dice_{static_cast<std::uint64_t>(GetParam())};
  std::atomic<int> running_leaves_ = 0;
  std::atomic<int> reported_ = 0;
  std::unique_ptr<ThreadPoolExecutor> pool_;
};

TEST_P(StructuredStressTest, NoTaskOfNestedGroupsOutlivesTheOutermost) {
  for (int round = 0; round < 16; ++round) {
    int leaves = 0;
    TaskGroup root(*pool_);
    if (round % 2 == 0) {
      root.Spawn([&] { return BlockingTree(3, leaves); });
    } else {
      root.Spawn([&] { return AwaitingTree(3, leaves); });
    }
    Disturb(root.Join());
    const Future<void> joined =
        root.Join().Catch([](const std::exception&) { return absl::UnknownError(""); });
    ASSERT_TRUE(joined.WaitFor(kPatience));
    EXPECT_EQ(running_leaves_, 0);
    EXPECT_TRUE(joined.Get().ok() ? leaves == 27 : !calm_);
  }
}

TEST_P(StructuredStressTest, ASemaphoreKeepsItsLimitAndLosesNoPermit) {
  constexpr int kPermits = 2;
  Semaphore semaphore(kPermits);
  std::atomic<int> inside = 0;
  std::atomic<int> passed = 0;
  const auto user = [&]() -> Future<void> {
    const absl::StatusOr<Semaphore::Permit> permit = co_await semaphore.Acquire();
    const auto leave = OnDestruction([&inside] { --inside; });
    EXPECT_LE(++inside, kPermits);
    co_await ResumeOn(*pool_);
    Dawdle();
    ++passed;
  };
  std::vector<Future<void>> users(200);
  for (Future<void>& future : users) Disturb(future = pool_->Submit(user));
  for (const Future<void>& future : users) ASSERT_TRUE(future.WaitFor(kPatience));
  pool_->Shutdown();  // A cancelled user may still be running.
  ASSERT_TRUE(pool_->AwaitTermination(kPatience));
  EXPECT_TRUE(Eventually([&] { return semaphore.available() == kPermits; }));
  EXPECT_TRUE(!calm_ || passed == 200);
}

TEST_P(StructuredStressTest, AChannelDeliversEachSentItemOnceAndInOrder) {
  constexpr int kItems = 150;  // From each of two senders: the even numbers, and the odd.
  Channel<int> channel(dice_.Below(3));
  std::array<std::vector<int>, 2> sent;
  std::array<std::vector<int>, 2> received;
  const auto send = [&](int side) {
    for (int item = side; item < 2 * kItems; item += 2) {
      const Future<void> sending = channel.Send(item);
      Disturb(sending);
      if (sending.Get().ok()) sent[side].push_back(item);
    }
  };
  const auto receive = [&](int side) -> Future<void> {
    while (true) {
      const Future<int> receiving = channel.Receive();
      Disturb(receiving);
      const absl::StatusOr<int> item = co_await receiving;
      if (absl::IsOutOfRange(item.status())) co_return;
      if (item.ok()) received[side].push_back(*item);
    }
  };
  TaskGroup receivers(*pool_);
  for (const int side : {0, 1}) receivers.Spawn([&, side] { return receive(side); });
  {
    const std::jthread other(send, 0);
    send(1);
  }
  channel.Close();
  ASSERT_THAT(receivers.Wait(), IsOk());

  for (const int sender : {0, 1}) {
    std::vector<int> all;
    for (const std::vector<int>& items : received) {
      const auto first = std::ssize(all);
      std::ranges::copy_if(items, std::back_inserter(all),
                           [&](int item) { return item % 2 == sender; });
      EXPECT_TRUE(std::is_sorted(all.begin() + first, all.end()));
    }
    std::ranges::sort(all);
    EXPECT_EQ(all, sent[sender]);
    EXPECT_TRUE(!calm_ || all.size() == kItems);
  }
}

TEST_P(StructuredStressTest, CoroutinesOnASerialExecutorNeverOverlap) {
  const auto other = Must(ThreadPoolExecutor::Create({.core_size = 2}));
  SerialExecutor serial(*pool_);
  int unguarded = 0;
  std::atomic<int> steps = 0;
  TaskGroup group(serial);
  for (int i = 0; i < 20; ++i) {
    group.Spawn([&]() -> Future<void> {
      for (int step = 0; step < 10; ++step) {
        (co_await other->Submit(DoNothing)).IgnoreError();
        const int before = unguarded;
        Dawdle();
        unguarded = before + 1;
        ++steps;
      }
    });
  }
  Disturb(group.Join());
  EXPECT_TRUE(group.Wait().ok() ? steps == 200 : !calm_);
  EXPECT_EQ(unguarded, steps);
}

TEST_P(StructuredStressTest, UnderBlockNoStageIsLostAndEachUnreadExceptionIsReportedOnce) {
  std::atomic<int> ran = 0;
  std::atomic<int> thrown = 0;
  const auto last = [&] {
    ++ran;
    if (calm_ || !dice_.OneIn(5)) return;
    ++thrown;
    Throw();
  };
  // On one of the pool's threads, which waits for a stage of its own.
  const auto nested = [&] { return MakeReadyFuture().Then(*pool_, DoNothing).Get(); };
  for (int i = 0; i < 200; ++i) {
    pool_->Submit([this] { Dawdle(); }).Then(*pool_, nested).Then(*pool_, last).Detach();
  }
  ASSERT_TRUE(Eventually([&] { return ran == 200; }));
  pool_.reset();
  EXPECT_EQ(reported_, thrown);
}

INSTANTIATE_TEST_SUITE_P(Seeds, StructuredStressTest, testing::Range(0, 12));

}  // namespace
}  // namespace threadmill::test
