// A line of a crontab, as Debian's cron reads it.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace threadmill::service {

class Cron {
 public:
  // Five fields, or a word such as @daily. The error reads on from a name.
  static absl::StatusOr<Cron> Parse(const std::string& text);

  // The first time after `after`; `InfiniteFuture` if there is none.
  //
  // When the clocks move by less than three hours, a job at a fixed hour and minute runs once: just
  // after a gap that had its time, and the first time round of a repeat. A job whose minute or hour
  // begins with * follows the clock.
  absl::Time Next(absl::Time after, absl::TimeZone zone) const;

  // How many of the times that `Next` gives are at or after `from` and before `until`, which must
  // be whole seconds. It takes a step for each hour, not for each time.
  std::int64_t Count(absl::Time from, absl::Time until, absl::TimeZone zone) const;

 private:
  struct Field {
    std::bitset<60> values;
    bool is_wild = false;  // It begins with *.
  };
  struct FieldKind;

  static absl::StatusOr<Field> ParseField(const std::string& text, const FieldKind& kind);
  bool IsOn(absl::CivilDay day) const;
  absl::Time FirstAt(absl::CivilMinute minute, absl::Time after, absl::TimeZone zone) const;

  Field minutes_;
  Field hours_;
  Field days_;
  Field months_;
  Field weekdays_;  // From Sunday.
};

}  // namespace threadmill::service
