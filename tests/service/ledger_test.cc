// What `threadmill work` starts and reports, with no server and no process.
#include "service/cli/work/ledger.h"

#include <memory>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/manual_clock.h"

namespace threadmill::service::work {
namespace {

class LedgerTest : public testing::Test {
 protected:
  // The worker has one slot. It runs the attempt with handle 1, and the one with handle 2 waits.
  void SetUp() override {
    ledger_.Open({"{}"}, /*slots=*/1, [] {});
    v1::WorkResponse response;
    for (const int handle : {1, 2}) {
      v1::Assignment& assignment = *response.add_assignments();
      assignment.set_handle(handle);
      assignment.set_task_id(absl::StrCat("task-", handle));
    }
    ledger_.Apply(response);
    running_ = ledger_.Take(/*as_batch=*/false).at(0);
  }

  Ledger& ledger() { return ledger_; }
  void FinishRunning(AttemptResult result = {}) { ledger_.Finish(*running_, std::move(result)); }

  std::vector<std::uint64_t> HandlesInHello() {
    v1::Hello hello;
    ledger_.Describe(hello);
    std::vector<std::uint64_t> handles;
    for (const v1::HeldAttempt& held : hello.attempts()) handles.push_back(held.handle());
    return handles;
  }

  // Of the next message, which must have exactly one.
  v1::Report TakeOnlyReport() {
    const v1::WorkRequest request = ledger_.TakeRequest(/*is_quiet_allowed=*/false).value();
    EXPECT_EQ(request.reports_size(), 1);
    return request.reports().at(0);
  }

 private:
  test::ManualClock clock_;
  const std::unique_ptr<Spool> spool_ = Spool::Create().value();
  Ledger ledger_{{clock_, *spool_, /*takes_files=*/false, [] {}}};
  const Attempt* running_ = nullptr;
};

TEST_F(LedgerTest, AWaitingAttemptStartsOnceASlotIsFree) {
  EXPECT_THAT(ledger().Take(/*as_batch=*/false), testing::IsEmpty());
  FinishRunning();
  EXPECT_EQ(ledger().Take(/*as_batch=*/false).at(0)->task_id, "task-2");
}

TEST_F(LedgerTest, AResultIsHeldUntilItIsAcknowledged) {
  FinishRunning();
  EXPECT_EQ(TakeOnlyReport().end(), v1::ATTEMPT_END_SUCCEEDED);
  EXPECT_THAT(HandlesInHello(), testing::ElementsAre(1, 2));
  v1::WorkResponse response;
  response.add_acknowledged(1);
  ledger().Apply(response);
  EXPECT_THAT(HandlesInHello(), testing::ElementsAre(2));
}

TEST_F(LedgerTest, ARecallReturnsOnlyTheAttemptsThatHaveNotStarted) {
  v1::WorkResponse response;
  response.add_recalled(1);
  response.add_recalled(2);
  ledger().Apply(response);
  const v1::Report report = TakeOnlyReport();
  EXPECT_EQ(report.handle(), 2U);
  EXPECT_EQ(report.end(), v1::ATTEMPT_END_RETURNED);
  EXPECT_FALSE(ledger().Disconnect());
}

TEST_F(LedgerTest, TheHelloAfterALostConnectionListsOnlyTheStartedAttempts) {
  EXPECT_TRUE(ledger().Disconnect());
  EXPECT_THAT(HandlesInHello(), testing::ElementsAre(1));
  EXPECT_FALSE(ledger().Disconnect());
}

TEST_F(LedgerTest, AnAttemptThatIsReturnedBetweenConnectionsIsNotInTheHello) {
  ledger().Disconnect();
  FinishRunning({.is_unserved = true});
  EXPECT_FALSE(ledger().holds_attempts());
  EXPECT_THAT(HandlesInHello(), testing::IsEmpty());
}

}  // namespace
}  // namespace threadmill::service::work
