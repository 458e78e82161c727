#include "service/model/cron.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

constexpr absl::Duration kLargestClockChange = absl::Hours(3);
// 29 February falls on each weekday within this many.
constexpr int kYearsSearched = 41;

}  // namespace

struct Cron::FieldKind {
  std::optional<int> ValueOf(const std::string& word) const {
    const auto named = std::ranges::find(names, word);
    int value = least + static_cast<int>(named - names.begin());
    const bool is_known = named != names.end() || absl::SimpleAtoi(word, &value);
    return is_known && value >= least && value <= most ? std::optional(value) : std::nullopt;
  }

  const char* name;
  int least;
  int most;
  std::vector<std::string> names = {};
};

absl::StatusOr<Cron::Field> Cron::ParseField(const std::string& text, const FieldKind& kind) {
  static const RE2 kItem(R"((?:\*|(\w+)-(\w+))(?:/(\d{1,3}))?|(\w+))");
  Field field = {.values = {}, .is_wild = text.starts_with('*')};
  for (const std::string& item : std::vector<std::string>(absl::StrSplit(text, ','))) {
    std::string from;
    std::string to;
    std::string every;
    std::string only;
    const bool has_shape = RE2::FullMatch(item, kItem, &from, &to, &every, &only);
    if (!only.empty()) from = to = only;
    const std::optional<int> first = from.empty() ? kind.least : kind.ValueOf(from);
    const std::optional<int> last = to.empty()                  ? kind.most
                                    : to == "sun" && from != to ? 7
                                                                : kind.ValueOf(to);
    const int step = every.empty() ? 1 : std::stoi(every);
    if (!has_shape || !first || !last || *first > *last || step == 0 ||
        (to == "sun" && kind.most != 7)) {
      return Invalid("has ", Quoted(item), " as its ", kind.name, "; write a value from ",
                     kind.least, " to ", kind.most,
                     ", a rising range such as 1-5, *, or a range or * with a step, as in */2");
    }
    for (int value = *first; value <= *last; value += step) field.values.set(value);
  }
  return field;
}

absl::StatusOr<Cron> Cron::Parse(const std::string& text) {
  static const std::map<std::string, std::string> kWords = {
      {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"}, {"@monthly", "0 0 1 * *"},
      {"@weekly", "0 0 * * 0"}, {"@daily", "0 0 * * *"},    {"@midnight", "0 0 * * *"},
      {"@hourly", "0 * * * *"}};
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  const std::vector<std::string> words = absl::StrSplit(
      kWords.contains(lower) ? kWords.at(lower) : lower, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (words.size() != 5) {
    return Invalid(
        "is ", Quoted(text),
        "; write a minute, hour, day, month and weekday, as in \"30 2 * * *\", or one of ",
        JoinKeys(kWords));
  }
  Cron cron;
  ASSIGN_OR_RETURN(cron.minutes_, ParseField(words[0], {"minute", 0, 59}));
  ASSIGN_OR_RETURN(cron.hours_, ParseField(words[1], {"hour", 0, 23}));
  ASSIGN_OR_RETURN(cron.days_, ParseField(words[2], {"day", 1, 31}));
  ASSIGN_OR_RETURN(
      cron.months_,
      ParseField(words[3],
                 {"month", 1, 12,
                  absl::StrSplit("jan feb mar apr may jun jul aug sep oct nov dec", ' ')}));
  ASSIGN_OR_RETURN(
      cron.weekdays_,
      ParseField(words[4], {"weekday", 0, 7, absl::StrSplit("sun mon tue wed thu fri sat", ' ')}));
  if (cron.weekdays_.values[7]) cron.weekdays_.values.set(0);
  return cron;
}

// If both the day and the weekday are restricted, either will do.
bool Cron::IsOn(absl::CivilDay day) const {
  const bool has_day = days_.values[day.day()];
  const bool has_weekday = weekdays_.values[(static_cast<int>(absl::GetWeekday(day)) + 1) % 7];
  return months_.values[day.month()] &&
         (days_.is_wild || weekdays_.is_wild ? has_day && has_weekday : has_day || has_weekday);
}

absl::Time Cron::FirstAt(absl::CivilMinute minute, absl::Time after, absl::TimeZone zone) const {
  const absl::TimeZone::TimeInfo times = zone.At(minute);
  const bool follows_clock = minutes_.is_wild || hours_.is_wild ||
                             absl::AbsDuration(times.post - times.pre) >= kLargestClockChange;
  absl::Time time = times.pre;
  if (times.kind == absl::TimeZone::TimeInfo::SKIPPED)
    time = follows_clock ? absl::InfinitePast() : times.trans;
  if (times.kind == absl::TimeZone::TimeInfo::REPEATED && follows_clock && time <= after)
    time = times.post;
  return time > after ? time : absl::InfiniteFuture();
}

// A repeat can put a later hour's first round before an earlier hour's second, so it looks a little
// to either side.
absl::Time Cron::Next(absl::Time after, absl::TimeZone zone) const {
  constexpr int kMargin = 3;
  absl::Time next = absl::InfiniteFuture();
  absl::CivilHour hour = absl::ToCivilHour(after, zone) - kMargin;
  for (absl::CivilHour end(hour.year() + kYearsSearched); hour <= end; ++hour) {
    if (!IsOn(absl::CivilDay(hour))) hour += 23 - hour.hour();
    if (!IsOn(absl::CivilDay(hour)) || !hours_.values[hour.hour()]) continue;
    for (int minute = 0; minute < 60; ++minute) {
      if (minutes_.values[minute])
        next = std::min(next, FirstAt(absl::CivilMinute(hour) + minute, after, zone));
    }
    if (next != absl::InfiniteFuture()) end = std::min(end, hour + kMargin);
  }
  return next;
}

std::int64_t Cron::Count(absl::Time from, absl::Time until, absl::TimeZone zone) const {
  std::int64_t count = 0;
  for (absl::Time start = from; start < until;) {
    const absl::CivilSecond clock = absl::ToCivilSecond(start, zone);
    const absl::CivilHour hour(clock);
    const absl::Time end =
        std::min(until, start + absl::Seconds(absl::CivilSecond(hour + 1) - clock));
    const bool is_near_clock_change =
        zone.At(start - kLargestClockChange).offset != zone.At(end).offset;
    if (is_near_clock_change || end - start < absl::Hours(1)) {
      for (absl::Time time = Next(start - absl::Seconds(1), zone); time < end;
           time = Next(time, zone))
        ++count;
    } else if (IsOn(absl::CivilDay(hour)) && hours_.values[hour.hour()]) {
      count += static_cast<std::int64_t>(minutes_.values.count());
    }
    start = end;
  }
  return count;
}

}  // namespace threadmill::service
