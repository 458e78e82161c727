// Durations, sizes and rates as people write them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// Anything longer is taken for a mistake, in the configuration and in requests alike.
inline constexpr Duration kLongestDuration = std::chrono::hours(366 * 24);

// A second. The least is about one a day.
inline constexpr double kLeastRate = 1e-5;
inline constexpr double kMostRate = 1e7;

inline constexpr std::int64_t kKiB = 1024;
inline constexpr std::int64_t kMiB = 1024 * kKiB;
inline constexpr std::int64_t kGiB = 1024 * kMiB;

// Errors read on from a name: "keep_alive" + " " + "is ...".
absl::StatusOr<Duration> ParseDuration(const std::string& text);  // "250ms", "1m30s"
absl::StatusOr<std::int64_t> ParseSize(const std::string& text);  // "4096", "64MiB", "1.5 GB"

absl::StatusOr<double> ParseRate(const std::string& text);  // "100/s", "500/m": so many a second

std::string FormatDuration(Duration duration);
std::string FormatRate(double per_second);

}  // namespace threadmill::service
