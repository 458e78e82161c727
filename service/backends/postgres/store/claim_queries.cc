#include "service/backends/postgres/store/claim_queries.h"

#include "absl/container/flat_hash_map.h"

namespace threadmill::service::postgres {
namespace {

Pending<StillQueued> QueryQueued(Connection& connection, const char* statement,
                                 std::span<const QueueEntry> entries, std::int64_t count) {
  return connection.Query(statement,
                          {{"numbers", Array(entries, &QueueEntry::number)},
                           {"places", Array(entries, &QueueEntry::place)},
                           {"count", count}},
                          [](const Row& row) {
                            return StillQueued{static_cast<std::size_t>(row.Bigint("position") - 1),
                                               *row.Address(),
                                               *row.Time("due_time"),
                                               row.Time("expire_time"),
                                               row.Integer("lost_lease_count") > 0,
                                               row.Has("start_time"),
                                               row.Bigint("size"),
                                               row.Bytes("client")};
                          });
}

Pending<TaskRow> QueryClaimed(Connection& connection, const char* statement,
                              std::span<const RowAddress> addresses, const NewLease& lease,
                              Argument other) {
  return connection.Query(statement,
                          {{"addresses", Array(addresses)},
                           {"pool", Text{lease.pool}},
                           {"instance", Text{lease.instance}},
                           {"lease", lease.span},
                           std::move(other)},
                          [pool = lease.pool](const Row& row) {
                            TaskRow task = TaskRow::Read(row);
                            task.pool = pool;
                            task.claimed_at = *row.Address();
                            task.snapshot.state = TaskState::kRunning;
                            task.snapshot.due_time.reset();
                            return task;
                          });
}

ClaimRow ReadClaimRow(const Row& row) {
  return {row.Bigint("number"), row.Bigint("lease"), row.Boolean("is_cancelling"), row.Address()};
}

Arguments ArgumentsOf(OutputPlace place) {
  return {{"number", place.number}, {"attempt", place.attempt}, {"first_byte", place.first_byte}};
}

}  // namespace

Pending<Arrival> ReadArrivals(Connection& connection, const std::string& pool, std::int64_t after,
                              std::int64_t most) {
  return connection.Query("read_arrivals", {{"pool", Text{pool}}, {"after", after}, {"most", most}},
                          [](const Row& row) {
                            return Arrival{row.Bigint("arrival"), row.Bigint("number"),
                                           row.Bigint("place"),   row.Integer("priority"),
                                           row.Bytes("handler"),  row.Bytes("key")};
                          });
}

Pending<OldestQueued> ReadOldest(Connection& connection, const std::string& pool,
                                 std::int64_t from) {
  return connection.Query(
      "read_oldest", {{"pool", Text{pool}}, {"from", from}},
      [](const Row& row) { return OldestQueued{row.Bigint("arrival"), row.Time("due_time")}; });
}

Pending<StillQueued> ReadQueued(Connection& connection, std::span<const QueueEntry> entries) {
  return QueryQueued(connection, "read_queued", entries, 0);
}

Pending<StillQueued> LockQueued(Connection& connection, std::span<const QueueEntry> entries,
                                std::int64_t count) {
  return QueryQueued(connection, "lock_queued", entries, count);
}

Pending<TaskRow> ClaimTasks(Connection& connection, std::span<const RowAddress> addresses,
                            const NewLease& lease, bool is_remote) {
  return QueryClaimed(connection, "claim_tasks", addresses, lease, {"is_remote", is_remote});
}

Pending<TaskRow> TakeOverTasks(Connection& connection, std::span<const RowAddress> addresses,
                               const NewLease& lease, std::int64_t worker_connection) {
  return QueryClaimed(connection, "take_over_tasks", addresses, lease,
                      {"connection", worker_connection});
}

std::vector<TaskRow> Arrange(Numbers numbers, std::vector<TaskRow> rows,
                             std::vector<TaskRow> earlier) {
  absl::flat_hash_map<std::int64_t, TaskRow*> by_number;
  for (TaskRow& row : rows) by_number[row.key.number] = &row;
  for (TaskRow& attempts : earlier) {
    TaskRow& task = *by_number.at(attempts.key.number);
    task.log = std::move(attempts.log);
    task.snapshot.failure = std::move(attempts.snapshot.failure);
    task.snapshot.output = std::move(attempts.snapshot.output);
  }
  std::vector<TaskRow> tasks;
  tasks.reserve(numbers.size());
  for (const std::int64_t number : numbers) tasks.push_back(std::move(*by_number.at(number)));
  return tasks;
}

Pending<TaskRow> ResumeAttempts(Connection& connection, Numbers numbers) {
  return connection.Query("resume_attempts", {{"numbers", Array(numbers)}}, TaskRow::Read);
}

Pending<ClaimRow> InsertClaimedTasks(Connection& connection, const std::string& pool,
                                     std::span<const NewTask* const> tasks,
                                     const std::string& instance, Duration lease) {
  Arguments arguments = ArgumentsOf(pool, tasks);
  arguments.insert(arguments.end(), {{"instance", Text{instance}}, {"lease", lease}});
  return connection.Query("insert_claimed_tasks", std::move(arguments), ReadClaimRow);
}

Pending<ClaimRow> ReadClaims(Connection& connection, Numbers numbers) {
  return connection.Query("read_claims", {{"numbers", Array(numbers)}}, ReadClaimRow);
}

Pending<ClaimRow> LockClaims(Connection& connection, Numbers numbers) {
  return connection.Query("lock_claims", {{"numbers", Array(numbers)}}, ReadClaimRow);
}

Pending<ClaimRow> LockClaimsAt(Connection& connection, std::span<const RowAddress> addresses) {
  return connection.Query("lock_claims_at", {{"addresses", Array(addresses)}}, ReadClaimRow);
}

void NameThreads(Connection& connection,
                 std::span<const std::pair<RowAddress, std::string>> names) {
  if (names.empty()) return;
  connection.Add("name_threads",
                 {{"addresses", Array(names, [](auto& each) { return each.first; })},
                  {"thread_names", Array(names, [](auto& each) { return each.second; })}});
}

Pending<RunningCount> CountRunning(Connection& connection, const std::string& pool, Numbers leases,
                                   std::int64_t after) {
  return connection.Query(
      "count_running", {{"pool", Text{pool}}, {"leases", Array(leases)}, {"after", after}},
      [](const Row& row) {
        return RunningCount{row.Bigint("lease"), row.Bytes("key"), row.Bigint("count")};
      });
}

Pending<std::int64_t> RenewLeases(Connection& connection, Numbers ids, Duration lease) {
  return connection.Query("renew_leases", {{"ids", Array(ids)}, {"lease", lease}},
                          [](const Row& row) { return row.Bigint("id"); });
}

Pending<LostLease> EndLeases(Connection& connection, std::int64_t most_tasks) {
  return connection.Query("end_leases", {{"most", most_tasks}}, [](const Row& row) {
    return LostLease{row.Bigint("number"), row.Bigint("id"), row.Bytes("instance"),
                     *row.Time("expire_time")};
  });
}

Pending<std::int64_t> RenewWatches(Connection& connection, Numbers numbers) {
  return connection.Query("renew_watches", {{"numbers", Array(numbers)}}, ReadNumber);
}

Pending<OutputPlace> LockWatches(Connection& connection, Numbers numbers) {
  return connection.Query("lock_watches", {{"numbers", Array(numbers)}}, [](const Row& row) {
    return OutputPlace{row.Bigint("number"), row.Integer("attempt"), row.Bigint("first_byte")};
  });
}

void AppendChunk(Connection& connection, OutputPlace place, std::string_view bytes) {
  Arguments arguments = ArgumentsOf(place);
  arguments.push_back({"bytes", bytes});
  connection.Add("append_chunk", std::move(arguments));
}

Pending<std::string> ReadChunk(Connection& connection, OutputPlace place) {
  return connection.Query("read_chunk", ArgumentsOf(place),
                          [](const Row& row) { return row.Bytes("bytes"); });
}

void CleanUp(Connection& connection) {
  connection.Add("end_stalled_sessions");
  connection.Add("delete_expired_watches");
  connection.Add("delete_full_rates");
}

}  // namespace threadmill::service::postgres
