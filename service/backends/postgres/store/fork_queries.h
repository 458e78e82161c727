// The statements of sql/forks.sql. `owner` names this replica.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "service/backends/postgres/store/result_queries.h"
#include "service/jobs/fork_store.h"

namespace threadmill::service::postgres {

// For running tasks that have a `fork`.
void StoreForks(Connection& connection, std::span<const TaskMove> moves);

struct TakenFork {
  std::int64_t number;
  std::string plan;
  bool was_owned;  // If not, it has no child yet.
};
// Takes forks that no replica has, and that need no other handlers than these.
Pending<TakenFork> TakeForks(Connection& connection, const std::string& owner,
                             const std::set<std::string>& handlers, Duration lease,
                             std::int64_t most);
// These two give the numbers of the forks that are still the owner's.
Pending<std::int64_t> RenewForks(Connection& connection, const std::string& owner, Numbers numbers,
                                 Duration lease);
Pending<std::int64_t> LockForks(Connection& connection, const std::string& owner, Numbers numbers);
void GiveUpForks(Connection& connection, const std::string& owner);
// Each is a fork, and a handler that it needs no more.
void ReleaseHandlers(Connection& connection, std::span<const std::pair<std::int64_t, Text>> done);

// A parent or a child, as far as forks need.
struct Relative {
  TaskKey key;
  TaskState state;
  Lineage lineage;
  std::string client = {};
  bool is_cancelling = false;
  bool has_forked = false;
  std::int64_t output_size = 0;
  std::shared_ptr<const ForkStore::SmallResult> result = {};  // No statement reads it.
};
// These two give the tasks that have ended first, in the order of their ends.
Pending<Relative> ReadRelatives(Connection& connection, Numbers numbers);
Pending<Relative> ReadChildren(Connection& connection, Numbers parents);
// Each task's `request.payload` is only its plan.
Pending<TaskRow> ReadChildOutcomes(Connection& connection, Numbers numbers);

void ShowChildren(Connection& connection, const std::string& owner,
                  std::span<const std::pair<std::int64_t, Children>> parents);
// It waits for their locks.
void LockParents(Connection& connection, Numbers numbers);
// Puts `plan` at the start of a locked task's payload, and gives the row's new address.
Pending<RowAddress> StoreRerunPlan(Connection& connection, RowAddress address, Lineage lineage,
                                   const std::string& plan);
// Gives the results of their children.
Pending<ResultGroup> DeleteForks(Connection& connection, Numbers numbers);

}  // namespace threadmill::service::postgres
