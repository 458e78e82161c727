#include "service/backends/postgres/forks/shared_fork_store.h"

#include <algorithm>
#include <map>
#include <utility>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/calls/bulk_actions.h"
#include "service/backends/postgres/upkeep/eviction.h"

namespace threadmill::service::postgres {

void SharedForkStore::Close() {
  if (watch_.has_forks() && connection_.is_open()) watch_.GiveUp().IgnoreError();
}

absl::Status SharedForkStore::InvalidateUnlessOk(absl::Status written) {
  if (!written.ok()) watch_.Invalidate();
  return written;
}

absl::Status SharedForkStore::Fence(const std::vector<std::int64_t>& parents) {
  ASSIGN_OR_RETURN(const std::vector<std::int64_t> locked,
                   LockForks(connection_, context_.instance, parents).Get());
  if (locked.size() == parents.size()) return absl::OkStatus();
  connection_.Close();
  return absl::AbortedError("another replica has taken a fork");
}

// The handlers of a pool that is shut down here are left to other replicas.
absl::StatusOr<ForkStore::News> SharedForkStore::Read(const Pools& pools) {
  std::set<std::string> handlers;
  for (const std::shared_ptr<Pool>& pool : pools) {
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      if (pool->is_running()) handlers.insert(name);
    }
  }
  RETURN_IF_ERROR(InvalidateUnlessOk(WriteCancels()));
  return watch_.Read(handlers);
}

absl::StatusOr<ForkStore::Load> SharedForkStore::ReadLoad(Pool& pool) {
  ASSIGN_OR_RETURN(const std::vector<CountShard> shards,
                   ReadCounts(connection_, pool.name()).Get());
  const Counts counts = Sum(shards);
  return Load{counts.queued, counts.running};
}

absl::StatusOr<std::vector<ForkStore::Outcome>> SharedForkStore::ReadOutcomes(
    std::span<const std::int64_t> numbers) {
  if (numbers.empty()) return std::vector<Outcome>();
  ASSIGN_OR_RETURN(std::vector<TaskRow> rows, ReadChildOutcomes(connection_, numbers).Get());
  absl::flat_hash_map<std::int64_t, Outcome> by_number;
  for (TaskRow& row : rows) {
    by_number[row.key.number] = {row.key.ToId(), row.state(), std::move(row.snapshot.failure),
                                 std::move(row.output), std::move(row.request.payload)};
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(numbers.size());
  for (const std::int64_t number : numbers) outcomes.push_back(std::move(by_number[number]));
  return outcomes;
}

absl::StatusOr<std::vector<absl::StatusOr<std::int64_t>>> SharedForkStore::Insert(
    std::vector<NewChild> children) {
  std::vector<absl::StatusOr<std::int64_t>> numbers(children.size());
  RETURN_IF_ERROR(InvalidateUnlessOk(WriteChildren(children, numbers)));
  return numbers;
}

absl::Status SharedForkStore::WriteChildren(const std::vector<NewChild>& children,
                                            std::vector<absl::StatusOr<std::int64_t>>& numbers) {
  std::set<std::int64_t> parents;
  std::map<std::string, std::vector<std::size_t>> by_pool;  // In the order of the pools' locks.
  std::vector<std::pair<std::int64_t, Text>> done;
  for (std::size_t i = 0; i < children.size(); ++i) {
    const Request& request = children[i].request;
    const std::int64_t parent = request.lineage().parent_number();
    parents.insert(parent);
    if (children[i].is_last_of_handler) done.emplace_back(parent, Text{request.handler});
    by_pool[children[i].pool->name()].push_back(i);
  }
  Transaction transaction(connection_, context_);
  RETURN_IF_ERROR(Fence({parents.begin(), parents.end()}));
  ASSIGN_OR_RETURN(const absl::Time now, transaction.Now());
  ReleaseHandlers(connection_, done);
  for (const auto& [pool, indices] : by_pool) {
    std::vector<NewTask> tasks;
    for (const std::size_t i : indices)
      tasks.push_back({&children[i].request, children[i].route->follow_up != nullptr});
    RETURN_IF_ERROR(StoreAdmitted(transaction, *children[indices.front()].pool, tasks));
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      numbers[indices[i]] = tasks[i].number;
      watch_.AddChild({tasks[i].number, now}, tasks[i].request->lineage());
    }
  }
  return transaction.Commit();
}

absl::Status SharedForkStore::Cancel(std::span<const std::int64_t> children) {
  for (const std::int64_t number : children) {
    if (const std::optional<TaskKey> key = watch_.KeyOfChild(number)) uncancelled_.push_back(*key);
  }
  return InvalidateUnlessOk(WriteCancels());
}

absl::Status SharedForkStore::WriteCancels() {
  const std::vector<TaskKey> keys = std::exchange(uncancelled_, {});
  ASSIGN_OR_RETURN(const Changed changed,
                   ChangeInBatches(BulkAction::kCancel, keys, connection_, context_));
  uncancelled_.assign(changed.locked.begin(), changed.locked.end());
  return absl::OkStatus();
}

absl::Status SharedForkStore::ShowCounts(
    std::span<const std::pair<std::int64_t, Children>> parents) {
  ShowChildren(connection_, context_.instance, parents);
  RETURN_IF_ERROR(InvalidateUnlessOk(connection_.Flush()));
  Hint hint;
  for (const auto& [number, children] : parents) hint.changed.push_back(number);
  context_.announce(std::move(hint));
  return absl::OkStatus();
}

absl::Status SharedForkStore::EndParents(std::vector<End> ends) {
  return InvalidateUnlessOk(WriteEnds(ends));
}

absl::Status SharedForkStore::WriteEnds(std::vector<End>& ends) {
  std::map<std::int64_t, End*> by_number;
  std::vector<std::int64_t> numbers;
  for (End& end : ends) by_number[numbers.emplace_back(end.parent)] = &end;
  Transaction transaction(connection_, context_);
  RETURN_IF_ERROR(Fence(numbers));
  LockParents(connection_, numbers);
  Pending<ResultGroup> unpinned = DeleteForks(connection_, numbers);
  ASSIGN_OR_RETURN(std::vector<LockedTask> rows, LockTasks(connection_, numbers).Get());
  ASSIGN_OR_RETURN(const std::vector<ResultGroup> groups, unpinned.Get());
  for (const ResultGroup& group : groups)
    transaction.counts(group.pool)[group.client].Add(group.state, group.count, group.size);

  for (auto& [address, task] : rows) {
    End& end = *by_number.at(task.key.number);
    if (const std::string& plan = end.outcome.rerun_plan; !plan.empty()) {
      const Lineage& lineage = task.request.lineage();
      ASSIGN_OR_RETURN(address, StoreRerunPlan(connection_, *address, lineage, plan).GetOne());
      const std::int64_t growth = std::ssize(plan) - lineage.plan_size;
      task.size += growth;
      transaction.counts(task).unfinished_size += growth;
    }
    // Eviction has passed over its first children for good, unless it starts again.
    if (*transaction.Now() - *task.snapshot.start_time > absl::FromChrono(kShortestRetention) / 2)
      ++transaction.counts(task).long_forks;
    task.snapshot.state = end.outcome.state;
    task.snapshot.failure = std::move(end.outcome.failure);
    task.snapshot.output.children = end.children;
    task.snapshot.output.progress = end.children.progress();
    task.output = std::move(end.outcome.output);
    transaction.Move(*address, TaskState::kRunning, std::make_shared<TaskRow>(std::move(task)));
  }
  RETURN_IF_ERROR(transaction.Commit());
  for (const std::int64_t number : numbers) watch_.RemoveParent(number);
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
