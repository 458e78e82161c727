// The record that an attempt began, which survives the process but not a power cut.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/base/fd.h"

namespace threadmill::service::journal {

// As it is in the file. Times are nanoseconds since 1970.
struct AttemptStart {
  std::uint64_t number = 0;
  std::int64_t create_time = 0;  // Tells the task from a later one that has its number.
  std::int64_t start_time = 0;
  std::int32_t start_count = 0;    // With this attempt, of all that began.
  std::int32_t attempt_count = 0;  // The same, of those that count.
};

// An attempt must be on record before its handler runs, and a commit for each would cost more than
// a quick task does. So it takes one write to a ring of the latest starts. The task's row says the
// same a moment later, long before the ring comes round. Thread-safe, once it is open.
class StartLog {
 public:
  static constexpr std::int64_t kCapacity = 65'536;

  // Gives the latest start of each task, by number.
  absl::StatusOr<absl::flat_hash_map<std::uint64_t, AttemptStart>> Open(const std::string& path);
  // If the write fails, the task's row is the only record.
  void Add(const AttemptStart& start);

 private:
  Fd file_;
  std::atomic<std::int64_t> next_ = 0;
};

}  // namespace threadmill::service::journal
