#include "service/backends/postgres/store/result_queries.h"

namespace threadmill::service::postgres {

void KeepResults(Connection& connection, Numbers numbers) {
  connection.Add("keep_results", {{"numbers", Array(numbers)}});
}

Pending<RetainedResult> ReadOldestResults(Connection& connection, const std::string& client,
                                          EvictionOrder eviction_class, absl::Time from,
                                          absl::Time until, std::int64_t most) {
  return connection.Query("read_oldest_results",
                          {{"eviction_class", NameOf(eviction_class)},
                           {"client", Text{client}},
                           {"from", from},
                           {"until", until},
                           {"most", most}},
                          [](const Row& row) {
                            return RetainedResult{row.Bigint("number"), *row.Time("end_time"),
                                                  row.Bigint("size"), row.Boolean("has_request_id"),
                                                  row.Boolean("is_unread")};
                          });
}

Pending<ResultGroup> EvictResults(Connection& connection, Numbers numbers, bool keeps_request_ids) {
  return connection.Query(keeps_request_ids ? "strip_results" : "delete_results",
                          {{"numbers", Array(numbers)}}, [](const Row& row) {
                            return ResultGroup{row.Bytes("pool"),   row.Bytes("client"),
                                               ReadState(row),      row.Boolean("is_evicted"),
                                               row.Bigint("count"), row.Bigint("size")};
                          });
}

Pending<TaskRow> ReadOwingResults(Connection& connection, const std::string& handler,
                                  std::int64_t count, const std::set<std::string>& skipped_keys,
                                  std::int64_t largest_output) {
  return connection.Query("read_owing",
                          {{"handler", Text{handler}},
                           {"count", count},
                           {"skipped_keys", Array(skipped_keys)},
                           {"largest_output", largest_output},
                           {"most_bytes", JobStore::kBatchBytes}},
                          TaskRow::Read);
}

void SettleFollowUps(Connection& connection, Numbers numbers) {
  if (!numbers.empty()) connection.Add("settle_follow_ups", {{"numbers", Array(numbers)}});
}

void MarkRerun(Connection& connection, Numbers numbers) {
  connection.Add("mark_rerun", {{"numbers", Array(numbers)}});
}

Pending<JobStore::LastTick> ReadSchedule(Connection& connection, const Schedule& schedule) {
  return connection.Query(
      "read_schedule", {{"name", Text{schedule.name}}, {"times", Text{schedule.config.times.text}}},
      [](const Row& row) {
        JobStore::LastTick last = {.now = *row.Time("transaction_time"),
                                   .time = *row.Time("last_tick"),
                                   .is_unfinished = row.Boolean("is_unfinished")};
        if (const TaskKey key = TaskKey::Read(row); key.number != 0)
          last.task = {key.ToId(), key.create_time};
        if (row.Has("run_id")) last.run = {row.Bytes("run_id"), *row.Time("run_time")};
        return last;
      });
}

void StoreTick(Connection& connection, const Schedule& schedule, absl::Time tick, TaskKey task) {
  connection.Add("store_tick", {{"name", Text{schedule.name}},
                                {"tick", tick},
                                {"number", task.number},
                                {"create_time", task.create_time}});
}

void StoreRun(Connection& connection, const Schedule& schedule, const MadeTask& task) {
  connection.Add(
      "store_run",
      {{"name", Text{schedule.name}}, {"id", Text{task.id}}, {"create_time", task.create_time}});
}

}  // namespace threadmill::service::postgres
