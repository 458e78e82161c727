// Copying a `data_dir` that a server may be using.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace threadmill::service::journal {

// Makes `destination`, which must be new or empty, a `data_dir` with all that was committed at one
// instant. Returns how many tasks that is. A copy that failed has no journal.db.
absl::StatusOr<std::int64_t> Backup(const std::string& source, const std::string& destination);

}  // namespace threadmill::service::journal
