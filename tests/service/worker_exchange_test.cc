// A worker that is only a channel: it has no process and no thread.
#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "service/handlers/worker/exchange.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

struct FakeChannel final : WorkerChannel {
  bool Serves(const Attempt& attempt) const override { return !unknown.contains(attempt.task_id); }
  void SendRequest(const Attempt& attempt) override {
    held.insert(attempt.task_id);
    sent.push_back(attempt.task_id);
  }
  void SendBatch(std::span<const Attempt* const> attempts) override {
    std::string ids;
    for (const Attempt* attempt : attempts) ids += *held.insert(attempt->task_id).first;
    sent.push_back("[" + ids + "]");
  }
  void SendCancel(const Attempt& attempt) override { sent.push_back("cancel " + attempt.task_id); }
  void Release(const Attempt& attempt) override { held.erase(attempt.task_id); }
  bool has_ids() const override { return config->needs_ids() || ahead; }
  bool takes_ahead() const override { return ahead; }
  std::int64_t TakeBack(const std::deque<const Attempt*>& attempts) override {
    return std::ranges::count_if(attempts, [this](auto* each) { return !MayHaveRead(*each); });
  }
  bool is_congested() const override { return congested; }
  bool MayHaveRead(const Attempt& attempt) const override {
    return !unread.contains(attempt.task_id);
  }
  void Wake() override { is_woken = true; }

  const WorkerConfig* config = nullptr;
  std::vector<std::string> sent;
  std::set<std::string> held;
  std::set<std::string> unread;
  std::set<std::string> unknown;  // Tasks of a function that the worker lacks.
  bool ahead = false;
  bool congested = false;
  bool is_woken = false;
};

// It fills the slots that are offered from a queue.
struct FakeSlots final : SlotGroup {
  void Offer(std::int64_t count, std::function<void()> on_filled) override {
    room = count;
    wake = std::move(on_filled);
  }
  const Attempt* Take() override {
    if (room == 0 || queue.empty()) return nullptr;
    --room;
    const Attempt* const attempt = queue.front();
    queue.pop_front();
    return attempt;
  }
  void Finish(const Attempt& attempt, AttemptResult result) override {
    ended.push_back(attempt.task_id + "=" +
                    (result.failure ? result.failure->ReasonName() : result.output));
    if (result.is_unserved) ended.back() += "unserved";
  }
  bool is_thread_wanted() const override { return wants_thread; }
  void TakeAhead(std::int64_t most) override { room = most; }
  void PutBack(const Attempt& attempt) override { queue.push_front(&attempt); }

  std::deque<const Attempt*> queue;
  std::vector<std::string> ended;
  std::int64_t room = 0;
  bool wants_thread = false;
  std::function<void()> wake;
};

// Each task's id is one letter.
class WorkerExchangeTest : public testing::Test {
 protected:
  struct FakeTask {
    std::string id;
    std::string payload;
    std::stop_source stop;
    TaskOutput output;
    std::string events;
    std::optional<Attempt> attempt;
  };

  void Queue(std::string_view ids, std::size_t payload_size = 0) {
    for (const char id : ids) {
      FakeTask& task = tasks_[id];
      task.id = id;
      task.payload.resize(payload_size);
      slots_.queue.push_back(&task.attempt.emplace(Attempt{
          task.id, 1, task.payload, nullptr, params_, limits_, nullptr, /*kill_grace=*/seconds(5),
          task.stop.get_token(), task.output, clock_, [&task] { task.events += "started "; },
          [&task](const std::optional<Failure>& loss) {
            task.events += loss ? "lost " : "unread ";
          },
          nullptr}));
      if (slots_.room > 0) slots_.wake();
    }
  }

  // Begins an exchange with a worker of those settings.
  void Begin(WorkerConfig config, std::string_view ids = "") {
    config_ = std::move(config);
    Queue(ids);
    BeginAgain();
  }
  // The worker takes requests ahead, and has just answered task a as quickly as many before it.
  void BeginAhead(std::string_view ids, WorkerConfig config = {}) {
    channel_.ahead = true;
    record_.window.CountAnswers(100, {});
    Queue("a");
    unsent_.together.push_back({slots_.queue.front()});
    slots_.queue.clear();
    Begin(std::move(config), ids);
    Answer("a");
    EXPECT_EQ(Ended(), "a=ok");
  }
  void BeginAgain() {
    channel_.config = &config_;
    exchange_.emplace(channel_, config_, context_, record_, slots_, unsent_);
    Advance();
  }
  // Only if the channel's owner would: the exchange has asked for it, or its time has come.
  void AdvanceIfAsked() {
    if (channel_.is_woken || clock_.Now() >= next_look_) Advance();
  }
  void Advance() {
    channel_.is_woken = false;
    next_look_ = Must(exchange_->Advance());
  }
  void Receive(WorkerMessage message) {
    ASSERT_EQ(exchange_->OnMessage(std::move(message)), absl::OkStatus());
    Advance();
  }
  void Answer(const char* id) { Receive({.id = id, .is_final = true, .result = {"ok"}}); }
  void Die() { exchange_->OnClosed({FailureReason::kWorkerDied, "the worker exited"}); }
  void Stop(char id) {
    tasks_.at(id).stop.request_stop();
    AdvanceIfAsked();
  }
  void Wait(Duration span) {
    clock_.Advance(span);
    AdvanceIfAsked();
  }

  // Since the last call.
  std::string Sent() { return absl::StrJoin(std::exchange(channel_.sent, {}), " "); }
  std::string Ended() { return absl::StrJoin(std::exchange(slots_.ended, {}), " "); }

  std::string Queued() const {
    return absl::StrJoin(slots_.queue, "",
                         [](std::string* ids, auto* each) { *ids += each->task_id; });
  }

  test::ManualClock& clock() { return clock_; }
  FakeChannel& channel() { return channel_; }
  FakeSlots& slots() { return slots_; }
  FakeTask& task(char id) { return tasks_.at(id); }
  WorkerRecord& record() { return record_; }
  WorkerExchange& exchange() { return *exchange_; }
  UnsentAttempts& unsent() { return unsent_; }
  Deadline next_look() const { return next_look_; }

 private:
  test::ManualClock clock_;
  const StringMap params_;
  const Limits limits_ = {.payload_size = 100, .output_size = 10};
  std::map<char, FakeTask> tasks_;
  FakeChannel channel_;
  FakeSlots slots_;
  WorkerConfig config_;
  const HandlerContext context_ = {clock_, nullptr};
  WorkerRecord record_;
  UnsentAttempts unsent_;
  std::optional<WorkerExchange> exchange_;
  Deadline next_look_;
};

TEST_F(WorkerExchangeTest, APlainWorkerGetsOneAttemptAndNeedsNoIds) {
  Queue("ab");
  unsent().together.push_back({&*task('a').attempt});
  Begin({});
  EXPECT_EQ(Sent(), "a");
  EXPECT_EQ(slots().room, 0);
  Receive({.chunk = "so ", .log = "line\n", .progress = Progress{0.5}});
  EXPECT_EQ(Must(task('a').output.Read(0, 0, 9)) + task('a').output.ReadLog().bytes, "so line\n");
  EXPECT_EQ(task('a').output.extent().progress, Progress{0.5});
  EXPECT_FALSE(exchange().is_done());
  Answer("");
  EXPECT_EQ(Ended(), "a=ok");
  EXPECT_TRUE(exchange().is_done() && channel().held.empty());
}

TEST_F(WorkerExchangeTest, ABatchTakesWhatIsQueuedUpToItsSizeAndEndsInAnyOrder) {
  Begin({.batch_size = 3}, "abcd");
  EXPECT_EQ(Sent(), "[abc]");
  for (const char* id : {"c", "a", "b"}) Answer(id);
  EXPECT_EQ(Ended() + Sent(), "c=ok a=ok b=ok");
  EXPECT_TRUE(exchange().is_done());
  BeginAgain();
  EXPECT_EQ(Sent(), "[d]");
}

TEST_F(WorkerExchangeTest, ABatchWaitsToFillAndItsTimeOutsStartWhenItIsSent) {
  Begin({.batch_size = 3, .batch_wait = seconds(1)}, "a");
  Queue("b");
  Wait(milliseconds(999));
  EXPECT_EQ(Sent() + task('a').events, "");
  Wait(milliseconds(1));
  EXPECT_EQ(Sent(), "[ab]");
  EXPECT_EQ(task('a').events, "started ");
  EXPECT_EQ(slots().room, 0);
}

TEST_F(WorkerExchangeTest, AWaitingBatchGoesOnceItIsFull) {
  Begin({.batch_size = 2, .batch_wait = hours(1)}, "a");
  Queue("bc");
  AdvanceIfAsked();
  EXPECT_EQ(Sent(), "[ab]");
}

TEST_F(WorkerExchangeTest, AWaitingBatchGoesOnceAnotherTaskWantsItsThread) {
  Begin({.batch_size = 3, .batch_wait = seconds(9)}, "a");
  EXPECT_EQ(Sent(), "");
  slots().wants_thread = true;
  Advance();
  EXPECT_EQ(Sent(), "[a]");
}

TEST_F(WorkerExchangeTest, AWorkerIsNotSentAFunctionThatItLacksAndThenOffersNoSlot) {
  channel().unknown = {"b"};
  Begin({.concurrency = 3, .is_app = true}, "ab");
  EXPECT_EQ(Sent(), "a");
  EXPECT_EQ(Ended(), "b=unserved");
  EXPECT_EQ(task('b').events, "");
  AdvanceIfAsked();
  EXPECT_EQ(slots().room, 0);
}

TEST_F(WorkerExchangeTest, ABatchStaysWithinThePayloadLimit) {
  Queue("ab", 60);
  Queue("c", 40);
  Begin({.batch_size = 9, .batch_wait = hours(1)});
  Answer("a");
  BeginAgain();
  EXPECT_EQ(Sent(), "[a] [bc]");
}

TEST_F(WorkerExchangeTest, AnAttemptThatIsStoppedWhileItsBatchWaitsEndsAtOnce) {
  Begin({.batch_size = 3, .batch_wait = hours(1)}, "ab");
  Stop('b');
  EXPECT_EQ(Ended(), "b=CANCELLED");
  EXPECT_EQ(Sent(), "[a]");
}

TEST_F(WorkerExchangeTest, AConcurrentWorkerGetsAnotherAttemptForEachThatEnds) {
  Begin({.concurrency = 2}, "a");
  EXPECT_EQ(next_look(), kNever);
  Queue("bcd");
  AdvanceIfAsked();
  EXPECT_EQ(Sent(), "a b");
  Answer("b");
  EXPECT_EQ(Sent(), "c");
  exchange().Retire();
  Answer("a");
  Answer("c");
  EXPECT_EQ(Sent(), "");
  EXPECT_TRUE(exchange().is_done());
}

TEST_F(WorkerExchangeTest, AWorkerGetsNoAttemptPastItsTaskLimit) {
  record() = {.served = 3, .task_limit = 5};
  Begin({.concurrency = 9}, "abc");
  Answer("a");
  EXPECT_EQ(Sent(), "a b");
}

TEST_F(WorkerExchangeTest, RequestsWaitWhileTheChannelIsCongested) {
  channel().congested = true;
  Begin({.concurrency = 2}, "ab");
  EXPECT_EQ(Sent(), "");
  channel().congested = false;
  Advance();
  EXPECT_EQ(Sent(), "a b");
}

TEST_F(WorkerExchangeTest, AStoppedAttemptIsCancelledOnceAndItsWorkerStaysIfItAnswersInTime) {
  Begin({.concurrency = 2}, "ab");
  Stop('a');
  Receive({.id = "a", .chunk = "dropped"});
  EXPECT_EQ(Sent(), "a b cancel a");
  EXPECT_EQ(task('a').output.size(), 0);
  Wait(seconds(4));
  Answer("a");
  EXPECT_EQ(next_look(), kNever);
}

TEST_F(WorkerExchangeTest, AnAttemptThatOutlastsKillGraceEndsTheWorkerAndItsNeighbourRunsAgain) {
  Begin({.concurrency = 2}, "ab");
  Stop('a');
  EXPECT_EQ(next_look(), clock().After(seconds(5)));
  clock().Advance(seconds(5));
  const absl::Status fault = exchange().Advance().status();
  ASSERT_THAT(MessageOf(fault), testing::HasSubstr("kill_grace"));
  exchange().OnClosed(BrokeProtocol(fault));
  EXPECT_EQ(Ended(), "a=CANCELLED");
  BeginAgain();
  EXPECT_EQ(Sent(), "a b cancel a b");
}

TEST_F(WorkerExchangeTest, ABadMessageOrTooMuchOutputFailsOnlyItsTaskWhateverItsAnswer) {
  Begin({.concurrency = 3}, "abc");
  Receive({.id = "a", .fault = Invalid("sent nonsense")});
  Receive({.id = "b", .chunk = std::string(11, 'x')});
  EXPECT_EQ(Sent(), "a b c cancel a cancel b");
  for (const char* id : {"a", "b", "c"}) Answer(id);
  EXPECT_EQ(Ended(), "a=WORKER_PROTOCOL b=OUTPUT_TOO_LARGE c=ok");
}

TEST_F(WorkerExchangeTest, NeighboursRunAgainOneAtATimeSoThatOnlyTheCulpritFails) {
  Begin({.batch_size = 3, .batch_wait = hours(1)}, "abcd");
  Answer("a");
  Die();
  EXPECT_THAT(record().lost_tasks, testing::ElementsAre("b", "c"));
  EXPECT_TRUE(channel().held.empty());
  BeginAgain();
  Die();
  BeginAgain();
  Answer("c");
  EXPECT_EQ(Sent(), "[abc] [b] [c]");
  EXPECT_EQ(Ended(), "a=ok b=WORKER_DIED c=ok");
  EXPECT_EQ(task('c').events, "started lost started ");
}

TEST_F(WorkerExchangeTest, NeighboursThatMustNotRepeatDieWithTheWorker) {
  Begin({.concurrency = 2}, "ab");
  task('a').attempt->retry_neighbours = task('b').attempt->retry_neighbours = false;
  exchange().OnClosed(BrokeProtocol(Invalid("sent nonsense")));
  EXPECT_EQ(Ended(), "a=WORKER_DIED b=WORKER_DIED");
}

TEST_F(WorkerExchangeTest, ARequestThatWasNotReadIsNoAttemptAndNoSuspect) {
  Begin({.concurrency = 2}, "ab");
  channel().unread = {"b"};
  Die();
  EXPECT_EQ(Ended(), "a=WORKER_DIED");
  EXPECT_EQ(record().served, 1);
  BeginAgain();
  EXPECT_EQ(task('b').events, "started unread started ");
}

TEST_F(WorkerExchangeTest, AnAnswerForNoTaskIsBlamedOnTheHeldOneOnlyAfterTwoReruns) {
  record().served = 1;
  Begin({.concurrency = 2}, "a");
  Receive({.id = "z", .log = "A late log is ignored."});
  for (const char* ended : {"", "", "a=WORKER_PROTOCOL"}) {
    const absl::Status fault = exchange().OnMessage({.id = "z", .is_final = true});
    ASSERT_FALSE(fault.ok());
    exchange().OnClosed(BrokeProtocol(fault));
    EXPECT_EQ(Ended(), ended);
    BeginAgain();
  }
}

TEST_F(WorkerExchangeTest, TheRecordTellsRetiringWithAnErrorFromAnErrorAfterAskingToRetire) {
  Begin({.concurrency = 3}, "abc");
  const AttemptResult error = Failed({FailureReason::kWorkerError});
  Receive({.id = "a", .is_final = true, .retires = true});
  Receive({.id = "b", .is_final = true, .result = error});
  EXPECT_TRUE(record().asks_to_retire && record().has_failed && !record().retires_with_error);
  Receive({.id = "c", .is_final = true, .retires = true, .result = error});
  EXPECT_TRUE(record().retires_with_error);
}

TEST_F(WorkerExchangeTest, AnAttemptThatIsSentAheadStartsWhenTheOneBeforeItEnds) {
  BeginAhead("bcd");
  EXPECT_EQ(Sent(), "a b c d");
  EXPECT_EQ(task('b').events + "|" + task('c').events, "started |");
  Answer("b");
  EXPECT_EQ(task('c').events + "|" + task('d').events, "started |");
  Answer("c");
  Answer("d");
  EXPECT_EQ(Ended(), "b=ok c=ok d=ok");
  EXPECT_TRUE(exchange().is_done());
}

TEST_F(WorkerExchangeTest, UnreadRequestsBehindASlowTaskReturnToTheQueueInOrder) {
  BeginAhead("bcde");
  channel().unread = {"d", "e"};
  Wait(AheadWindow::kLongestWait - std::chrono::microseconds(1));
  EXPECT_EQ(Queued(), "");
  Wait(std::chrono::microseconds(1));
  EXPECT_EQ(Queued(), "de");
  EXPECT_EQ(task('d').events + Ended(), "");
  EXPECT_EQ(record().served, 3);
}

TEST_F(WorkerExchangeTest, AStopTakesBackTheRequestsAheadBeforeAnyCancelIsSent) {
  BeginAhead("bcd");
  channel().unread = {"c", "d"};
  Stop('c');
  EXPECT_EQ(Sent(), "a b c d");
  EXPECT_EQ(Queued(), "cd");
  Stop('b');
  EXPECT_EQ(Sent(), "cancel b");
}

TEST_F(WorkerExchangeTest, AWorkerThatDiesFailsOnlyTheTaskThatItHadBegun) {
  BeginAhead("bcd");
  channel().unread = {"c", "d"};
  exchange().TakeBack();
  Die();
  EXPECT_EQ(Ended(), "b=WORKER_DIED");
  EXPECT_EQ(Queued(), "cd");
}

TEST_F(WorkerExchangeTest, RequestsAheadStayWithinMaxTasksAndEndWhenTheWorkerAsksToRetire) {
  record().task_limit = 4;
  BeginAhead("bcde");
  EXPECT_EQ(Sent(), "a b c d");
  channel().unread = {"c", "d"};
  Receive({.id = "b", .is_final = true, .retires = true});
  EXPECT_EQ(Sent() + Queued(), "cde");
  EXPECT_TRUE(exchange().is_done());
}

TEST_F(WorkerExchangeTest, AWorkerWithMaxMemoryGetsNoRequestAhead) {
  BeginAhead("b", {.max_memory = kGiB});
  EXPECT_EQ(Sent(), "a");
  EXPECT_TRUE(exchange().is_done());
}

TEST_F(WorkerExchangeTest, AnAnswerOutOfOrderBreaksTheProtocol) {
  BeginAhead("bc");
  EXPECT_FALSE(exchange().OnMessage({.id = "c", .is_final = true}).ok());
}

TEST(AheadWindowTest, OpensForQuickTasksAndClosesAfterASlowOne) {
  AheadWindow window;
  window.CountAnswers(1, std::chrono::microseconds(50));
  EXPECT_EQ(window.size(), 0);
  window.CountAnswers(100, 100 * std::chrono::microseconds(50));
  EXPECT_EQ(window.size(), 40);
  EXPECT_EQ(window.GatherTime(20), std::chrono::microseconds(500));
  EXPECT_EQ(window.GatherTime(3), Duration());
  window.CountAnswers(100, {});
  EXPECT_EQ(window.size(), 125);
  window.CountAnswers(1, std::chrono::milliseconds(10));
  EXPECT_EQ(window.size(), 0);
}

}  // namespace
}  // namespace threadmill::service
