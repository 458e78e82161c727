#include "service/backends/postgres/transaction.h"

#include <algorithm>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/fork_queries.h"
#include "service/execution/task_log.h"
#include "service/jobs/follow_ups.h"

namespace threadmill::service::postgres {
namespace {

// Whether the route's follow-ups can be stored with the ends that cause them. While earlier ones
// wait for room, later ones wait behind them.
bool CanFollowAtOnce(const Route& route) {
  const std::shared_ptr<Pool> pool = route.follow_up_pool.lock();
  return pool && pool->config()->durable && pool->is_running() &&
         !route.counters->follow_ups().is_behind;
}

}  // namespace

Transaction::Transaction(Connection& connection, const Context& context)
    : connection_(connection), context_(context) {
  connection.Begin();
  clock_ = ReadClock(connection);
}

absl::StatusOr<absl::Time> Transaction::Now() {
  if (clock_) {
    ASSIGN_OR_RETURN(const DatabaseTime time, std::exchange(clock_, std::nullopt)->GetOne());
    now_ = time.transaction;
  }
  return now_;
}

void Transaction::Move(RowAddress address, TaskState from, std::shared_ptr<TaskRow> task) {
  if (task->is_cancelling && !IsFinal(task->state())) task->snapshot.state = TaskState::kCancelled;
  if (task->state() == TaskState::kCancelled) task->snapshot.failure = Cancelled();
  Counts& change = counts(*task);
  if (!task->is_submitted) change.Add(from, -1, -task->size);
  if (from == TaskState::kRunning) attempted_.push_back(task.get());
  const bool forks = task->state() == TaskState::kRunning;
  if (task->is_waiting_parent) change += {.running = 1, .forked = -1};
  if (forks) change += {.unfinished_size = task->size, .forked = 1};
  (forks                    ? forked_
   : IsFinal(task->state()) ? ended_
                            : requeued_)
      .push_back({address, std::move(task)});
}

void Transaction::CountClaim(const std::string& pool, const std::string& client) {
  Counts& change = counts(pool)[client];
  change.Add(TaskState::kQueued, -1, 0);
  change.Add(TaskState::kRunning, 1, 0);
}

void Transaction::CountDiscarded(TaskRow task) {
  counts(task).Add(task.state(), -1, -task.size);
  task.snapshot = {.state = TaskState::kCancelled, .failure = Cancelled()};
  discarded_.push_back(std::move(task));
}

void Transaction::LockQueue(const std::string& pool) {
  if (locked_queues_.insert(pool).second) connection_.Lock(LockKind::kQueue, pool);
}

absl::Status Transaction::Commit() {
  if (!requeued_.empty() || !forked_.empty() || !ended_.empty()) RETURN_IF_ERROR(WriteMoves());
  for (const auto& [pool, changes] : counts_) {
    for (const auto& [client, change] : changes) {
      if (change != Counts()) AddCounts(connection_, pool, client, change);
    }
  }
  RETURN_IF_ERROR(connection_.Commit());

  for (const auto& [route, count] : follow_up_counts_)
    route->counters->follow_ups().submitted += count;
  for (const TaskRow* task : attempted_) {
    if (!task->has_just_lost_lease) continue;
    LogExpiredLease(task->key.ToId(), task->request,
                    task->snapshot.output.history->back().instance);
    if (const Route* route = RouteOf(*task))
      ++route->counters->failed_attempts(FailureReason::kLeaseLost);
  }
  for (TaskMove& move : ended_) {
    RecordEnd(*move.task);
    hint_.owes_follow_up |= move.owes_follow_up;
    hint_.results.push_back(std::move(move.task));
  }
  for (const TaskMove& move : forked_) hint_.changed.push_back(move.task->key.number);
  hint_.has_free_fork |= !forked_.empty();
  for (const TaskRow& task : discarded_) {
    RecordEnd(task);
    hint_.changed.push_back(task.key.number);
  }
  context_.announce(std::move(hint_));
  return absl::OkStatus();
}

absl::Status Transaction::WriteMoves() {
  ASSIGN_OR_RETURN(const absl::Time now, Now());
  std::set<std::string> queues;
  for (const TaskMove& move : requeued_) {
    const TaskRow& task = *move.task;
    counts(task).Add(task.state(), 1, task.size);
    Duration wait = absl::ToChronoNanoseconds(task.due_time - now);
    if (task.state() == TaskState::kQueued) {
      queues.insert(task.pool);
      if (task.request.queue_timeout == Duration()) continue;
      wait += task.request.queue_timeout;
    }
    hint_.due = std::min(hint_.due, After(wait));
  }
  hint_.queued.insert(queues.begin(), queues.end());

  std::map<const Route*, std::vector<TaskMove*>> owing;
  for (TaskMove& move : ended_) {
    TaskHandle::Snapshot& snapshot = move.task->snapshot;
    snapshot.end_time = std::max(now, snapshot.start_time.value_or(now));
    snapshot.due_time.reset();
    snapshot.output.attempt = move.task->attempt_number();
    Retain(move);
    const Route* const route = RouteOf(*move.task);
    const bool has_on_end = route != nullptr && route->follow_up;
    move.owes_follow_up = has_on_end ? route->config.on_end.states.contains(snapshot.state)
                                     : move.task->has_follow_up.value_or(route == nullptr);
    if (has_on_end && move.owes_follow_up && !move.task->lacks_params && CanFollowAtOnce(*route)) {
      owing[route].push_back(&move);
      queues.insert(route->follow_up->config.pool);
    }
  }

  for (const std::string& pool : queues) LockQueue(pool);
  RequeueTasks(connection_, requeued_);
  RETURN_IF_ERROR(MakeFollowUps(owing));
  StoreAttempts(connection_, attempted_);
  StoreForks(connection_, forked_);
  EndTasks(connection_, ended_);
  return absl::OkStatus();
}

void Transaction::Retain(TaskMove& move) {
  const TaskRow& task = *move.task;
  const std::int64_t most = replica_->shares.Part(task.request.client(), replica_->retention.size);
  const std::int64_t result_size = std::ssize(task.output) + std::ssize(task.log);
  const bool has_succeeded = task.state() == TaskState::kSucceeded;
  move.keeps_request = !has_succeeded && task.size + result_size <= most;
  move.size = result_size + (move.keeps_request ? task.size : 0);
  move.eviction_class = result_size > most ? EvictionOrder::kTooLarge
                        : !has_succeeded   ? EvictionOrder::kUnsuccessful
                        : task.is_awaited  ? EvictionOrder::kDelivered
                                           : EvictionOrder::kUndelivered;
  // A child's result is counted when its parent ends.
  if (!task.request.lineage().has_parent()) counts(task).Add(task.state(), 1, move.size);
}

absl::Status Transaction::MakeFollowUps(
    const std::map<const Route*, std::vector<TaskMove*>>& owing) {
  for (const auto& [route, moves] : owing) {
    const std::shared_ptr<Pool> pool = route->follow_up_pool.lock();
    if (!pool) continue;
    std::vector<Request> requests;
    for (const TaskMove* move : moves)
      requests.push_back(FollowUpRequest(*route, AsEnded(move->task), context_));
    ASSIGN_OR_RETURN(const JobStore::Made made,
                     AdmitOwnTasks(*this, *pool, *route->follow_up, requests));
    for (std::size_t i = 0; i < made.size(); ++i) {
      moves[i]->owes_follow_up = !made[i].ok();
      if (made[i].ok()) ++follow_up_counts_[route];
    }
  }
  return absl::OkStatus();
}

const Route* Transaction::RouteOf(const TaskRow& task) {
  const auto [entry, is_new] = routes_.try_emplace({task.pool, task.request.handler});
  if (is_new) entry->second = replica_->RouteOf(task);
  return entry->second.get();
}

void Transaction::RecordEnd(const TaskRow& task) {
  if (const Route* route = RouteOf(task))
    route->counters->CountEnd(task.request.client(), task.state());
  if (task.snapshot.failure)
    LogUnsuccessful(task.key.ToId(), task.request, task.state(), *task.snapshot.failure);
}

}  // namespace threadmill::service::postgres
