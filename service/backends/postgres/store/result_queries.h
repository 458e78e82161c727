// The statements of sql/results.sql, for retention, follow-ups, reruns and ticks.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "service/backends/postgres/store/task_queries.h"
#include "service/jobs/job_store.h"

namespace threadmill::service::postgres {

// Keeps results from eviction for the next twenty seconds at least.
void KeepResults(Connection& connection, Numbers numbers);

struct RetainedResult {
  std::int64_t number;
  absl::Time end_time;
  std::int64_t size;
  bool has_request_id;
  bool is_unread;
};
// The client's oldest that ended between those times, except those that owe a follow-up.
Pending<RetainedResult> ReadOldestResults(Connection& connection, const std::string& client,
                                          EvictionOrder eviction_class, absl::Time from,
                                          absl::Time until, std::int64_t most);

// So many results of one pool and client. An eviction gives them as they were before it.
struct ResultGroup {
  std::string pool;
  std::string client;
  TaskState state;
  bool was_evicted;  // Only the request ids were left.
  std::int64_t count;
  std::int64_t size;
};
// It passes over locked rows.
Pending<ResultGroup> EvictResults(Connection& connection, Numbers numbers, bool keeps_request_ids);

// As `JobStore::ReadOwing`.
Pending<TaskRow> ReadOwingResults(Connection& connection, const std::string& handler,
                                  std::int64_t count, const std::set<std::string>& skipped_keys,
                                  std::int64_t largest_output);
void SettleFollowUps(Connection& connection, Numbers numbers);
void MarkRerun(Connection& connection, Numbers numbers);

Pending<JobStore::LastTick> ReadSchedule(Connection& connection, const Schedule& schedule);
void StoreTick(Connection& connection, const Schedule& schedule, absl::Time tick, TaskKey task);
void StoreRun(Connection& connection, const Schedule& schedule, const MadeTask& task);

}  // namespace threadmill::service::postgres
