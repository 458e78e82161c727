// A transaction that changes tasks.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/pool_queries.h"
#include "service/backends/postgres/store/task_queries.h"

namespace threadmill::service::postgres {

// The one place where a stored task ends. It writes the tasks' new states together with their
// follow-ups and the pools' counts. After the commit it counts, logs and announces them.
//
// It begins at once. Its owner must call `Commit`, unless the connection has returned an error.
class Transaction {
 public:
  Transaction(Connection& connection, const Context& context);

  Connection& connection() const { return connection_; }
  // When it began, by the database's clock.
  absl::StatusOr<absl::Time> Now();

  // Gives the locked row the state that `task` has. `from` is the state that the row has. A task
  // stays RUNNING only if it has forked.
  void Move(RowAddress address, TaskState from, std::shared_ptr<TaskRow> task);
  // For a queued task that a statement has made RUNNING.
  void CountClaim(const std::string& pool, const std::string& client);
  // For a task that was deleted in place of a cancel.
  void CountDiscarded(TaskRow task);

  // Makes the pool's other admissions wait for this transaction.
  void LockQueue(const std::string& pool);
  // What it adds to the pool's counts, and what it announces.
  CountsByClient& counts(const std::string& pool) { return counts_[pool]; }
  Counts& counts(const TaskRow& task) { return counts_[task.pool][task.request.client()]; }
  Hint& hint() { return hint_; }

  absl::Status Commit();

 private:
  absl::Status WriteMoves();
  // Decides what is retained of a task that has ended.
  void Retain(TaskMove& move);
  // Makes those of the follow-ups that the routes' pools have room for.
  absl::Status MakeFollowUps(const std::map<const Route*, std::vector<TaskMove*>>& owing);
  const Route* RouteOf(const TaskRow& task);
  void RecordEnd(const TaskRow& task);

  Connection& connection_;
  const Context& context_;
  const std::shared_ptr<const Replica> replica_ = context_.replica.Get();
  std::optional<Pending<DatabaseTime>> clock_;
  absl::Time now_;
  std::set<std::string> locked_queues_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const Route>> routes_;

  std::vector<TaskMove> requeued_;
  std::vector<TaskMove> forked_;
  std::vector<TaskMove> ended_;
  std::vector<TaskRow> discarded_;
  std::vector<const TaskRow*> attempted_;  // Those that were running.
  std::map<const Route*, std::int64_t> follow_up_counts_;
  std::map<std::string, CountsByClient> counts_;  // By pool.
  Hint hint_;
};

}  // namespace threadmill::service::postgres
