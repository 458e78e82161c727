// When a schedule makes its tasks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "service/model/cron.h"

namespace threadmill::service {

// Each of its times is a *tick*.
struct Timetable {
  // The ticks that have come since the last one that was dealt with.
  struct Due {
    absl::Time latest;
    std::int64_t earlier = 0;  // They are missed.
  };

  // `every` counts from 1970, so that all replicas agree.
  absl::Time Next(absl::Time after) const {
    return cron ? cron->Next(after, zone)
                : absl::UnixEpoch() + absl::Floor(after - absl::UnixEpoch(), every) + every;
  }

  // Nothing if no tick has come after `last`.
  std::optional<Due> DueSince(absl::Time last, absl::Time now) const;

  std::optional<Cron> cron = {};
  absl::TimeZone zone = {};
  absl::Duration every = {};  // Without `cron`.
  std::string text = {};      // Such as "30 2 * * * Europe/Berlin" or "every 30s".
};

}  // namespace threadmill::service
