#include "service/backends/local/journal/start_log.h"

#include <fcntl.h>

#include <cstring>
#include <tuple>

#include "service/backends/local/journal/data_folder.h"

namespace threadmill::service::journal {

// No entry crosses a sector, so none is ever half written.
static_assert(sizeof(AttemptStart) == 32);

absl::StatusOr<absl::flat_hash_map<std::uint64_t, AttemptStart>> StartLog::Open(
    const std::string& path) {
  constexpr std::int64_t kSize = kCapacity * sizeof(AttemptStart);
  ASSIGN_OR_RETURN(file_, CreatePrivate(path, 0));
  ASSIGN_OR_RETURN(const std::string bytes, ReadAll(file_.get(), path, kSize));
  // So that starts are recorded while the disk is full.
  std::ignore = posix_fallocate(file_.get(), 0, kSize);
  absl::flat_hash_map<std::uint64_t, AttemptStart> latest;
  for (std::size_t at = 0; at + sizeof(AttemptStart) <= bytes.size(); at += sizeof(AttemptStart)) {
    AttemptStart start;
    std::memcpy(&start, bytes.data() + at, sizeof(start));
    if (start.number == 0) continue;
    AttemptStart& known = latest[start.number];
    if (std::tie(start.create_time, start.start_count) >
        std::tie(known.create_time, known.start_count))
      known = start;
  }
  return latest;
}

void StartLog::Add(const AttemptStart& start) {
  const std::int64_t offset = next_++ % kCapacity * static_cast<std::int64_t>(sizeof(start));
  std::ignore = pwrite(file_.get(), &start, sizeof(start), offset);
}

}  // namespace threadmill::service::journal
