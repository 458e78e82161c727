// Where `map` puts its outputs: standard output.
#pragma once

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/base/units.h"

namespace threadmill::service {

// Prints outputs in the order of their indexes, whatever order they come in. Those that are early
// wait in memory, and past its limit in a temporary file.
class OrderedOutput {
 public:
  absl::Status Add(std::int64_t index, std::string bytes);
  absl::Status Add(std::int64_t index, Fd file);

  // Prints what is next in order.
  absl::Status Flush();

  bool can_flush() const { return !early_.empty() && early_.begin()->first == next_; }
  // Then only tasks that are already under way should add to it.
  bool is_full() const {
    return held_bytes_ >= kMemoryLimit || spill_ != nullptr || file_count_ >= kMostFiles;
  }
  // The first index that has not been printed.
  std::int64_t next() const { return next_; }

 private:
  static constexpr std::int64_t kMemoryLimit = 32 * kMiB;
  static constexpr std::int64_t kMostFiles = 64;
  static constexpr std::int64_t kEntryBytes = 128;

  struct Early {
    std::string bytes = {};
    std::int64_t spill_offset = 0;
    std::int64_t spill_size = 0;
    Fd file = {};  // It has the whole output.
  };

  absl::StatusOr<Early> Spill(std::string_view bytes);
  absl::StatusOr<std::string> Load(Early early);

  std::map<std::int64_t, Early> early_;
  std::int64_t next_ = 0;
  std::int64_t held_bytes_ = 0;
  Owned<std::FILE, fclose> spill_;
  std::int64_t spilled_count_ = 0;
  std::int64_t file_count_ = 0;
};

}  // namespace threadmill::service
