#include "service/model/timetable.h"

namespace threadmill::service {
namespace {

// The last tick up to `now`, by bisection. There must be one after `after`.
absl::Time LatestTick(const Timetable& times, absl::Time after, absl::Time now) {
  absl::Time bound = now;  // No tick is after this and up to `now`.
  while (times.Next(times.Next(after)) <= now) {
    const absl::Time middle = after + (bound - after) / 2;
    (times.Next(middle) <= now ? after : bound) = middle;
  }
  return times.Next(after);
}

}  // namespace

std::optional<Timetable::Due> Timetable::DueSince(absl::Time last, absl::Time now) const {
  const absl::Time first = Next(last);
  if (first > now) return std::nullopt;
  const absl::Time latest = LatestTick(*this, last, now);
  return Due{latest, cron ? cron->Count(first, latest, zone) : (latest - first) / every};
}

}  // namespace threadmill::service
