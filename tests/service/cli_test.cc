// The command line's parts that need no server.
#include "service/cli/client.h"
#include "service/cli/commands/requests.h"
#include "service/cli/map/outputs.h"
#include "service/cli/map/throttle.h"
#include "service/cli/render/console.h"
#include "service/cli/render/dashboard.h"
#include "service/cli/render/describe.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

int FillWindow(Throttle& throttle) {
  int sent = 0;
  for (; throttle.has_room(); ++sent) throttle.Sent();
  return sent;
}

TEST(ThrottleTest, ARefusalShrinksTheWindowWhichDoublesBackAfterAPause) {
  Throttle throttle(8);
  const Deadline start;
  EXPECT_EQ(FillWindow(throttle), 8);
  for (int i = 0; i < 6; ++i) throttle.Refused(start);
  throttle.WidenIfDue(start + milliseconds(79));
  EXPECT_EQ(FillWindow(throttle), 0);
  throttle.Answered();
  EXPECT_EQ(FillWindow(throttle), 1);
  throttle.WidenIfDue(start + milliseconds(100));
  EXPECT_EQ(FillWindow(throttle), 2);
  throttle.WidenIfDue(start + milliseconds(200));
  EXPECT_EQ(FillWindow(throttle), 4);
  EXPECT_EQ(throttle.next_widening(), kNever);
}

TEST(ThrottleTest, ThePauseGrowsToTwoSecondsWhileNothingEnds) {
  Throttle throttle(1);
  Deadline now;
  for (const int most : {100, 200, 400, 800, 1600, 2000, 2000}) {
    ASSERT_EQ(FillWindow(throttle), 1);
    throttle.Refused(now);
    EXPECT_GE(throttle.next_widening() - now, milliseconds(most * 4 / 5));
    EXPECT_LE(throttle.next_widening() - now, milliseconds(most));
    throttle.WidenIfDue(now = throttle.next_widening());
  }
}

TEST(DashboardTest, TheRateIsOfOneProcessBetweenTwoSamples) {
  Dashboard dashboard;
  const auto rate_after = [&](const char* instance, int completed, int second) {
    v1::StatsResponse stats;
    stats.set_instance(instance);
    stats.add_pools()->set_completed_task_count(completed);
    dashboard.Add(stats, Deadline(seconds(second)));
    return dashboard.Render({}).back();
  };
  EXPECT_THAT(rate_after("a", 100, 10), testing::Not(testing::HasSubstr("/s")));
  EXPECT_THAT(rate_after("a", 150, 12), testing::HasSubstr(" 25/s"));
  EXPECT_THAT(rate_after("b", 900, 13), testing::Not(testing::HasSubstr("/s")));
  EXPECT_THAT(dashboard.Render({.rows = 2}).back(), testing::StartsWith("No room for 1 pool"));
}

TEST(OrderedOutputTest, EarlyOutputsWaitAndPastTheMemoryLimitComeBackFromDisk) {
  OrderedOutput output;
  const std::string large(32 * kMiB, 'x');
  ASSERT_THAT(output.Add(1, large), test::IsOk());
  ASSERT_THAT(output.Add(2, "c"), test::IsOk());
  EXPECT_TRUE(output.is_full());
  EXPECT_FALSE(output.can_flush());
  ASSERT_THAT(output.Add(0, "a"), test::IsOk());
  testing::internal::CaptureStdout();
  const absl::Status flushed = output.Flush();
  EXPECT_TRUE(testing::internal::GetCapturedStdout() == "a" + large + "c");
  EXPECT_THAT(flushed, test::IsOk());
  EXPECT_FALSE(output.is_full());
}

TEST(TableTest, CellsAreAlignedAndCannotCommandTheTerminal) {
  Table table("<>");
  table.Add({"a", "1"});
  table.Add({"\x1b\n", "100"});
  EXPECT_EQ(table.Take(), "a           1\n\\u001b\\n  100\n");
}

TEST(RequestsTest, FlagsBecomeFieldsAndAMistakeNamesItsFlag) {
  const v1::SubmitRequest request =
      Must(ReadTask({"h", {"a=b=c"}, /*timeout=*/"1m30s", {}, {}, /*priority=*/"-3"}));
  EXPECT_EQ(request.params().at("a"), "b=c");
  EXPECT_EQ(request.timeout().seconds(), 90);
  EXPECT_FALSE(request.has_delay());
  EXPECT_EQ(request.priority(), -3);
  const auto names = [](const char* flag) {
    return test::FailsWith(absl::StatusCode::kInvalidArgument, flag);
  };
  EXPECT_THAT(ReadTask({"h", {"a=1", "a=2"}, {}, {}, {}, {}}), names("--param gives"));
  EXPECT_THAT(ReadTask({"h", {}, {}, {}, /*delay=*/"5", {}}), names("--delay is"));
  EXPECT_THAT(ReadUpdate({.settings = {{"growth", "fast"}}}), names("--growth is"));
}

TEST(ClientTest, AnErrorKeepsItsReasonWhateverItsTextSays) {
  v1::Refusal refusal;
  refusal.set_message("task \"(UNKNOWN_TASK)\" cannot be read");
  refusal.set_reason("STORE_UNAVAILABLE");
  EXPECT_THAT(AsError(refusal), IsRefused(Reason::kStoreUnavailable));
}

TEST(DescribeTest, NumbersAndStatesAreWrittenForPeople) {
  EXPECT_EQ(Rounded(0.25) + " " + Rounded(840.4) + " " + Rounded(12345), "0.25 840 12.3k");
  EXPECT_EQ(Word(v1::TASK_STATE_TIMED_OUT), "timed_out");
  EXPECT_EQ(Word(*v1::TaskState_descriptor(), 99), "99");
}

}  // namespace
}  // namespace threadmill::service
