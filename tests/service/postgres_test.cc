// The PostgreSQL backend. `PostgresTest` needs the server that with_postgres.py starts.
#include <libpq-fe.h>

#include <cstdlib>
#include <thread>

#include "absl/strings/substitute.h"
#include "service/backends/postgres/store/connection_options.h"
#include "service/backends/postgres/store/statements.h"
#include "service/backends/postgres/store/task_row.h"
#include "tests/service/verdict_scenario.h"

namespace threadmill::service {
namespace {

using std::chrono::minutes;

TEST(StatementTest, AnArgumentBecomesItsNumberEvenIfItsNameBeginsAnother) {
  EXPECT_EQ(postgres::StatementText("lock", {{"name", {}}, {"kind", {}}, {"ki", {}}}),
            "SELECT pg_advisory_xact_lock($2::int, hashtext(current_schema() || ' ' || $1))");
}

TEST(TaskKeyTest, AnIdHasOneSpelling) {
  const postgres::TaskKey key = {.number = 7, .create_time = absl::FromUnixMicros(0xabc)};
  EXPECT_EQ(key.ToId(), "pg-abc-7");
  EXPECT_EQ(postgres::TaskKey::Parse("pg-abc-7")->create_time, key.create_time);
  for (const char* other : {"pg-ABC-7", "pg-abc-07", "pg-abc-7 ", "xx-abc-7", "pg-abc"}) {
    EXPECT_FALSE(postgres::TaskKey::Parse(other)) << other;
  }
}

TEST(ConnectionOptionsTest, TheSearchPathLeavesTheOptionsHoweverItIsWritten) {
  for (const std::string path : {"-csearch_path=a,\\\\ b", "-c search_path=a,\\\\ b",
                                 "-csearch_path=x --Search-Path=a,\\\\ b"}) {
    const auto options = postgres::ConnectionOptions::From("port=1 options='" + path + " -cjit=on'",
                                                           {{"port", "2"}, {"user", "me"}});
    EXPECT_EQ(options.search_path, "a, b");
    EXPECT_EQ(options.keywords,
              (StringMap{{"options", "-cjit=on"}, {"port", "1"}, {"user", "me"}}));
  }
}

TEST(StoredFormsTest, ParamsKeepAnyBytesAndTheFingerprintNeverChanges) {
  const StringMap params = {{"", "x"}, {"a", std::string("\0\xff", 2)}};
  EXPECT_EQ(DecodeParams(EncodeParams(params)), params);
  const auto show = [](std::string_view bytes) { return "<" + std::string(bytes) + ">"; };
  const Request request = {.handler = "h",
                           .payload = "p",
                           .request_id = "id",
                           .timeout = seconds(1),
                           .queue_timeout = seconds(2),
                           .priority = 3,
                           .wait = true,
                           .delay = seconds(4)};
  EXPECT_EQ(Fingerprint(request, show), "<<p><>1000000000 2000000000 3 4000000000 h>");
}

// Attempts and leases follow the manual clock. Delays, back-off and retention follow the
// database's, so `AgeRows` moves the stored times instead.
class PostgresTest : public ServiceTest {
 protected:
  PostgresTest() {
    const char* const server = std::getenv("THREADMILL_TEST_DATABASE");
    if (server == nullptr) throw std::runtime_error("run this test through with_postgres.py");
    const std::string schema = testing::UnitTest::GetInstance()->current_test_info()->name();
    url_ = absl::StrCat(server, "&options=-csearch_path%3D", schema);
    session_.reset(PQconnectdb(url_.c_str()));
    Sql(absl::StrCat("SET client_min_messages = warning; DROP SCHEMA IF EXISTS ", schema,
                     " CASCADE; CREATE SCHEMA ", schema));
  }

  ~PostgresTest() override {
    RunClock();
    Stop();
  }

  void StartDurable(const std::string& rest = "") {
    Start(absl::StrCat("{postgres: {url: '", url_, "', lease: 60m}, pools: {default: ",
                       "{durable: true, core_size: 4}}, ", rest, "}"));
  }

  // Makes the manual clock also move by itself, no faster than real time. A claimer that meets a
  // locked row looks again after a short wait, which a clock that stands still would never end.
  void RunClock() {
    ticker_ = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(milliseconds(1)))
        clock().Advance(milliseconds(1));
    });
  }

  // Waits for a timer that was set for `span` within the last minute.
  [[nodiscard]] bool AwaitTimer(Duration span) {
    return clock().AwaitDeadline(span - minutes(1), span);
  }

  // The first value of the result, if it has one.
  std::string Sql(const std::string& script) {
    const Owned<PGresult, PQclear> result(PQexec(session_.get(), script.c_str()));
    EXPECT_STREQ(PQerrorMessage(session_.get()), "");
    return PQntuples(result.get()) * PQnfields(result.get()) > 0 ? PQgetvalue(result.get(), 0, 0)
                                                                 : "";
  }

  void AgeRows(const std::string& span) {
    Sql(absl::Substitute(R"(
        UPDATE threadmill_queue SET due_time = due_time - $0, expire_time = expire_time - $0;
        UPDATE threadmill_leases SET expire_time = expire_time - $0;
        UPDATE threadmill_results SET end_time = end_time - $0)",
                         "interval '" + span + "'"));
  }

  const std::string& url() const { return url_; }

 private:
  std::string url_;
  Owned<PGconn, PQfinish> session_;
  std::jthread ticker_;
};

TEST_F(PostgresTest, ATimeOutIsRetriedAfterABackOffOnTheDatabasesClock) {
  StartDurable(R"(handlers: {default: {builtin: sleep, timeout: 5m,
                                       retry: {max_attempts: 2, initial_backoff: 10h}}})");
  RunClock();
  const TaskRef task = Must(Submit({.payload = "1h"}));
  ASSERT_TRUE(AwaitTimer(minutes(5)));
  clock().Advance(minutes(5));
  ASSERT_TRUE(Reaches(task, TaskState::kScheduled));
  EXPECT_EQ(Sql("SELECT due_time - start_time BETWEEN '8h' AND '10h 1m' FROM threadmill_tasks"),
            "t");
  AgeRows("10h");
  ASSERT_TRUE(AwaitTimer(minutes(5)));
  clock().Advance(minutes(5));
  EXPECT_EQ(Result(task).state, TaskState::kTimedOut);
  EXPECT_EQ(Result(task).attempt_count, 2);
}

TEST_F(PostgresTest, AnAttemptIsStoppedBeforeALeaseThatItCannotRenewEnds) {
  StartDurable("handlers: {default: {command: [sleep, 1d], timeout: 2h, kill_grace: 5m}}");
  RunClock();
  const TaskRef task = Must(Submit({}));
  ASSERT_TRUE(AwaitTimer(hours(2)));
  Sql("BEGIN; SELECT FROM threadmill_leases FOR UPDATE");  // A renewal skips a locked row.
  clock().Advance(minutes(44));
  EXPECT_EQ(Stats().active_count, 1);
  clock().Advance(minutes(1));  // To five sixths of the lease, less `kill_grace`.
  EXPECT_TRUE(Eventually([&] { return Stats().completed_task_count == 1; }));
  Sql("COMMIT");
  AgeRows("60m");
  ASSERT_TRUE(AwaitTimer(hours(2)));
  EXPECT_EQ(Must(Get(task))->snapshot().attempt_count, 1);
}

TEST_F(PostgresTest, ADelayedTaskFallsDueExpiresAndIsEvicted) {
  StartDurable("retention: {age: 3h}");
  RunClock();
  Pause();
  const TaskRef task = Must(Submit({.queue_timeout = hours(2), .delay = hours(1)}));
  EXPECT_EQ(task->state(), TaskState::kScheduled);
  AgeRows("1h");
  ASSERT_TRUE(Reaches(task, TaskState::kQueued));
  AgeRows("2h");
  EXPECT_EQ(Result(task).failure->reason, FailureReason::kQueueTimeout);
  AgeRows("3h");
  EXPECT_TRUE(Eventually([&] { return api().pools.context().durable->evictions() == 1; }));
  EXPECT_THAT(Get(task), IsRefused(Reason::kUnknownTask));
}

TEST_F(PostgresTest, AReloadChangesNothingIfADurablePoolCannotStart) {
  StartDurable();
  RunClock();
  Config config = api().pools.snapshot()->config;
  config.pools["extra"] = config.pools["default"];
  config.pools["extra"].keep_alive = -seconds(1);  // Only its executor refuses this.
  config.pools["default"].max_size = 9;
  config.handlers.erase("echo");
  EXPECT_FALSE(api().pools.Apply(config).ok());
  EXPECT_EQ(Stats().settings.max_size, 4);
  EXPECT_EQ(api().pools.All().size(), 1);
  EXPECT_EQ(Result(Must(Submit({.handler = "echo"}))).state, TaskState::kSucceeded);
}

TEST_F(PostgresTest, AReasonThatALaterVersionStoredIsShownAsItIs) {
  StartDurable();
  const TaskRef task = Must(Submit({.delay = hours(1)}));
  Sql("INSERT INTO threadmill_attempts SELECT number, 0, NULL, 0, 'NEWER', '', '', '', '' "
      "FROM threadmill_queue");
  EXPECT_EQ(Must(Get(task))->snapshot().failure->ReasonName(), "NEWER");
}

TEST_F(PostgresTest, WhatASharedPoolStatesOfANewTaskIsWhatHappens) {
  std::set<std::string> seen;
  for (unsigned seed = 1; seed <= 25 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    VerdictScenario(seed, url()).Play(seen);
  }
  EXPECT_THAT(seen, testing::IsSupersetOf({"starts ", "queued BUSY", "queued PAUSED", "queued RATE",
                                           "queued MAX_RUNNING", "queued NO_WORKER",
                                           "refused POOL_FULL", "refused KEY_FULL"}));
}

// For ThreadSanitizer above all: every thread of the backend is at work.
TEST_F(PostgresTest, EveryTaskEndsOnceWhileOthersCancelListAndReload) {
  StartDurable();
  constexpr int kEach = 60;
  std::atomic<int> ended = 0;
  const auto act_as_client = [&] {
    for (int i = 0; i < kEach; ++i) {
      const bool cancel = i % 3 == 0;
      const TaskRef task = Must(Submit({.handler = cancel ? "sleep" : "echo", .payload = "1h"}));
      if (cancel) Must(tasks().Cancel(task->id()));
      EXPECT_EQ(Result(task).state, cancel ? TaskState::kCancelled : TaskState::kSucceeded);
      ++ended;
    }
  };
  {
    const std::array clients = {std::jthread(act_as_client), std::jthread(act_as_client)};
    for (int round = 0; ended < 2 * kEach && !HasFailure(); ++round) {
      Config config = api().pools.snapshot()->config;
      config.pools.erase("extra");
      if (round % 2 == 0) config.pools["extra"] = config.pools["default"];
      EXPECT_THAT(api().pools.Apply(config), test::IsOk());
      EXPECT_EQ(Must(tasks().List({}, "", [](const TaskHandle&) { return true; })), "");
      EXPECT_TRUE(Eventually([&, seen = ended.load()] {
        // Enough to end the claimer's short waits, and too little for its poll to find a lost hint.
        clock().Advance(std::chrono::microseconds(10));
        return ended > seen || seen == 2 * kEach;
      }));
    }
  }
  EXPECT_EQ(Sql("SELECT sum(succeeded + unsuccessful) FROM threadmill_counts"), "120");
}

}  // namespace
}  // namespace threadmill::service
