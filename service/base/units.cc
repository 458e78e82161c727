#include "service/base/units.h"

#include <cmath>
#include <map>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {

absl::StatusOr<Duration> ParseDuration(const std::string& text) {
  static const RE2 kShape(R"(\s*([\d.]+\s*[a-z]+\s*)+)");
  std::string compact = absl::AsciiStrToLower(text);
  const bool has_units = RE2::FullMatch(compact, kShape);
  std::erase_if(compact, absl::ascii_isspace);
  static const RE2 kDays(R"((\d+(?:\.\d+)?)d(.*))");
  double days = 0;
  if (std::string rest; RE2::FullMatch(compact, kDays, &days, &rest)) compact = rest + "0s";
  absl::Duration duration;
  if (!has_units || !absl::ParseDuration(compact, &duration)) {
    return Invalid("is ", Quoted(text),
                   "; write a duration with units (d, h, m, s, ms, us), such as 30s or 1m30s");
  }
  duration += days * absl::Hours(24);
  if (duration > absl::FromChrono(kLongestDuration)) {
    return Invalid("is ", Quoted(text), "; the longest duration is ",
                   FormatDuration(kLongestDuration));
  }
  return absl::ToChronoNanoseconds(duration);
}

absl::StatusOr<std::int64_t> ParseSize(const std::string& text) {
  static const RE2 kShape(R"(\s*(\d{1,15}(?:\.\d+)?)\s*([kmgti]*)b?\s*)");
  static const std::map<std::string, double> kUnits = {
      {"", 1},      {"k", 1e3},   {"m", 1e6},   {"g", 1e9},         {"t", 1e12},
      {"ki", kKiB}, {"mi", kMiB}, {"gi", kGiB}, {"ti", kKiB * kGiB}};
  constexpr double kLargest = 1e18;
  double number = 0;
  std::string unit;
  if (!RE2::FullMatch(absl::AsciiStrToLower(text), kShape, &number, &unit) ||
      !kUnits.contains(unit) || number * kUnits.at(unit) > kLargest) {
    return Invalid("is ", Quoted(text),
                   "; write a size in B, KiB, MiB, GiB, KB, MB or GB, such as 64MiB");
  }
  return static_cast<std::int64_t>(number * kUnits.at(unit));
}

absl::StatusOr<double> ParseRate(const std::string& text) {
  static const RE2 kShape(R"(\s*(\d{1,15}(?:\.\d+)?)\s*/\s*([a-z]+)\s*)");
  static const std::map<std::string, double> kSeconds = {{"s", 1},    {"sec", 1},    {"second", 1},
                                                         {"m", 60},   {"min", 60},   {"minute", 60},
                                                         {"h", 3600}, {"hour", 3600}};
  double count = 0;
  std::string unit;
  if (!RE2::FullMatch(absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"_", ""}}), kShape, &count,
                      &unit) ||
      !kSeconds.contains(unit)) {
    return Invalid("is ", Quoted(text),
                   "; write a count for a second, a minute or an hour, such as 100/s, 500/m or "
                   "1000/h, or the word none");
  }
  const double rate = count / kSeconds.at(unit);
  if (rate >= kLeastRate && rate <= kMostRate) return rate;
  if (rate > 0) return Invalid("is ", Quoted(text), "; write from 0.04/h to 10000000/s");
  return Invalid("is ", Quoted(text),
                 ", which would start nothing; write none for no limit, or pause the pool");
}

std::string FormatRate(double per_second) {
  const auto is_whole = [](double count) { return std::abs(count / std::round(count) - 1) < 1e-9; };
  for (const auto& [seconds, unit] : {std::pair{1, "/s"}, {60, "/m"}, {3600, "/h"}}) {
    if (is_whole(per_second * seconds))
      return absl::StrCat(std::llround(per_second * seconds), unit);
  }
  return absl::StrCat(per_second, "/s");
}

std::string FormatDuration(Duration duration) {
  return absl::FormatDuration(absl::FromChrono(duration));
}

}  // namespace threadmill::service
