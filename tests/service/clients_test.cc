// The parts that divide the limits between named clients.
#include <limits>

#include "service/api/client_permits.h"
#include "service/api/scope.h"
#include "service/api/wire.h"
#include "service/backends/postgres/admission.h"
#include "tests/service/service_fixture.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {
namespace {

Shares QuarterEach() { return {{{"a", 0.25}, {"b", 0.25}}, 0.5}; }

TEST(SharesTest, APartIsAtLeastOneAndNeverOverflows) {
  constexpr std::int64_t kLargest = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(QuarterEach().Part("a", 100), 25);
  EXPECT_EQ(QuarterEach().Part("removed", 100), 50);
  EXPECT_EQ(QuarterEach().Part("a", 2), 1);
  EXPECT_EQ(QuarterEach().Part("a", 0), 0);
  EXPECT_EQ(Shares().Part("", kLargest), kLargest);
}

TEST(BudgetSharesTest, RepliesThatAClientDoesNotReadKeepOnlyThatClientOut) {
  const Limits limits = {.pending_size = 100};
  Budget budget;
  budget.SetShares(QuarterEach());
  Budget::Charge unread = budget.Hold(1000, "a");
  EXPECT_THAT(budget.Admit(1, limits, "a"), IsRefused(Reason::kKeyFull));
  EXPECT_LT(budget.room(limits, "a"), 0);
  EXPECT_EQ(budget.room(limits, "b"), 25);
  EXPECT_THAT(budget.Admit(25, limits, "b"), test::IsOk());
  EXPECT_THAT(budget.Admit(75, limits), test::IsOk());
  EXPECT_THAT(budget.Admit(76, limits), IsRefused(Reason::kPendingLimit));
  unread = {};
  EXPECT_THAT(budget.Admit(90, limits, "a"), test::IsOk());
}

TEST(SharedQueueSharesTest, AClientIsShedOnlyForItsOwnBacklog) {
  const std::string pool = "p";
  PoolConfig config = {{.queue_capacity = 100}};
  config.max_queue_delay = seconds(1);
  config.shares = QuarterEach();
  const Limits limits;
  const postgres::QueueLimits rule = {pool, config, limits, /*shedding_depth=*/8};
  const auto check = [&rule](const std::string& client) {
    Request request;
    request.SetClient(client);
    return rule.Check(request, {{"a", {.queued = 20}}, {"b", {.queued = 1}}}, 0);
  };
  EXPECT_THAT(check("a"), IsRefused(Reason::kQueueDelay));
  EXPECT_THAT(check("b"), test::IsOk());
}

TEST(ClientPermitsTest, EachClientHasItsOwnAndGetsThemBack) {
  ClientPermits permits;
  ClientPermits::Permit only = permits.Take("a", 1);
  EXPECT_NE(only, nullptr);
  EXPECT_EQ(permits.Take("a", 1), nullptr);
  EXPECT_NE(permits.Take("b", 1), nullptr);
  only = nullptr;
  EXPECT_NE(permits.Take("a", 1), nullptr);
}

using ScopeTest = ServiceTest;

TEST_F(ScopeTest, ARefusalKeepsItsReasonAndLosesTheServersFigures) {
  Start();
  const Scope scope(api().pools, std::make_shared<ClientConfig>(ClientConfig{"a"}));
  const absl::Status full = WithTaskId(Refuse(Reason::kPendingLimit, "it holds 4711 bytes"), "t");
  EXPECT_THAT(scope.Conceal(full), IsRefused(Reason::kPendingLimit));
  EXPECT_EQ(TaskIdOf(scope.Conceal(full)), "t");
  EXPECT_THAT(MessageOf(scope.Conceal(full)), testing::Not(testing::HasSubstr("4711")));
  EXPECT_EQ(Scope(api().pools, nullptr).Conceal(full), full);

  v1::SubmitStreamResponse batch;
  ToWire(full, *batch.add_results()->mutable_refusal());
  scope.Conceal(batch);
  EXPECT_EQ(batch.results(0).refusal().message(), MessageOf(scope.Conceal(full)));
}

}  // namespace
}  // namespace threadmill::service
