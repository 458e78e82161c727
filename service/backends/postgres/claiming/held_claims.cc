#include "service/backends/postgres/claiming/held_claims.h"

#include "absl/container/flat_hash_set.h"
#include "service/backends/postgres/store/remote_queries.h"

namespace threadmill::service::postgres {

std::vector<bool> HeldClaims::RecordHolders(std::span<const Holding> holdings) {
  std::vector<HolderRow> rows;
  for (const auto& [attempt, worker, connection] : holdings) {
    const auto& claim = static_cast<const Claim&>(*attempt);
    rows.push_back({claim.number(), claim.task()->lease, *worker, connection});
  }
  const std::vector<std::int64_t> numbers =
      postgres::RecordHolders(connection_, rows).Get().value_or(std::vector<std::int64_t>());
  const absl::flat_hash_set<std::int64_t> found(numbers.begin(), numbers.end());
  std::vector<bool> recorded;
  recorded.reserve(rows.size());
  for (const HolderRow& row : rows) recorded.push_back(found.contains(row.number));
  return recorded;
}

// A new lease keeps the replica that had the tasks from writing their outcomes.
absl::StatusOr<std::vector<Task>> HeldClaims::TakeOver(const std::string& worker,
                                                       std::int64_t connection) {
  DurablePool& pool = claimer_.pool();
  const std::shared_ptr<const Pool::Routes> routes = pool.routes();
  const Deadline asked = context_.clock.Now();
  connection_.Begin();
  // Replicas count running tasks by lease, and expect new leases to be made under this lock.
  if (StartLimits::AreSet(*pool.config())) connection_.Lock(LockKind::kClaims, pool.name());
  Pending<DatabaseTime> clock = ReadClock(connection_);
  ASSIGN_OR_RETURN(const std::vector<LockedTask> held,
                   LockHeld(connection_, pool.name(), worker, connection).Get());
  const Duration clock_offset = AsDeadline(clock.GetOne()->clock) - asked;

  std::vector<RowAddress> addresses;
  std::vector<std::int64_t> numbers;
  for (const auto& [address, task] : held) {
    if (!routes->contains(task.request.handler)) {
      RETURN_IF_ERROR(connection_.Commit());
      return absl::UnavailableError("this replica has yet to learn of " + task.request.handler);
    }
    addresses.push_back(*address);
    numbers.push_back(task.key.number);
  }
  if (held.empty()) {
    RETURN_IF_ERROR(connection_.Commit());
    return std::vector<Task>();
  }
  Pending<TaskRow> earlier = ResumeAttempts(connection_, numbers);
  Pending<TaskRow> rows = TakeOverTasks(
      connection_, addresses, {pool.name(), context_.instance, context_.config.lease}, connection);
  RETURN_IF_ERROR(connection_.Commit());
  return claimer_.Adopt(Arrange(numbers, *rows.Get(), *earlier.Get()), *routes, asked,
                        clock_offset);
}

}  // namespace threadmill::service::postgres
