#include <pthread.h>

#include <array>
#include <string>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using ThreadFactoryTest = PoolFixture;

std::string FullName() { return Thread::CurrentName(); }

std::string KernelName() {
  std::array<char, 16> name = {};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

auto LacksAThread() { return FailsWith(Code::kResourceExhausted, "out of threads"); }

TEST_F(ThreadFactoryTest, ThreadsAreNumberedWithinNumberedPools) {
  Start({.core_size = 2});
  const std::string name = pool_->name();
  EXPECT_THAT(name, testing::MatchesRegex("pool-[0-9]+"));
  EXPECT_EQ(Must(pool_->Submit(FullName).Get()), name + "-thread-1");
  EXPECT_EQ(Must(pool_->Submit(FullName).Get()), name + "-thread-2");
  Start({});
  EXPECT_NE(pool_->name(), name);
}

TEST_F(ThreadFactoryTest, TheKernelsShortNameKeepsTheNumber) {
  Start({.core_size = 1, .name = "a-very-long-pool-name"});
  EXPECT_EQ(Must(pool_->Submit(KernelName).Get()), "a-very-long-p-1");
  EXPECT_EQ(Must(pool_->Submit(FullName).Get()), "a-very-long-pool-name-thread-1");
}

TEST_F(ThreadFactoryTest, AFactoryMayRenameAndWrapTheThread) {
  Start({.name = "p",
         .thread_factory = [&](const std::string& name, const std::function<void()>& body) {
           return Thread::Start("my-" + name, [this, body] {
             body();
             journal_.Add("wrapped");
           });
         }});
  EXPECT_EQ(Must(pool_->Submit(FullName).Get()), "my-p-thread-1");
  pool_.reset();
  EXPECT_THAT(journal_.events(), ElementsAre("wrapped"));
}

TEST_F(ThreadFactoryTest, AnImpossibleStackSizeIsAnError) {
  EXPECT_THAT(Thread::Start("tiny", DoNothing, 1).status(),
              FailsWith(Code::kResourceExhausted, "tiny"));
}

TEST_F(ThreadFactoryTest, WithNoThreadToBeHadATaskIsRefusedAndCountsRollBack) {
  Start({.core_size = 2, .thread_factory = Rationed(thread_allowance_)});
  EXPECT_THAT(pool_->Execute(Note("a")), LacksAThread());
  EXPECT_EQ(stats().pool_size, 0);
  EXPECT_EQ(stats().largest_pool_size, 0);
  thread_allowance_ = 1;
  Accept({"b"});
  EXPECT_THAT(Drain(), ElementsAre("a:RESOURCE_EXHAUSTED", "b"));
}

TEST_F(ThreadFactoryTest, AFactoryThatThrowsHasFailed) {
  Start({.thread_factory = [](const std::string&, const std::function<void()>&) -> Thread {
    Throw();
  }});
  EXPECT_THAT(pool_->Submit(DoNothing).Get(), FailsWith(Code::kResourceExhausted, "boom"));
}

TEST_F(ThreadFactoryTest, ATaskIsQueuedForASurvivorIfThereIsRoom) {
  thread_allowance_ = 1;
  Start({.core_size = 3, .queue_capacity = 1, .thread_factory = Rationed(thread_allowance_)});
  Occupy(1);
  Accept({"a"});
  EXPECT_THAT(pool_->Execute(DoNothing), LacksAThread());
  EXPECT_EQ(stats().pool_size, 1);
  EXPECT_THAT(Drain(), ElementsAre("a"));
}

TEST_F(ThreadFactoryTest, IfTheLastThreadCannotBeReplacedTheQueueEndsWithThatReason) {
  thread_allowance_ = 1;
  Start({.core_size = 1,
         .thread_factory = Rationed(thread_allowance_),
         .hooks = {.on_uncaught_exception = [](const std::exception_ptr&) {}}});
  ASSERT_THAT(pool_->Execute([&] {
    gate_.Pass();
    Throw();
  }),
              IsOk());
  const Future<void> queued = pool_->Submit(DoNothing);
  pool_->Shutdown();
  Drain();
  EXPECT_THAT(queued.Get(), LacksAThread());
}

TEST_F(ThreadFactoryTest, CreateFailsIfPrestartDoes) {
  thread_allowance_ = 1;
  EXPECT_THAT(ThreadPoolExecutor::Create(
                  {.core_size = 2, .prestart = true, .thread_factory = Rationed(thread_allowance_)})
                  .status(),
              LacksAThread());
}

}  // namespace
}  // namespace threadmill::test
