// The statements of sql/claims.sql and sql/watches.sql, about tasks that run or are about to.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "service/backends/postgres/store/task_queries.h"

namespace threadmill::service::postgres {

// A task that was queued, with what decides its order.
struct Arrival {
  std::int64_t arrival = 0;
  std::int64_t number = 0;
  std::int64_t place = 0;
  int priority = 0;
  std::string handler = {};
  std::string key = {};
};
Pending<Arrival> ReadArrivals(Connection& connection, const std::string& pool, std::int64_t after,
                              std::int64_t most);

struct OldestQueued {
  std::int64_t arrival;  // 0 if no task is queued.
  std::optional<absl::Time> due_time;
};
// It passes over arrivals below `from`.
Pending<OldestQueued> ReadOldest(Connection& connection, const std::string& pool,
                                 std::int64_t from);

// A task as it was queued. With another place, it has left the queue and come back since.
struct QueueEntry {
  std::int64_t number;
  std::int64_t place;
};
struct StillQueued {
  std::size_t index;  // Among the entries that were asked for.
  RowAddress address;
  absl::Time due_time;
  std::optional<absl::Time> expire_time;
  bool has_lost_lease;
  bool has_started;
  std::int64_t size;
  std::string client;
};
// These two give those of `entries` that are still queued, in order. The second locks the first
// `count` that no other session has locked, and gives only those.
Pending<StillQueued> ReadQueued(Connection& connection, std::span<const QueueEntry> entries);
Pending<StillQueued> LockQueued(Connection& connection, std::span<const QueueEntry> entries,
                                std::int64_t count);

struct NewLease {
  const std::string& pool;
  const std::string& instance;
  Duration span;
};
// Makes locked tasks RUNNING under one new lease. Gives them with their requests, in any order.
Pending<TaskRow> ClaimTasks(Connection& connection, std::span<const RowAddress> addresses,
                            const NewLease& lease, bool is_remote);
// The same for running tasks, which a remote worker has brought to this replica.
Pending<TaskRow> TakeOverTasks(Connection& connection, std::span<const RowAddress> addresses,
                               const NewLease& lease, std::int64_t worker_connection);
// For tasks that run again: gives the log, failure and history of their earlier attempts.
Pending<TaskRow> ResumeAttempts(Connection& connection, Numbers numbers);
// Puts the claimed rows in the order of `numbers`, and gives them their earlier attempts.
std::vector<TaskRow> Arrange(Numbers numbers, std::vector<TaskRow> rows,
                             std::vector<TaskRow> earlier);

struct ClaimRow {
  std::int64_t number;
  std::int64_t lease;  // 0 unless it runs.
  bool is_cancelling;
  std::optional<RowAddress> address;  // If this transaction has locked it.
};
// Stores new tasks as RUNNING under one new lease. Gives their leases and addresses, in order.
Pending<ClaimRow> InsertClaimedTasks(Connection& connection, const std::string& pool,
                                     std::span<const NewTask* const> tasks,
                                     const std::string& instance, Duration lease);
// Both give the unfinished tasks among `numbers`. The second passes over those that another session
// has locked.
Pending<ClaimRow> ReadClaims(Connection& connection, Numbers numbers);
Pending<ClaimRow> LockClaims(Connection& connection, Numbers numbers);
// Gives whichever tasks are at those addresses now.
Pending<ClaimRow> LockClaimsAt(Connection& connection, std::span<const RowAddress> addresses);
void NameThreads(Connection& connection, std::span<const std::pair<RowAddress, std::string>> names);

struct RunningCount {
  std::int64_t lease;
  std::string key;
  std::int64_t count;
};
// For `leases`, and for any lease after `after`.
Pending<RunningCount> CountRunning(Connection& connection, const std::string& pool, Numbers leases,
                                   std::int64_t after);

// Gives the ids of those that it renewed.
Pending<std::int64_t> RenewLeases(Connection& connection, Numbers ids, Duration lease);
struct LostLease {
  std::int64_t number;  // Of a task that runs under it.
  std::int64_t id;
  std::string instance;
  absl::Time expire_time;
};
Pending<LostLease> EndLeases(Connection& connection, std::int64_t most_tasks);

// A position in the output of a running task.
struct OutputPlace {
  bool operator==(const OutputPlace&) const = default;

  std::int64_t number = 0;
  int attempt = 0;
  std::int64_t first_byte = 0;
};
// For sorted `numbers`. Gives those that nobody watched before.
Pending<std::int64_t> RenewWatches(Connection& connection, Numbers numbers);
// Gives where the stored output ends, for each of the tasks that someone watches.
Pending<OutputPlace> LockWatches(Connection& connection, Numbers numbers);
void AppendChunk(Connection& connection, OutputPlace place, std::string_view bytes);
// Gives the bytes from there to the end of their chunk, if they are stored.
Pending<std::string> ReadChunk(Connection& connection, OutputPlace place);

// Deletes the watches and token buckets that have expired, and ends stalled sessions.
void CleanUp(Connection& connection);

}  // namespace threadmill::service::postgres
