// The statements on a fair pool's turns.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "service/backends/postgres/claiming/fair_plan.h"
#include "service/backends/postgres/claiming/write_and_claim.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

// All need the pool's claim lock.

struct DueKeys {
  Deadline now = {};  // By the database's clock.
  std::vector<DueKey> keys;
  bool has_more = false;        // Keys, past those that were asked for.
  std::int64_t tasks_each = 0;  // The most `first_tasks` that were read.
};

struct TurnQuery {
  const ClaimRequest& wanted;
  std::span<const Report> reports;  // Their tasks no longer count as running.
  const PoolConfig& config;
  std::int64_t most_keys = 0;
  Deadline from = {};  // No earlier turn is looked at.
};

absl::StatusOr<DueKeys> ReadDueKeys(Connection& connection, const TurnQuery& query);

// It follows the next statement, which is the claim, and drops the keys that have nothing left.
void StoreTurnsAfterNext(Connection& connection, std::span<const NextTurn> turns);

// Makes every turn due, after a change of `per_key.rate`.
absl::Status WakeKeys(Connection& connection, const std::string& pool);

// Gives turns to some tasks that were queued before the pool was fair. Returns whether it found
// any.
absl::StatusOr<bool> AdoptTasks(Connection& connection, const ClaimRequest& wanted);

}  // namespace threadmill::service::postgres
