// The statements of sql/tasks.sql, which make, read and move tasks.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "service/backends/postgres/store/connection.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/model/limits.h"

namespace threadmill::service::postgres {

using Numbers = std::span<const std::int64_t>;

// By the database's clock.
struct DatabaseTime {
  absl::Time transaction;  // When the transaction began, which is SQL's `now()`.
  absl::Time clock;
};
Pending<DatabaseTime> ReadClock(Connection& connection);

struct NewTask {
  const Request* request;
  bool has_follow_up = false;
  std::string fingerprint = {};  // If it has a `request_id`.
  std::int64_t number = 0;
};

// A `request_id` names one task for each client.
struct ScopedRequestId {
  static ScopedRequestId Of(const Request& request) {
    return {request.request_id, request.client()};
  }
  bool operator<(const ScopedRequestId& other) const {
    return std::tie(id, client) < std::tie(other.id, other.client);
  }

  std::string id;
  std::string client;
};

struct RequestIdRow {
  ScopedRequestId request_id;
  TaskKey key;
  std::optional<std::string> fingerprint;
};

Pending<std::int64_t> DrawNumbers(Connection& connection, std::int64_t count);
// Gives those ids of every client.
Pending<RequestIdRow> ReadRequestIds(Connection& connection, std::span<const std::string> ids);
// Gives the numbers of the tasks that got their ids.
Pending<std::int64_t> TakeRequestIds(Connection& connection, std::span<const NewTask* const> tasks);
// For the statements that insert tasks.
Arguments ArgumentsOf(const std::string& pool, std::span<const NewTask* const> tasks);
// It needs the pool's `kQueue` lock.
void InsertTasks(Connection& connection, const std::string& pool, bool is_fair,
                 std::span<const NewTask* const> tasks);

// A result above `largest` bytes is left out.
Pending<TaskRow> ReadTasks(Connection& connection, Numbers numbers, std::int64_t largest);
// Gives no row if the task's request is not kept.
Pending<TaskRow> ReadRequest(Connection& connection, std::int64_t number);
// The numbers of the tasks that run, or that are no longer as they were seen.
Pending<std::int64_t> FindChanged(Connection& connection, std::span<const TaskRow* const> seen);
// Tasks from SQL, and those whose delay or `queue_timeout` is over; `most` of each kind.
Pending<std::int64_t> FindDue(Connection& connection, std::int64_t most);
// The time until the next delay or `queue_timeout` ends, if any does.
Pending<std::optional<Duration>> ReadNextDue(Connection& connection);

struct LockedTask {
  std::optional<RowAddress> address;  // None if another session has the row locked.
  TaskRow task;
};
// The unfinished tasks among `numbers`, in that order, with all but their payloads.
Pending<LockedTask> LockTasks(Connection& connection, Numbers numbers);
void RequestCancel(Connection& connection, std::span<const RowAddress> addresses);

// A locked task in the state that it is to have.
struct TaskMove {
  RowAddress address;
  std::shared_ptr<TaskRow> task;
  // The rest is for a task that has ended.
  std::int64_t size = 0;
  EvictionOrder eviction_class = {};
  bool keeps_request = false;
  bool owes_follow_up = false;
};
void RequeueTasks(Connection& connection, std::span<const TaskMove> moves);
void EndTasks(Connection& connection, std::span<const TaskMove> moves);
// Stores the log, progress, failure and history of each task that has any.
void StoreAttempts(Connection& connection, std::vector<const TaskRow*> tasks);

// As a value of threadmill_eviction_class.
Text NameOf(EvictionOrder eviction_class);

}  // namespace threadmill::service::postgres
