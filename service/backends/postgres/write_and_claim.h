// The statement that writes outcomes and claims more tasks, in one commit.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/backends/postgres/claim.h"
#include "service/backends/postgres/connection.h"

namespace threadmill::service::postgres {

struct Report {
  std::shared_ptr<Claim> claim;
  AttemptOutcome outcome;  // QUEUED puts the task back.
  std::string log;
};

// A point in a queue. The default one is its head.
struct QueuePosition {
  std::int64_t rank = std::numeric_limits<std::int64_t>::min();
  std::int64_t place = std::numeric_limits<std::int64_t>::min();
  auto operator<=>(const QueuePosition&) const = default;
};

struct ClaimRequest {
  std::string pool;
  std::vector<std::string> handlers = {};
  std::int64_t count = 0;
  QueuePosition from = {};
};

struct Claimed {
  TaskRow task;  // With its whole request, and the log of earlier attempts.
  std::int64_t fence = 0;
  QueuePosition position = {};
  Duration waited = {};  // Since it fell due.
};

struct WrittenAndClaimed {
  // The tasks of the reports that passed the fence, as they now stand, without output or log.
  std::vector<TaskRow> written;
  std::vector<Claimed> claimed;
};

// No two reports may be for the same task. It is safe to repeat them after an error.
absl::StatusOr<WrittenAndClaimed> WriteAndClaim(Connection& connection,
                                                std::span<const Report> reports,
                                                const ClaimRequest& wanted, Duration lease,
                                                const Retention& retention);

}  // namespace threadmill::service::postgres
