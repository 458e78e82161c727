// The journal under a local backend, on the manual clock.
#include <string>

#include "service/backends/local/journal/start_log.h"
#include "service/handlers/process/scratch_folder.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class JournalTest : public ServiceTest {
 protected:
  ~JournalTest() override { Stop(); }

  // Stops the server, if there is one, lets `downtime` pass, and starts another on the same folder.
  void Restart(const std::string& yaml = "", Duration downtime = {}) {
    Stop();
    clock().Advance(downtime);
    Start(absl::StrCat("data_dir: ", folder_->path().string(), "\n", yaml));
  }
  absl::StatusOr<TaskRef> GetById(const std::string& id) {
    return Await(tasks().Find(id, TaskHandle::Until::kKnown), TaskHandle::Until::kKnown);
  }
  // A task's handle must not outlive its server, so these give its id.
  std::string Store(Request request) { return Must(Submit(std::move(request)))->id(); }
  std::string Finish(Request request) {
    return Must(Await(Submit(std::move(request)), TaskHandle::Until::kEnded))->id();
  }
  std::string PathOf(const char* name) const { return folder_->path() / name; }

 private:
  const std::unique_ptr<ScratchFolder> folder_ = Must(ScratchFolder::Create(""));
};

TEST_F(JournalTest, ADelayCountsTheDowntime) {
  Restart();
  const std::string id = Store({.delay = hours(3)});
  Restart("", hours(2));
  const TaskRef task = Must(GetById(id));
  EXPECT_EQ(task->snapshot().due_time, clock().WallTime() + absl::Hours(1));
  clock().Advance(hours(1));
  EXPECT_EQ(Result(task).state, TaskState::kSucceeded);
}

TEST_F(JournalTest, AResultsAgeCountsTheDowntimeAndAFailureIsKeptForAWeek) {
  Restart();
  const std::string succeeded = Finish({});
  const std::string cancelled = Store({.delay = hours(1)});
  Must(Await(tasks().Cancel(cancelled), TaskHandle::Until::kEnded));
  Restart("", hours(23));
  EXPECT_TRUE(GetById(succeeded).ok());
  clock().Advance(hours(1));
  EXPECT_THAT(GetById(succeeded), IsRefused(Reason::kUnknownTask));
  Restart("", hours(143));
  EXPECT_EQ(Must(GetById(cancelled))->state(), TaskState::kCancelled);
  Restart("", hours(1));
  EXPECT_THAT(GetById(cancelled), IsRefused(Reason::kUnknownTask));
}

TEST_F(JournalTest, ARequestIdIsFreeAgainAfterItsAgeAndThenNamesTheNewTask) {
  const std::string yaml = "retention: {age: 1h, request_id_age: 2h}";
  Restart(yaml);
  const std::string first = Finish({.request_id = "r"});
  Restart(yaml, hours(1));
  EXPECT_EQ(Store({.request_id = "r"}), first);
  Restart(yaml, hours(1));
  const std::string second = Finish({.request_id = "r"});
  EXPECT_NE(second, first);
  Restart(yaml);
  EXPECT_EQ(Store({.request_id = "r"}), second);
}

TEST_F(JournalTest, AResultPastTheDiskBudgetPushesOutNoOther) {
  Restart("retention: {disk_size: 10KB}");
  const std::string small = Finish({.payload = "s"});
  const std::string large = Finish({.payload = std::string(20'000, 'l')});
  EXPECT_TRUE(GetById(small).ok());
  EXPECT_THAT(GetById(large), IsRefused(Reason::kUnknownTask));
}

TEST_F(JournalTest, TheStartLogGivesEachTasksLatestStartAfterItComesRound) {
  constexpr std::uint64_t kCapacity = journal::StartLog::kCapacity;
  {
    journal::StartLog log;
    EXPECT_TRUE(Must(log.Open(PathOf("starts"))).empty());
    for (std::uint64_t number = 1; number <= kCapacity; ++number)
      log.Add({.number = number, .start_count = 1});
    log.Add({.number = kCapacity, .start_count = 2});
  }
  const auto latest = Must(journal::StartLog().Open(PathOf("starts")));
  EXPECT_EQ(latest.size(), kCapacity - 1);
  EXPECT_FALSE(latest.contains(1));
  EXPECT_EQ(latest.at(kCapacity).start_count, 2);
}

TEST(AfterInterruptionTest, RedeliversOrLetsRetryDecide) {
  const RetryConfig retry = {.max_attempts = 2};
  const AttemptOutcome again = AfterInterruption(/*redeliver=*/true, retry, 2, "");
  EXPECT_EQ(again.state, TaskState::kQueued);
  EXPECT_FALSE(again.counts);
  EXPECT_EQ(AfterInterruption(/*redeliver=*/false, retry, 1, "").state, TaskState::kScheduled);
  const AttemptOutcome last = AfterInterruption(/*redeliver=*/false, retry, 2, "");
  EXPECT_EQ(last.state, TaskState::kFailed);
  EXPECT_EQ(last.failure->ReasonName(), "INTERRUPTED");
}

TEST(RedeliverTest, FollowsThePoolAndLeadsRetryNeighbours) {
  const Config config = Must(ParseConfig(R"(
data_dir: /nonexistent
pools: {a: {durable: true}, b: {durable: true}, c: {}, d: {}}
handlers:
  a: {worker: [cat], pool: a}
  b: {worker: [cat], pool: b, redeliver: false}
  c: {worker: [cat], pool: c, redeliver: true}
  d: {worker: [cat], pool: d, batch: {size: 2}})"));
  std::string found;
  for (const auto& [name, handler] : config.handlers) {
    absl::StrAppend(&found, name, handler.redeliver ? "+" : "-",
                    handler.retry_neighbours ? "+" : "-");
  }
  EXPECT_EQ(found, "a++b--c++d-+");
}

}  // namespace
}  // namespace threadmill::service
