#include "service/backends/postgres/shared_job_store.h"

#include <algorithm>
#include <iterator>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/result_queries.h"
#include "service/backends/postgres/store/selection_scan.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kRerunStretch = 10'000;

absl::StatusOr<std::vector<JobStore::Ended>> AllAsEnded(Pending<TaskRow> pending) {
  ASSIGN_OR_RETURN(std::vector<TaskRow> rows, pending.Get());
  std::vector<JobStore::Ended> batch;
  for (TaskRow& row : rows) {
    std::string payload = std::exchange(row.request.payload, {});
    batch.push_back(AsEnded(std::make_shared<TaskRow>(std::move(row))));
    batch.back().request.payload = std::move(payload);
  }
  return batch;
}

}  // namespace

void SharedJobStore::Begin(LockKind kind, const std::string& name) {
  transaction_.emplace(connection_, context_);
  connection_.Lock(kind, name);
}

absl::Status SharedJobStore::Commit() {
  absl::Status committed = transaction_->Commit();
  transaction_.reset();  // It would keep the replica's pools alive.
  return committed;
}

absl::StatusOr<JobStore::Made> SharedJobStore::Insert(NewTasks tasks) {
  Pool& pool = *tasks.pool;
  if (tasks.requests.empty() || !pool.is_running())
    return Made(tasks.requests.size(), PoolShutDown(pool.name()));
  if (pool.config()->durable)
    return AdmitOwnTasks(*transaction_, pool, *tasks.route, tasks.requests);
  // The journal must have the tasks before this transaction settles what they were made for.
  std::vector<absl::StatusOr<TaskRef>> submitted;
  submitted.reserve(tasks.requests.size());
  for (Request& request : tasks.requests)
    submitted.push_back(pool.SubmitIfRoom(std::move(request), tasks.route, context_.budget));
  Made made;
  std::ranges::transform(submitted, std::back_inserter(made), AwaitAdmission);
  return made;
}

absl::StatusOr<JobStore::LastTick> SharedJobStore::ReadLastTick(const Schedule& schedule) {
  Begin(LockKind::kSchedules, schedule.name);
  return ReadSchedule(connection_, schedule).GetOne();
}

absl::Status SharedJobStore::CommitTick(const Schedule& schedule,
                                        const std::optional<LastTick>& last) {
  if (last && last->task)
    StoreTick(connection_, schedule, last->time, *TaskKey::Parse(last->task->id));
  if (last && last->run) StoreRun(connection_, schedule, *last->run);
  return Commit();
}

// Follow-ups for a pool that is shut down here are left to other replicas.
std::vector<std::shared_ptr<const Route>> SharedJobStore::ListOwing() {
  std::vector<std::shared_ptr<const Route>> owing;
  const std::shared_ptr<const Replica> replica = context_.replica.Get();
  for (const std::shared_ptr<Pool>& pool : replica->pools) {
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      const std::shared_ptr<Pool> target = route->follow_up_pool.lock();
      if (pool->config()->durable && target && target->is_running()) owing.push_back(route);
    }
  }
  return owing;
}

absl::StatusOr<std::vector<JobStore::Ended>> SharedJobStore::ReadOwing(
    const Route& route, std::int64_t count, const std::set<std::string>& skipped_keys,
    std::int64_t largest_output) {
  Begin(LockKind::kFollowUps, route.name);
  return AllAsEnded(ReadOwingResults(connection_, route.name, count, skipped_keys, largest_output));
}

absl::Status SharedJobStore::CommitFollowUps(const std::vector<std::int64_t>& settled) {
  SettleFollowUps(connection_, settled);
  return Commit();
}

absl::StatusOr<std::vector<JobStore::Group>> SharedJobStore::ListUnsuccessful(
    const TaskSelection& selection) {
  std::vector<Group> groups;
  for (SelectionScan scan(connection_, {selection}, kRerunStretch);;) {
    ASSIGN_OR_RETURN(const bool has_more, scan.Next());
    if (!has_more) return groups;
    ASSIGN_OR_RETURN(const std::vector<Group> found, scan.GroupUnsuccessful().Get());
    groups.insert(groups.end(), found.begin(), found.end());
  }
}

absl::StatusOr<std::vector<JobStore::Ended>> SharedJobStore::ReadUnsuccessful(
    const TaskSelection& selection, const Group& group) {
  Begin(LockKind::kReruns, group.handler);
  return AllAsEnded(SelectionScan(connection_, {selection}, kRerunStretch).ReadUnsuccessful(group));
}

absl::Status SharedJobStore::CommitReruns(const std::vector<std::int64_t>& rerun) {
  MarkRerun(connection_, rerun);
  return Commit();
}

}  // namespace threadmill::service::postgres
