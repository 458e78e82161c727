// Commands, workers and HTTP calls, with real processes and sockets on the manual clock.
#include <sys/socket.h>

#include <map>
#include <thread>
#include <vector>

#include "service/base/poll.h"
#include "service/base/text.h"
#include "service/config/address.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class HandlersTest : public ServiceTest {
 protected:
  // `script` loads, says `ready`, and then answers each `request` with `reply`.
  void StartWorker(const std::string& script, const std::string& keys = "", int threads = 1) {
    const std::string functions = R"(
      exec 3<"$THREADMILL_REQUESTS" 4>"$THREADMILL_REPLIES"
      ready() { echo '{"ready": true}' >&4; }
      request() { read -r line <&3; }
      reply() { echo '{"output": "b2s="}' >&4; }
    )";
    Start(absl::StrCat("{pools: {default: {core_size: ", threads, "}}, handlers: {default: {", keys,
                       "worker: [sh, -c, ", JsonString(functions + script), "]}}}"));
  }

  const WorkerCounters& workers() {
    return *api().pools.snapshot()->handlers.at("default").route->counters->workers();
  }

  // Cancels a running task whose handler ignores that, and expects it to be cut off in an hour.
  void ExpectCutOffAfterAnHour(const TaskRef& task) {
    Must(tasks().Cancel(task->id()));
    ASSERT_TRUE(clock().AwaitDeadline(hours(1)));
    clock().Advance(hours(1) - milliseconds(1));
    EXPECT_EQ(task->state(), TaskState::kRunning);
    clock().Advance(milliseconds(1));
    EXPECT_EQ(Result(task).state, TaskState::kCancelled);
  }
};

TEST_F(HandlersTest, SleepLastsAsLongAsItsPayloadSays) {
  Start();
  const TaskRef task = Must(Submit({.handler = "sleep", .payload = "5h"}));
  ASSERT_TRUE(clock().AwaitDeadline(hours(5)));
  clock().Advance(hours(5));
  EXPECT_EQ(Result(task).state, TaskState::kSucceeded);
}

TEST_F(HandlersTest, ACommandThatIgnoresTermIsKilledAfterKillGrace) {
  Start(R"(handlers: {default: {command: [sh, -c, "trap '' TERM; echo up >&2; sleep 600"],
                                kill_grace: 1h}})");
  const TaskRef task = Must(Submit({}));
  ASSERT_TRUE(Eventually([&] { return task->ReadLog(0).bytes == "up\n"; }));
  ExpectCutOffAfterAnHour(task);
}

class SilentBackendTest : public HandlersTest {
 protected:
  void StartHttp(const std::string& keys = "") {
    Start("{pools: {default: {core_size: 1}}, handlers: {default: {" + keys + "http: 'http://" +
          address_.ToString() + "'}}}");
  }
  // Returns the task, once the backend has its call.
  TaskRef Call(Request request = {}) {
    TaskRef task = Must(Submit(std::move(request)));
    std::array connection = {Readable(silent_.get())};
    Poll(connection, After(test::kPatience));
    return task;
  }

 private:
  Address address_ = Must(Address::Parse("127.0.0.1:0"));
  const Fd silent_ = Must(address_.Listen());
};

TEST_F(SilentBackendTest, AStoppedCallIsCutAfterKillGrace) {
  StartHttp("kill_grace: 1h, ");
  ExpectCutOffAfterAnHour(Call());
}

TEST_F(SilentBackendTest, ACallThatTimesOutKeepsItsSlotForAMinuteEvenInADrain) {
  StartHttp();
  const TaskRef first = Call({.timeout = seconds(1)});
  const TaskRef next = Must(Submit({}));
  Must(api().pools.Shutdown("", /*now=*/false));
  clock().Advance(seconds(1));
  ASSERT_TRUE(clock().AwaitDeadline(seconds(60)));
  clock().Advance(seconds(60) - milliseconds(1));
  EXPECT_EQ(next->state(), TaskState::kQueued);
  clock().Advance(milliseconds(1));
  EXPECT_EQ(Result(first).state, TaskState::kTimedOut);
  EXPECT_TRUE(Reaches(next, TaskState::kRunning));
}

TEST_F(SilentBackendTest, ADrainDoesNotWaitForAStoppedCallThatNothingFollows) {
  StartHttp();
  const TaskRef task = Call();
  Must(tasks().Cancel(task->id()));
  ASSERT_TRUE(clock().AwaitDeadline(seconds(60)));
  Must(api().pools.Shutdown("", /*now=*/false));
  EXPECT_EQ(Result(task).state, TaskState::kCancelled);
}

TEST_F(HandlersTest, AWorkerThatDoesNotAnswerIsKilledAfterKillGraceAndReplaced) {
  StartWorker("ready; request && echo busy && sleep 600", "kill_grace: 1h, ");
  const TaskRef task = Must(Submit({}));
  ASSERT_TRUE(Eventually([&] { return task->ReadLog(0).bytes == "busy\n"; }));
  ExpectCutOffAfterAnHour(task);
  ASSERT_TRUE(clock().AwaitDeadline(milliseconds(80), milliseconds(100)));
  clock().Advance(milliseconds(100));
  EXPECT_TRUE(Eventually([&] { return workers().starts == 2; }));
}

TEST_F(HandlersTest, AWorkerThatIsNotReadyWithinStartTimeoutFailsTheWaitingTask) {
  StartWorker("sleep 600", "start_timeout: 1h, ");
  const TaskRef task = Must(Submit({}));
  ASSERT_TRUE(clock().AwaitDeadline(hours(1)));
  clock().Advance(hours(1));
  EXPECT_THAT(Result(task).failure->message, testing::HasSubstr("start_timeout, 1h"));
  EXPECT_FALSE(api().pools.Probe());
}

TEST_F(HandlersTest, StartsThatFailAreTriedEverMoreSlowlyUpToTenSeconds) {
  StartWorker("exit 1");
  int starts = 0;
  for (const int most : {100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000}) {
    ASSERT_TRUE(clock().AwaitDeadline(milliseconds(most * 4 / 5), milliseconds(most)));
    EXPECT_EQ(workers().starts, ++starts);
    clock().Advance(milliseconds(most));
  }
}

TEST_F(HandlersTest, ABatchThatIsNotFullGoesAfterItsWait) {
  StartWorker("ready; request; echo got it; sleep 600",
              "batch: {size: 3, wait: 1h}, kill_grace: 0s, ");
  const TaskRef first = Must(Submit({}));
  ASSERT_TRUE(clock().AwaitDeadline(hours(1)));
  clock().Advance(hours(1) - milliseconds(1));
  ASSERT_TRUE(Reaches(Must(Submit({})), TaskState::kRunning));
  EXPECT_EQ(workers().batch_sizes.total_count(), 0);
  clock().Advance(milliseconds(1));
  ASSERT_TRUE(Eventually([&] { return first->ReadLog(0).bytes == "got it\n"; }));
  EXPECT_EQ(workers().batch_sizes.sum(), 2);
}

TEST_F(HandlersTest, AWorkerIsReplacedIfItsAttemptThrows) {
  StartWorker("ready; while request; do reply; done");
  const std::string id = "id";
  const StringMap params;
  TaskOutput log;
  const Limits limits;
  const Attempt attempt = {id,      1,  "", nullptr, params,  limits,
                           nullptr, {}, {}, log,     clock(), [] { throw std::bad_alloc(); },
                           {},      {}};
  EXPECT_THROW(api().pools.snapshot()->handlers.at("default").route->handler->Run(attempt),
               std::bad_alloc);
  ASSERT_TRUE(clock().AwaitDeadline(milliseconds(80), milliseconds(100)));
  clock().Advance(milliseconds(100));
  EXPECT_EQ(Result(Must(Submit({}))).state, TaskState::kSucceeded);
}

// The clock stands still, so workers load in no time on any machine.
TEST_F(HandlersTest, AWorkerThatIsQuickToLoadGetsExactlyMaxTasksThoughItHasRoomForMore) {
  StartWorker(R"(pid=$(printf $$ | base64); ready
                 while request; do
                   id=${line#*\"id\":}
                   echo "{\"id\": ${id%%,*}, \"output\": \"$pid\"}" >&4
                 done)",
              "concurrency: 10, max_tasks: 3, ");
  Must(api().pools.Update("", {{Setting("paused"), 1}}));
  Tasks tasks;
  for (int i = 0; i < 10; ++i) tasks.push_back(Must(Submit({})));
  Must(api().pools.Update("", {{Setting("paused"), 0}}));

  std::map<std::string, int> served_by_pid;
  for (const TaskRef& task : tasks) {
    ASSERT_EQ(Result(task).state, TaskState::kSucceeded);
    ++served_by_pid[Must(task->ReadOutput(1, 0, 20))];
  }
  std::vector<int> counts;
  counts.reserve(served_by_pid.size());
  for (const auto& [pid, served] : served_by_pid) counts.push_back(served);
  EXPECT_THAT(counts, testing::UnorderedElementsAre(3, 3, 3, 1));
}

TEST_F(HandlersTest, WorkersServeEveryTaskWhileTheyAreRecycledAndThePoolIsResized) {
  StartWorker("ready; while request; do echo noise; reply; done", "max_tasks: 7, ", 4);
  Tasks tasks;
  for (int i = 0; i < 200; ++i) {
    tasks.push_back(Must(Submit({})));
    if (i % 20 != 0) continue;
    const int size = 1 + (i / 20 % 4);
    Must(api().pools.Update("", {{Setting("core_size"), size}, {Setting("max_size"), size}}));
    Result(tasks.back());
  }
  for (const TaskRef& task : tasks) {
    EXPECT_EQ(Result(task).state, TaskState::kSucceeded);
    EXPECT_EQ(Must(task->ReadOutput(1, 0, 9)) + task->ReadLog(0).bytes, "oknoise\n");
  }
  EXPECT_GE(workers().starts, 200 / 7);
  EXPECT_EQ(workers().deaths, 0);
}

}  // namespace
}  // namespace threadmill::service
