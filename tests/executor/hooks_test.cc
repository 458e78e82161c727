#include <string>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

class HooksTest : public PoolFixture {
 protected:
  std::function<void(std::exception_ptr)> NoteUncaught() {
    return [this](const std::exception_ptr& thrown) { journal_.Add("uncaught " + What(thrown)); };
  }

  std::function<void(Task&, std::exception_ptr)> NoteAfter() {
    return
        [this](Task&, const std::exception_ptr& thrown) { journal_.Add("after " + What(thrown)); };
  }

  std::string NextThreadName() { return Must(pool_->Submit(Thread::CurrentName).Get()); }
};

TEST_F(HooksTest, EachHookRunsOnceAndInOrder) {
  Start({.hooks = {.before_task =
                       [&](Task& task) { journal_.Add("before " + task.target<Noted>()->name); },
                   .after_task = NoteAfter(),
                   .on_thread_start = Note("start"),
                   .on_thread_exit = Note("exit"),
                   .on_terminated = Note("terminated")}});
  Accept({"a"});
  EXPECT_THAT(Drain(),
              ElementsAre("start", "before a", "a", "after nothing", "exit", "terminated"));
}

TEST_F(HooksTest, TheShutdownHookRunsOnceAndHoldsBackTidying) {
  Start({.hooks = {.on_shutdown =
                       [&] {
                         pool_->ShutdownNow();
                         journal_.Add(std::string(RunStateName(stats().run_state)));
                       },
                   .on_terminated = Note("terminated")}});
  pool_->Shutdown();
  pool_->Shutdown();
  EXPECT_THAT(journal_.events(), ElementsAre("stop", "terminated"));
}

TEST_F(HooksTest, AnEscapingExceptionIsReportedAndItsThreadReplaced) {
  Start({.core_size = 1,
         .name = "p",
         .hooks = {.after_task = NoteAfter(), .on_uncaught_exception = NoteUncaught()}});
  ASSERT_THAT(pool_->Execute(Throw), IsOk());
  EXPECT_EQ(NextThreadName(), "p-thread-2");
  EXPECT_THAT(journal_.events(), ElementsAre("after boom", "uncaught boom", "after nothing"));
  EXPECT_EQ(stats().completed_task_count, 2);
  EXPECT_EQ(stats().largest_pool_size, 1);
}

TEST_F(HooksTest, AnExceptionThatAFutureHoldsCostsNoThread) {
  Start({.core_size = 1, .name = "p", .hooks = {.on_uncaught_exception = NoteUncaught()}});
  EXPECT_THROW(pool_->Submit(Throw).Get().IgnoreError(), std::runtime_error);
  EXPECT_EQ(NextThreadName(), "p-thread-1");
  EXPECT_THAT(Drain(), IsEmpty());
}

TEST_F(HooksTest, AThrowingBeforeHookCompletesTheFutureWithoutRunningTheTask) {
  Start({.hooks = {.before_task = [](Task&) { Throw(); },
                   .after_task = NoteAfter(),
                   .on_uncaught_exception = NoteUncaught()}});
  EXPECT_THAT(pool_->Submit(Note("a")).Get(), FailsWith(Code::kInternal, "boom"));
  EXPECT_THAT(Drain(), ElementsAre("uncaught boom"));
}

TEST_F(HooksTest, AThrowingAfterHookCostsTheThreadButNotTheResult) {
  Start({.core_size = 1,
         .name = "p",
         .hooks = {.after_task = [](Task&, const std::exception_ptr&) { Throw(); },
                   .on_uncaught_exception = NoteUncaught()}});
  EXPECT_EQ(NextThreadName(), "p-thread-1");
  EXPECT_EQ(NextThreadName(), "p-thread-2");
  EXPECT_THAT(Drain(), ElementsAre("uncaught boom", "uncaught boom"));
}

TEST_F(HooksTest, ThrowingLifecycleHooksAreReportedAndStopNothing) {
  Start({.hooks = {.on_thread_start = Throw,
                   .on_thread_exit = Throw,
                   .on_shutdown = Throw,
                   .on_terminated = Throw,
                   .on_uncaught_exception = NoteUncaught()}});
  EXPECT_THAT(pool_->Submit(DoNothing).Get(), IsOk());
  EXPECT_EQ(Drain(), std::vector<std::string>(4, "uncaught boom"));
}

TEST_F(HooksTest, WithoutAWorkingHandlerTheExceptionGoesToStandardError) {
  for (const Hooks& hooks :
       {Hooks(), Hooks{.on_uncaught_exception = [](const auto&) { Throw(); }}}) {
    testing::internal::CaptureStderr();
    Start({.name = "p", .hooks = hooks});
    EXPECT_THAT(pool_->Execute(Throw), IsOk());
    Drain();
    EXPECT_EQ(testing::internal::GetCapturedStderr(),
              "threadmill: uncaught exception in thread \"p-thread-1\": boom\n");
  }
}

}  // namespace
}  // namespace threadmill::test
