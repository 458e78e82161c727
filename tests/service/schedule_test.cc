// When ticks come, and what a local pool makes of them on the manual clock.
#include <string>
#include <vector>

#include "service/base/background_loop.h"
#include "service/model/timetable.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using testing::ElementsAre;

absl::Time At(const std::string& text) {
  absl::Time time;
  EXPECT_TRUE(absl::ParseTime("%Y-%m-%d %H:%M%Ez", text, &time, nullptr)) << text;
  return time;
}

std::vector<std::string> NextThree(const std::string& line, const std::string& zone_name,
                                   const std::string& after) {
  absl::TimeZone zone;
  EXPECT_TRUE(absl::LoadTimeZone(zone_name, &zone));
  const Cron cron = Must(Cron::Parse(line));
  std::vector<std::string> times;
  for (absl::Time time = At(after); times.size() < 3;) {
    time = cron.Next(time, zone);
    times.push_back(absl::FormatTime("%Y-%m-%d %H:%M%Ez", time, zone));
  }
  return times;
}

TEST(CronTest, AFixedTimeInTheSpringGapRunsJustAfterIt) {
  EXPECT_THAT(
      NextThree("30 2 * * *", "Europe/Berlin", "2027-03-27 00:00+01:00"),
      ElementsAre("2027-03-27 02:30+01:00", "2027-03-28 03:00+02:00", "2027-03-29 02:30+02:00"));
  EXPECT_THAT(
      NextThree("30 * * * *", "Europe/Berlin", "2027-03-28 01:00+01:00"),
      ElementsAre("2027-03-28 01:30+01:00", "2027-03-28 03:30+02:00", "2027-03-28 04:30+02:00"));
}

TEST(CronTest, AFixedTimeInTheAutumnRepeatRunsOnce) {
  EXPECT_THAT(
      NextThree("30 2 * * *", "Europe/Berlin", "2027-10-30 00:00+02:00"),
      ElementsAre("2027-10-30 02:30+02:00", "2027-10-31 02:30+02:00", "2027-11-01 02:30+01:00"));
  EXPECT_THAT(
      NextThree("30 * * * *", "Europe/Berlin", "2027-10-31 02:00+02:00"),
      ElementsAre("2027-10-31 02:30+02:00", "2027-10-31 02:30+01:00", "2027-10-31 03:30+01:00"));
}

TEST(CronTest, AShiftOfHalfAnHourFollowsTheSameRules) {
  EXPECT_THAT(
      NextThree("15 2 * * *", "Australia/Lord_Howe", "2027-10-02 00:00+10:30"),
      ElementsAre("2027-10-02 02:15+10:30", "2027-10-03 02:30+11:00", "2027-10-04 02:15+11:00"));
  EXPECT_THAT(
      NextThree("45 * * * *", "Australia/Lord_Howe", "2027-04-04 01:00+11:00"),
      ElementsAre("2027-04-04 01:45+11:00", "2027-04-04 01:45+10:30", "2027-04-04 02:45+10:30"));
}

TEST(CronTest, ALeapDayComesOnlyInLeapYears) {
  EXPECT_THAT(
      NextThree("0 0 29 FEB *", "UTC", "2090-01-01 00:00+00:00"),
      ElementsAre("2092-02-29 00:00+00:00", "2096-02-29 00:00+00:00", "2104-02-29 00:00+00:00"));
}

TEST(CronTest, ADayThatBeginsWithAStarMustMatchTogetherWithTheWeekday) {
  EXPECT_THAT(
      NextThree("0 0 */2 * sat-sun", "UTC", "2027-01-01 00:00+00:00"),
      ElementsAre("2027-01-03 00:00+00:00", "2027-01-09 00:00+00:00", "2027-01-17 00:00+00:00"));
}

TEST(TimetableTest, OnlyTheLatestOfTheTicksThatHaveComeIsDue) {
  const Timetable times = {.every = absl::Minutes(10)};
  const absl::Time last = At("2027-01-01 00:00+00:00");
  EXPECT_FALSE(times.DueSince(last, last + absl::Minutes(9)));
  const Timetable::Due due =
      times.DueSince(last, last + absl::Minutes(35)).value_or(Timetable::Due());
  EXPECT_EQ(due.latest, last + absl::Minutes(30));
  EXPECT_EQ(due.earlier, 2);
}

TEST(TimetableTest, EachTickOfALongOutageIsCounted) {
  const auto missed = [](const Timetable& times) {
    const absl::Time latest = At("2037-01-01 00:00+00:00");
    const Timetable::Due due =
        times.DueSince(At("2027-01-01 00:00+00:00"), latest + absl::Milliseconds(500))
            .value_or(Timetable::Due());
    EXPECT_EQ(due.latest, latest);
    return due.earlier;
  };
  constexpr int kDays = 3653;
  EXPECT_EQ(missed({.cron = Must(Cron::Parse("@daily"))}), kDays - 1);
  EXPECT_EQ(missed({.cron = Must(Cron::Parse("* * * * *"))}), kDays * 24 * 60 - 1);
  EXPECT_EQ(missed({.every = absl::Hours(24)}), kDays - 1);
  EXPECT_EQ(missed({.every = absl::Seconds(1)}), kDays * 24 * 60 * 60 - 1);
}

TEST(TimetableTest, TheMissedTicksAreThoseThatWouldHaveComeThroughClockChanges) {
  const absl::Time last = At("2027-03-01 05:17+00:00");
  const absl::Time now = At("2027-11-20 16:43+00:00");
  // Their clocks move by an hour, by half an hour, by two hours, and across midnight.
  for (const char* zone :
       {"Europe/Berlin", "Australia/Lord_Howe", "Antarctica/Troll", "America/Nuuk"}) {
    for (const char* line : {"0,30 1-3,23 * * *", "15,45 * * * sat,sun", "0 0 1,28 * wed"}) {
      Timetable times = {.cron = Must(Cron::Parse(line))};
      ASSERT_TRUE(absl::LoadTimeZone(zone, &times.zone));
      Timetable::Due expected = {times.Next(last)};
      while (times.Next(expected.latest) <= now)
        expected = {times.Next(expected.latest), expected.earlier + 1};
      const Timetable::Due due = times.DueSince(last, now).value_or(Timetable::Due());
      EXPECT_EQ(due.latest, expected.latest) << line << " in " << zone;
      EXPECT_EQ(due.earlier, expected.earlier) << line << " in " << zone;
    }
  }
}

using ScheduleTest = ServiceTest;

TEST_F(ScheduleTest, EachTickMakesATaskUnlessTheLastIsUnfinished) {
  Start("schedules: {strict: {every: 1h}, lax: {every: 1h, overlap: allow}}");
  Pause();
  const auto state = [&](const char* name) {
    return *api().pools.snapshot()->schedules.at(name).state->Get();
  };
  ASSERT_TRUE(clock().AwaitDeadline(kPollInterval));
  for (int ticks = 1; ticks <= 3; ++ticks) {
    clock().Advance(hours(1));
    ASSERT_TRUE(clock().AwaitDeadline(kPollInterval));
    EXPECT_EQ(state("lax").submitted, ticks);
    EXPECT_EQ(state("strict").submitted, 1);
    EXPECT_EQ(state("strict").skipped, ticks - 1);
  }
}

TEST_F(ScheduleTest, ADailyScheduleCountsTheTicksOfDaysForWhichTheServerWasSuspended) {
  Start("schedules: {daily: {cron: '@daily'}}");
  ASSERT_TRUE(clock().AwaitDeadline(kPollInterval));
  clock().Advance(hours(10 * 24));
  ASSERT_TRUE(clock().AwaitDeadline(kPollInterval));
  const ScheduleState state = *api().pools.snapshot()->schedules.at("daily").state->Get();
  EXPECT_EQ(state.submitted, 1);
  EXPECT_EQ(state.missed, 9);
}

}  // namespace

}  // namespace threadmill::service
