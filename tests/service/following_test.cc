// Run and WatchTask, through a fake transport.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "service/api/upload.h"
#include "tests/service/fake_transport.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class FollowingTest : public ServiceTest {
 protected:
  using Client = std::unique_ptr<FakeCall>;
  using Events = std::vector<std::string>;

  FollowingTest() {
    std::array<int, 2> ends = {};
    EXPECT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    script_output_ = Must(Fd::From(ends[0], "pipe"));
    script_input_ = Must(Fd::From(ends[1], "pipe"));
  }

  // The default handler is a shell that runs each line given to `Do`. It may be retried once.
  void StartWithShell(const std::string& more = "") {
    Start(absl::StrCat(R"(
handlers:
  echo: {builtin: echo}
  default:
    retry: {max_attempts: 2, initial_backoff: 1s}
    progress_pattern: '(\d+)%'
    command: [sh, -c, 'while read -r line; do eval "$line"; done < /proc/)",
                       getpid(), "/fd/", script_output_.get(), "']\n", more));
  }
  void Do(const std::string& line) {
    EXPECT_THAT(WriteAll(script_input_.get(), "pipe", line + "\n"), test::IsOk());
  }

  Client OpenRun(Delivery delivery = Delivery::kLive, std::int64_t declared_size = 0) {
    Operation run = *FindOperation("Run");
    run.make_call = [=](const CallContext& context) {
      return operations::Run(context, delivery, declared_size);
    };
    return std::make_unique<FakeCall>(api(), *loop_, run, "");
  }
  // A Run that has sent all of its request.
  Client RunWhole(const std::string& handler, const std::string& payload = "",
                  Delivery delivery = Delivery::kLive) {
    Client call = OpenRun(delivery);
    call->Write(First(handler, payload));
    call->CloseWriting();
    return call;
  }
  Client Watch(const std::string& id, v1::WatchTaskRequest request = {}) {
    auto call = std::make_unique<FakeCall>(api(), *loop_, *FindOperation("WatchTask"), "");
    request.set_id(id);
    call->Write(request.SerializeAsString());
    return call;
  }

  static std::string First(const std::string& handler, const std::string& payload = "") {
    v1::RunRequest message;
    message.mutable_request()->set_handler(handler);
    message.mutable_request()->set_payload(payload);
    message.mutable_request()->set_cancel_on_leave(true);
    return message.SerializeAsString();
  }
  static std::string Piece(const std::string& payload) {
    v1::RunRequest message;
    message.set_payload(payload);
    return message.SerializeAsString();
  }
  static v1::WatchTaskRequest From(int attempt, int output_offset, int log_offset = 0) {
    v1::WatchTaskRequest request;
    request.set_attempt(attempt);
    request.set_output_offset(output_offset);
    request.set_log_offset(log_offset);
    return request;
  }

  // The next event, in words. An output is "<attempt>@<offset> <bytes, or how many>". The replies
  // of both methods are alike on the wire.
  static std::string Next(const Client& call) {
    const v1::TaskEvent event = call->Read<v1::RunResponse>().event();
    if (event.has_task()) return Word(*v1::TaskState_descriptor(), event.task().state());
    if (event.has_log()) return "log " + event.log();
    if (event.has_progress()) return absl::StrCat("progress ", event.progress().fraction());
    const std::string& data = event.output().data();
    return absl::StrCat(event.output().attempt(), "@", event.output().offset(), " ",
                        data.size() > 100 ? absl::StrCat(data.size(), " bytes") : data);
  }
  // The events up to the call's end, which must be a success.
  Events Rest(const Client& call) {
    Events events;
    while (loop_->RunUntil([&] { return call->has_reply() || call->status(); }) &&
           call->has_reply())
      events.push_back(Next(call));
    EXPECT_THAT(call->status(), testing::Optional(test::IsOk()));
    return events;
  }
  static void SkipTo(const Client& call, const std::string& event) {
    while (Next(call) != event) {
    }
  }
  absl::Status EndOf(const Client& call) {
    EXPECT_TRUE(loop_->RunUntil([&] { return call->status().has_value(); }));
    return call->status().value_or(absl::OkStatus());
  }
  static auto IsInvalid(const char* words) {
    return test::FailsWith(absl::StatusCode::kInvalidArgument, words);
  }

  void BeginExit() {
    api().closing = true;
    api().events.Publish(Event::kClosing);
    loop_->RunUntilIdle();
  }
  FakeLoop& loop() { return *loop_; }

 private:
  const std::shared_ptr<FakeLoop> loop_ = std::make_shared<FakeLoop>(clock());
  Fd script_output_;
  Fd script_input_;
};

TEST_F(FollowingTest, RunSubmitsItsPiecesAsOnePayloadAtTheHalfClose) {
  Start();
  Pause();
  const Client call = OpenRun();
  call->Write(First("echo", "a"));
  call->Write(Piece("bc"));
  EXPECT_EQ(Stats().queue_depth, 0);
  call->CloseWriting();
  EXPECT_EQ(Next(call), "queued");
  Pause(false);
  EXPECT_THAT(Rest(call), testing::IsSupersetOf({"1@0 abc", "succeeded"}));
}

TEST_F(FollowingTest, RunTakesItsRequestInTheFirstMessageAlone) {
  Start();
  for (const Events& messages : {Events{}, {Piece("a")}, {First("echo"), First("echo")}}) {
    const Client call = OpenRun();
    for (const std::string& message : messages) call->Write(message);
    if (messages.empty()) call->CloseWriting();
    EXPECT_THAT(EndOf(call), IsInvalid("first message"));
  }
}

TEST_F(FollowingTest, RunIsRefusedAtItsFirstMessageIfItsTaskWouldBe) {
  Start("pools: {default: {core_size: 1, queue_capacity: 1}}");
  const auto refusal_of = [this](const std::string& handler) {
    const Client call = OpenRun();
    call->Write(First(handler));
    return EndOf(call);
  };
  EXPECT_THAT(refusal_of("nobody"), IsRefused(Reason::kUnknownHandler));
  Pause();
  Must(Submit({}));
  EXPECT_THAT(refusal_of("echo"), IsRefused(Reason::kPoolFull));
  Must(api().pools.Shutdown("", /*now=*/true));
  EXPECT_THAT(refusal_of("echo"), IsRefused(Reason::kPoolShutDown));
}

TEST_F(FollowingTest, RunRefusesAPayloadOnceItIsKnownToBeTooLarge) {
  StartWithShell("limits: {payload_size: 4, stream_size: 8}");
  const Client growing = OpenRun();
  growing->Write(First("default", "12345678"));
  EXPECT_FALSE(growing->status());
  growing->Write(Piece("9"));
  EXPECT_THAT(EndOf(growing), IsInvalid("stream_size"));
  const Client declared = OpenRun(Delivery::kLive, /*declared_size=*/9);
  declared->Write(First("default"));
  EXPECT_THAT(EndOf(declared), IsInvalid("stream_size"));
}

TEST_F(FollowingTest, ALargeUploadWaitsInTheSpoolAndLeavesNothingIfItIsAbandoned) {
  Start();
  constexpr std::int64_t kSize = Upload::kLargestInMemory + 1;
  Client call = OpenRun();
  call->Write(First("echo", std::string(kSize, 'x')));
  ASSERT_TRUE(loop().RunUntil([this] { return api().spool.used() == kSize; }));
  call.reset();
  EXPECT_TRUE(loop().RunUntil([this] { return api().spool.used() == 0; }));
  EXPECT_EQ(Stats().task_count, 0);
}

TEST_F(FollowingTest, ASubmitterThatLeavesCancelsItsTaskButAWatcherDoesNot) {
  Start();
  Pause();
  const Client run = RunWhole("echo");
  const std::string id = run->Read<v1::RunResponse>().event().task().id();
  Watch(id)->Leave();
  EXPECT_EQ(Stats().queue_depth, 1);
  run->Leave();
  EXPECT_EQ(Rest(Watch(id)), Events{"cancelled"});
}

TEST_F(FollowingTest, AnExitEndsAnUploadButLetsAFollowedTaskFinish) {
  Start();
  Pause();
  const Client uploading = OpenRun();
  const Client following = RunWhole("echo");
  BeginExit();
  EXPECT_THAT(EndOf(uploading), IsRefused(Reason::kPoolShutDown));
  Pause(false);
  EXPECT_EQ(Rest(following).back(), "succeeded");
}

TEST_F(FollowingTest, AReloadThatTakesAccessAwayEndsTheCall) {
  Start();
  Pause();
  const Client uploading = OpenRun();
  const Client watching = Watch(Must(Submit({}))->id());
  EXPECT_EQ(Next(watching), "queued");
  Config config = api().pools.snapshot()->config;
  config.auth.operators.Add("client");
  ASSERT_THAT(api().pools.Apply(config), test::IsOk());
  EXPECT_THAT(EndOf(uploading), IsRefused(Reason::kBadToken));
  EXPECT_THAT(EndOf(watching), IsRefused(Reason::kBadToken));
}

TEST_F(FollowingTest, ACallForTheAdmissionEndsAtOnceAndItsTaskGoesOn) {
  Start();
  Pause();
  EXPECT_EQ(Rest(RunWhole("echo", "abc", Delivery::kAdmission)), Events{"queued"});
  EXPECT_EQ(Stats().queue_depth, 1);
}

TEST_F(FollowingTest, ACallForTheResultGetsTheEndedTaskAndThenItsOutput) {
  Start();
  Pause();
  const Client call = RunWhole("echo", "abc", Delivery::kResult);
  EXPECT_FALSE(call->has_reply());
  Pause(false);
  EXPECT_EQ(Rest(call), (Events{"succeeded", "1@0 abc"}));
}

TEST_F(FollowingTest, AWatcherGetsOutputLogAndProgressAsTheyHappen) {
  StartWithShell();
  const Client call = Watch(Must(Submit({}))->id());
  SkipTo(call, "running");
  Do("printf one");
  EXPECT_EQ(Next(call), "1@0 one");
  Do("echo 50% >&2");
  EXPECT_THAT((Events{Next(call), Next(call)}),
              testing::UnorderedElementsAre("progress 0.5", "log 50%\n"));
  Do("printf two");
  EXPECT_EQ(Next(call), "1@3 two");
  Do("exit");
  EXPECT_EQ(Rest(call), Events{"succeeded"});
}

TEST_F(FollowingTest, ARetryTellsAWatcherThatTheOutputStartsAgain) {
  StartWithShell();
  const TaskRef task = Must(Submit({}));
  const Client call = Watch(task->id());
  Do("printf wrong");
  SkipTo(call, "1@0 wrong");
  Do("exit 1");
  SkipTo(call, "scheduled");
  clock().Advance(seconds(1));
  SkipTo(call, "2@0 ");
  Do("printf right; exit");
  EXPECT_THAT(Rest(call), testing::IsSupersetOf({"2@0 right", "succeeded"}));
}

TEST_F(FollowingTest, AWatcherResumesAtItsOffsetsUnlessTheAttemptIsAnother) {
  StartWithShell();
  const TaskRef task = Must(Submit({}));
  Do("printf 0123456789; printf abcd >&2; exit");
  Result(task);
  EXPECT_EQ(Rest(Watch(task->id(), From(1, 4, 3))),
            (Events{"succeeded", "log d", "1@4 456789", "succeeded"}));
  EXPECT_EQ(Rest(Watch(task->id(), From(7, 4, 4))),
            (Events{"succeeded", "1@0 ", "1@0 0123456789", "succeeded"}));
  EXPECT_EQ(Rest(Watch(task->id(), From(1, 10, 4))), Events{"succeeded"});
}

TEST_F(FollowingTest, AWatchNeedsAKnownTaskAndOffsetsFromZero) {
  Start();
  const std::string id = Must(Submit({}))->id();
  EXPECT_THAT(EndOf(Watch(id + "0")), IsRefused(Reason::kUnknownTask));
  EXPECT_THAT(EndOf(Watch(id, From(1, -1))), IsInvalid("output_offset"));
  EXPECT_THAT(EndOf(Watch(id, From(1, 0, -1))), IsInvalid("log_offset"));
}

TEST_F(FollowingTest, ACallerThatDoesNotReadHoldsUpNoTaskAndLaterGetsAllInChunks) {
  StartWithShell();
  Pause();
  const Client call = RunWhole("default");
  ASSERT_TRUE(loop().RunUntil([&] { return call->has_reply(); }));
  Pause(false);
  Do("head -c 2097352 /dev/zero; exit");
  ASSERT_TRUE(Eventually([this] { return Stats().completed_task_count == 1; }));
  EXPECT_EQ(Next(call), "queued");
  EXPECT_THAT(Rest(call), testing::IsSupersetOf({"1@0 1048576 bytes", "1@1048576 1048576 bytes",
                                                 "1@2097152 200 bytes", "succeeded"}));
}

TEST_F(FollowingTest, ALargeResultIsNotCopiedForAWatcherWhileUnsentRepliesArePastTheLimit) {
  Start("limits: {pending_size: 1MiB}");
  const TaskRef large = Must(Submit({.payload = std::string(kSmallResult + 1, 'x')}));
  const TaskRef small = Must(Submit({.payload = "x"}));
  Result(large);
  Result(small);
  const Budget::Charge unsent = api().budget.Hold(kMiB + 1);
  EXPECT_THAT(EndOf(Watch(large->id())), IsRefused(Reason::kPendingLimit));
  EXPECT_THAT(Rest(Watch(small->id())), testing::Contains("1@0 x"));
}

}  // namespace
}  // namespace threadmill::service
