// The operations, through a fake transport.
#include <set>

#include "service/api/wire.h"
#include "tests/service/fake_transport.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class ApiTest : public ServiceTest {
 protected:
  std::unique_ptr<FakeCall> Open(const std::string& name, const std::string& authorization = "") {
    return std::make_unique<FakeCall>(api(), *loop_, *FindOperation(name), authorization);
  }
  std::unique_ptr<FakeCall> Send(const std::string& name,
                                 const google::protobuf::Message& request) {
    std::unique_ptr<FakeCall> call = Open(name);
    call->Write(request.SerializeAsString());
    return call;
  }
  std::unique_ptr<FakeCall> GetWithin(const TaskRef& task, Duration wait) {
    v1::GetTaskRequest request;
    request.set_id(task->id());
    *request.mutable_wait_timeout() = ToWire(wait);
    return Send("GetTask", request);
  }
  void Advance(Duration span) {
    clock().Advance(span);
    loop_->RunUntilIdle();
  }

  static v1::SubmitRequest Waiting(const std::string& payload = "") {
    v1::SubmitRequest request;
    request.set_wait(true);
    request.set_payload(payload);
    return request;
  }
  static std::string Batch(int count, const v1::SubmitRequest& item) {
    v1::SubmitStreamRequest batch;
    for (int i = 0; i < count; ++i) *batch.add_items() = item;
    return batch.SerializeAsString();
  }

  FakeLoop& loop() { return *loop_; }

 private:
  const std::shared_ptr<FakeLoop> loop_ = std::make_shared<FakeLoop>(clock());
};

TEST(OperationsTest, EveryMethodOfTheContractIsRegisteredOnce) {
  const auto* service = v1::Task::descriptor()->file()->service(0);
  std::multiset<std::string> declared;
  std::multiset<std::string> registered;
  for (int i = 0; i < service->method_count(); ++i) declared.emplace(service->method(i)->name());
  for (const Operation& operation : AllOperations()) registered.emplace(operation.name);
  EXPECT_EQ(registered, declared);
}

TEST(AccessTest, EachLevelAdmitsItsOwnTokensAndThoseAbove) {
  AuthConfig auth;
  EXPECT_THAT(Authorize(Access::kAdmin, "", auth), test::IsOk());
  auth.operators.Add("client");
  EXPECT_THAT(Authorize(Access::kAdmin, "Bearer client", auth), test::IsOk());
  auth.admins.Add("admin");
  EXPECT_THAT(Authorize(Access::kAnyone, "", auth), test::IsOk());
  EXPECT_THAT(Authorize(Access::kClient, "bearer  admin ", auth), test::IsOk());
  EXPECT_THAT(Authorize(Access::kAdmin, "Bearer client", auth), IsRefused(Reason::kNotAdmin));
  for (const char* wrong : {"", "client", "Basic client", "Bearer clien"}) {
    EXPECT_THAT(Authorize(Access::kClient, wrong, auth), IsRefused(Reason::kBadToken)) << wrong;
  }
}

TEST(RetryAfterTest, DoublesUpToFourSecondsAndOnlyForAFullServer) {
  const absl::Status full = Refuse(Reason::kPoolFull, "full");
  for (const auto& [earlier, most] : {std::pair{-5, 250}, {0, 250}, {2, 1000}, {1000, 4000}}) {
    EXPECT_THAT(RetryAfter(full, earlier),
                testing::Optional(testing::AllOf(testing::Ge(milliseconds(most * 4 / 5)),
                                                 testing::Le(milliseconds(most)))));
  }
  EXPECT_EQ(RetryAfter(PoolShutDown("p"), 0), std::nullopt);
}

TEST_F(ApiTest, ACallWithoutAccessIsRefusedBeforeItsRequestIsRead) {
  Start();
  Config config = api().pools.snapshot()->config;
  config.auth.operators.Add("client");
  ASSERT_THAT(api().pools.Apply(config), test::IsOk());
  for (const Operation& operation : AllOperations()) {
    const auto refused = Open(operation.name);
    EXPECT_THAT(refused->status(), testing::Optional(IsRefused(Reason::kBadToken)));
    EXPECT_FALSE(refused->is_receiving());
    EXPECT_TRUE(Open(operation.name, "Bearer client")->is_receiving());
  }
}

TEST_F(ApiTest, AReplyCountsAgainstTheBudgetUntilItIsSent) {
  Start();
  const auto call = Send("Submit", Waiting("12345"));
  ASSERT_TRUE(loop().RunUntil([&] { return call->has_reply(); }));
  EXPECT_EQ(api().budget.used().bytes, 5);
  EXPECT_EQ(call->Read<v1::SubmitResponse>().task().output(), "12345");
  EXPECT_EQ(api().budget.used().count, 0);
}

TEST_F(ApiTest, AWaitingCallerThatLeavesCancelsItsTask) {
  Start();
  Pause();
  const auto call = Send("Submit", Waiting());
  EXPECT_EQ(Stats().queue_depth, 1);
  call->Leave();
  loop().RunUntilIdle();
  EXPECT_EQ(Stats().queue_depth, 0);
  EXPECT_FALSE(call->status());
}

TEST_F(ApiTest, GetTaskShowsTheTaskAsItStandsWhenItsWaitRunsOut) {
  Start();
  Pause();
  const auto call = GetWithin(Must(Submit({})), hours(1));
  Advance(hours(1) - milliseconds(1));
  EXPECT_FALSE(call->status());
  Advance(milliseconds(1));
  EXPECT_EQ(call->Read<v1::GetTaskResponse>().task().state(), v1::TASK_STATE_QUEUED);
}

TEST_F(ApiTest, AWaitLeavesNoTimerHoweverItEnds) {
  Start("{limits: {pending_size: 20KiB}, retention: {count: 0}}");
  Pause();
  const TaskRef task = Must(Submit({.payload = std::string(17 * kKiB, 'x')}));
  const auto left = GetWithin(task, hours(1));
  const auto refused = GetWithin(task, hours(1));
  EXPECT_EQ(clock().timer_count(), 2);
  left->Leave();
  const Budget::Charge unsent_replies = api().budget.Hold(kMiB);
  Pause(false);
  ASSERT_TRUE(loop().RunUntil([&] { return refused->status().has_value(); }));
  EXPECT_THAT(*refused->status(), IsRefused(Reason::kPendingLimit));
  EXPECT_EQ(clock().timer_count(), 0);
}

TEST_F(ApiTest, ShutdownAnswersWhenThePoolTerminatesOrItsWaitRunsOut) {
  Start();
  Must(Submit({.delay = hours(2)}));
  v1::ShutdownRequest request;
  *request.mutable_wait_timeout() = ToWire(hours(1));
  const auto impatient = Send("Shutdown", request);
  *request.mutable_wait_timeout() = ToWire(hours(3));
  const auto patient = Send("Shutdown", request);
  ASSERT_TRUE(loop().RunUntil([&] { return clock().timer_count() == 3; }));
  Advance(hours(1));
  EXPECT_EQ(impatient->Read<v1::ShutdownResponse>().pools(0).run_state(), v1::RUN_STATE_SHUTDOWN);
  Advance(hours(1));
  EXPECT_EQ(patient->Read<v1::ShutdownResponse>().pools(0).run_state(), v1::RUN_STATE_TERMINATED);
}

TEST_F(ApiTest, LargeRequestsAreReceivedAFewAtATimeAndStalledOnesStopCounting) {
  Start("limits: {pending_size: 1MiB}");
  std::vector<std::unique_ptr<FakeCall>> calls(7);
  for (auto& call : calls) call = Open("Submit");
  EXPECT_EQ(std::ranges::count(calls, true, &FakeCall::is_receiving), 4);
  EXPECT_TRUE(Open("Stats")->is_receiving());
  calls[4]->Leave();
  calls[0]->Write("");
  EXPECT_TRUE(calls[5]->is_receiving());
  for (int i = 0; i < 4; ++i) Advance(milliseconds(200));
  EXPECT_FALSE(calls[6]->is_receiving());
  Advance(milliseconds(200));
  EXPECT_TRUE(calls[6]->is_receiving());
}

TEST_F(ApiTest, AStreamTakesNoItemPastItsWindowUntilResultsAreSent) {
  Start("pools: {default: {queue_capacity: unbounded}}");
  const auto call = Open("SubmitStream");
  call->Write(Batch(5000, Waiting()));
  ASSERT_TRUE(loop().RunUntil([&] { return Stats().completed_task_count >= 4096; }));
  EXPECT_EQ(Stats().task_count, 4096);
  std::set<std::int64_t> answered;
  while (answered.size() < 5000) {
    const auto batch = call->Read<v1::SubmitStreamResponse>();
    for (const auto& result : batch.results()) EXPECT_TRUE(answered.insert(result.index()).second);
  }
  call->CloseWriting();
  EXPECT_THAT(call->status(), testing::Optional(test::IsOk()));
}

TEST_F(ApiTest, ABusyStreamHoldsAResultBackForFourMillisecondsAtMost) {
  Start();
  v1::SubmitRequest slow = Waiting();
  slow.mutable_delay()->set_seconds(3600);
  const auto call = Open("SubmitStream");
  call->Write(Batch(64, slow) + Batch(1, Waiting()));
  EXPECT_EQ(call->Read<v1::SubmitStreamResponse>().results(0).index(), 64);
  call->Write(Batch(1, Waiting()));
  ASSERT_TRUE(loop().RunUntil([&] { return Stats().completed_task_count == 2; }));
  EXPECT_FALSE(call->has_reply());
  Advance(milliseconds(4));
  EXPECT_EQ(call->Read<v1::SubmitStreamResponse>().results(0).index(), 65);
  call->Leave();
}

TEST_F(ApiTest, AnItemThatIsRefusedForItsPayloadSaysSo) {
  Start("limits: {payload_size: 1}");
  v1::SubmitRequest unknown;
  unknown.set_handler("nobody");
  const auto call = Open("SubmitStream");
  call->Write(Batch(1, Waiting("xx")) + Batch(1, unknown));
  const auto batch = call->Read<v1::SubmitStreamResponse>();
  ASSERT_EQ(batch.results_size(), 2);
  EXPECT_EQ(batch.results(0).refusal().field(), "payload");
  EXPECT_EQ(batch.results(1).refusal().field(), "");
}

}  // namespace
}  // namespace threadmill::service
