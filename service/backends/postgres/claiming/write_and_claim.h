// The statement that writes outcomes and claims more tasks, in one commit.

#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "service/backends/postgres/claiming/claim.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

struct Report {
  std::shared_ptr<Claim> claim;
  AttemptOutcome outcome;  // QUEUED puts the task back.
  std::string output;
  LogTail log;
  OutputExtent extent;
};

// A point in a queue. The default one is its head.
struct QueuePosition {
  std::int64_t rank = std::numeric_limits<std::int64_t>::min();
  std::int64_t place = std::numeric_limits<std::int64_t>::min();
  auto operator<=>(const QueuePosition&) const = default;
};

struct ClaimRequest {
  std::string pool;
  std::string instance;
  std::map<std::string, std::int64_t> handlers = {};  // With the most for each.
  std::int64_t count = 0;
  std::int64_t ahead = 0;  // So many of those would wait for a thread.
  QueuePosition from = {};
  // If it is set, these tasks are claimed instead of the first in the queue.
  std::optional<std::vector<std::int64_t>> chosen = {};
};

struct Claimed {
  Claim::Terms terms;
  QueuePosition position = {};
};

struct WrittenAndClaimed {
  // The tasks of the reports that passed the fence, as they now stand, without output or log.
  std::vector<TaskRow> written;
  std::vector<Claimed> claimed;
  std::set<std::int64_t> locked;  // The tasks whose reports must be made again.

  // Under a rate: when a claim is too stale to start, and when more may be claimed.
  Deadline start_by = kNever;
  Deadline try_again_at = kNever;
};

// The reports must be in the order of their tasks' numbers, and no two for the same task. It is
// safe to repeat them after an error.
absl::StatusOr<WrittenAndClaimed> WriteAndClaim(Connection& connection,
                                                std::span<const Report> reports,
                                                const ClaimRequest& wanted, Duration lease,
                                                const Retention& retention);

}  // namespace threadmill::service::postgres
