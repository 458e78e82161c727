// Which new tasks a shared pool takes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "service/backends/postgres/claiming/direct_claims.h"
#include "service/jobs/job_store.h"

namespace threadmill::service::postgres {

// The rule that admission applies to the counts that it reads under the pool's lock, and that the
// verdict applies to those of the latest sample.
struct QueueLimits {
  // OK, or the refusal of `request` by a pool that holds so much, of which its key has
  // `key_queued`.
  absl::Status Check(const Request& request, const CountsByClient& held,
                     std::int64_t key_queued) const;
  // The two cases of that. A named client is held only to its share, so that no other's tasks can
  // keep it out.
  absl::Status CheckShare(const Request& request, const Counts& own) const;
  absl::Status CheckWhole(const Request& request, const CountsByClient& by_client) const;

  const std::string& pool;
  const PoolConfig& config;
  const Limits& limits;
  std::int64_t shedding_depth = kNoLimit;  // At this depth, `max_queue_delay` refuses new tasks.
};

// For a request whose `request_id` is taken, if the task that has it cannot be read.
absl::Status RequestIdIsBusy();

// Stores the tasks that fit, in order, and sets their numbers. Gives OK or a refusal for each,
// which for a repeat is `RequestIdIsBusy`. With `direct`, the first may be stored as claimed.
absl::StatusOr<std::vector<absl::Status>> AdmitTasks(Transaction& transaction,
                                                     const QueueLimits& limits,
                                                     std::span<NewTask> tasks,
                                                     DirectClaim* direct = nullptr);

// Stores tasks whose admission has been decided already, and sets their numbers.
absl::Status StoreAdmitted(Transaction& transaction, const Pool& pool, std::span<NewTask> tasks);

// For tasks that the server makes itself, which are not shed.
absl::StatusOr<JobStore::Made> AdmitOwnTasks(Transaction& transaction, const Pool& pool,
                                             const Route& route, std::span<const Request> requests);

}  // namespace threadmill::service::postgres
