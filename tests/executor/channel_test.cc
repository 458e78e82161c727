#include "threadmill/channel.h"

#include <memory>
#include <optional>

#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"
#include "threadmill/timeout.h"

namespace threadmill::test {
namespace {

// What the channel gives without a wait, or -1.
int ReceiveNow(Channel<int>& channel) {
  const Future<int> next = channel.Receive();
  return next.Cancel() ? -1 : Must(next.Get());
}

TEST(ChannelTest, SendersWaitForRoomInOrder) {
  Channel<int> channel(1);
  EXPECT_TRUE(channel.Send(1).IsDone());
  const Future<void> second = channel.Send(2);
  const Future<void> third = channel.Send(3);
  EXPECT_FALSE(second.IsDone());
  EXPECT_EQ(ReceiveNow(channel), 1);
  EXPECT_TRUE(second.IsDone());
  EXPECT_FALSE(third.IsDone());
  EXPECT_EQ(channel.size(), 1);
  EXPECT_EQ(ReceiveNow(channel), 2);
  EXPECT_EQ(ReceiveNow(channel), 3);
}

TEST(ChannelTest, ReceiversWaitForItemsInOrder) {
  Channel<int> channel(1);
  const Future<int> first = channel.Receive();
  const Future<int> second = channel.Receive();
  for (const int item : {1, 2}) EXPECT_TRUE(channel.Send(item).IsDone());
  EXPECT_EQ(Must(first.Get()), 1);
  EXPECT_EQ(Must(second.Get()), 2);
  EXPECT_EQ(channel.size(), 0);
}

TEST(ChannelTest, WithNoCapacityASendWaitsForAReceive) {
  Channel<std::unique_ptr<int>> channel(0);
  const Future<void> sent = channel.Send(std::make_unique<int>(7));
  EXPECT_FALSE(sent.IsDone());
  EXPECT_EQ(*Must(channel.Receive().Get()), 7);
  EXPECT_THAT(sent.Get(), IsOk());
}

TEST(ChannelTest, ACancelledSendSendsNothingAndLetsItsItemGo) {
  Channel<std::shared_ptr<int>> channel(0);
  const auto item = std::make_shared<int>();
  const Future<void> sent = channel.Send(item);
  EXPECT_TRUE(sent.Cancel());
  EXPECT_EQ(item.use_count(), 1);
  EXPECT_FALSE(channel.Receive().IsDone());
}

TEST(ChannelTest, AReceiveThatTimesOutTakesNothing) {
  Channel<int> channel(1);
  ManualExecutor clock;
  const Future<int> late = WithTimeout(channel.Receive(), 1s, clock);
  clock.Advance(1s);
  EXPECT_THAT(late.Get(), FailsWith(Code::kDeadlineExceeded, ""));
  EXPECT_TRUE(channel.Send(1).IsDone());
  EXPECT_EQ(ReceiveNow(channel), 1);
}

TEST(ChannelTest, ClosingFailsSendersAndKeepsTheItemsForReceivers) {
  Channel<int> channel(1);
  channel.Send(1).Detach();
  const Future<void> waiting = channel.Send(2);
  channel.Close();
  EXPECT_THAT(waiting.Get(), FailsWith(Code::kFailedPrecondition, "closed"));
  EXPECT_THAT(channel.Send(3).Get(), FailsWith(Code::kFailedPrecondition, "closed"));
  EXPECT_EQ(ReceiveNow(channel), 1);
  EXPECT_THAT(channel.Receive().Get(), FailsWith(Code::kOutOfRange, "closed and empty"));
}

TEST(ChannelTest, ItsDestructionClosesIt) {
  std::optional<Channel<int>> channel(std::in_place, 1);
  const Future<int> waiting = channel->Receive();
  channel.reset();
  EXPECT_THAT(waiting.Get(), FailsWith(Code::kOutOfRange, "closed"));
}

TEST(ChannelTest, AProducerAndAConsumerShareOneThread) {
  Channel<int> channel(2);
  ManualExecutor executor;
  const Future<void> producer = executor.Submit([&]() -> Future<void> {
    for (int i = 1; i <= 100; ++i) co_await FailIfError(co_await channel.Send(i));
    channel.Close();
  });
  const Future<int> sum = executor.Submit([&]() -> Future<int> {
    for (int total = 0;;) {
      const absl::StatusOr<int> item = co_await channel.Receive();
      if (!item.ok()) co_return total;
      total += *item;
    }
  });
  executor.RunUntilIdle();
  ASSERT_TRUE(sum.IsDone());
  EXPECT_EQ(Must(sum.Get()), 5050);
}

}  // namespace
}  // namespace threadmill::test
