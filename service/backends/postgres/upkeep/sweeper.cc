#include "service/backends/postgres/upkeep/sweeper.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "service/backends/postgres/store/claim_queries.h"
#include "service/backends/postgres/store/replica_queries.h"
#include "service/backends/postgres/transitions.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

// Tasks of one kind for one transaction, which keeps it short.
constexpr std::int64_t kMostRows = 512;
// Tasks that fall due this close together share a transaction.
constexpr std::chrono::milliseconds kSweepSpacing(5);
constexpr std::chrono::seconds kReportPeriod(2);

// Fills in what threadmill_submit cannot know. Returns false if this replica lacks the handler.
bool CompleteSubmission(TaskRow& task, const Replica& replica) {
  const auto found = FindRoute(replica.pools, task.request.handler);
  const bool is_known = found.ok() && found->first->name() == task.pool;
  task.is_fair = !is_known || found->first->config()->order == TaskOrder::kFair;
  if (is_known) task.has_follow_up = found->second->follow_up != nullptr;
  return is_known;
}

}  // namespace

void Sweeper::SweepBy(Deadline time) {
  const Lock lock(mutex_);
  if (time >= next_sweep_) return;
  next_sweep_ = time;
  Wake();
}

Deadline Sweeper::Step() {
  if (context_.replica.Get()->pools.empty()) return kNever;  // The retention is not yet known.
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    const Deadline due =
        std::max(std::min(next_sweep_, next_maintenance_), After(kSweepSpacing, last_sweep_));
    if (now < due) return due;
    next_sweep_ = kNever;
  }
  last_sweep_ = now;
  absl::Status done = AdvanceDueTasks();
  if (done.ok() && now >= next_maintenance_) done = Maintain();
  if (!done.ok()) {
    next_maintenance_ = After(kPollInterval);
    evict_from_ = After(kShortestRetention + kPollInterval);  // Waiters were cut off too.
  }
  return now;
}

absl::Status Sweeper::AdvanceDueTasks() {
  ASSIGN_OR_RETURN(const std::vector<std::int64_t> due, FindDue(connection_, kMostRows).Get());
  if (!due.empty()) {
    Transaction transaction(connection_, context_);
    ASSIGN_OR_RETURN(std::vector<LockedTask> rows, LockTasks(connection_, due).Get());
    const std::shared_ptr<const Replica> replica = context_.replica.Get();
    std::map<std::pair<std::string, std::string>, std::int64_t> unknown;
    for (auto& [address, task] : rows) {
      const TaskState from = task.state();
      if (!address || !AdvanceTask(task, *transaction.Now())) continue;
      if (task.is_submitted && !CompleteSubmission(task, *replica))
        ++unknown[{task.pool, task.request.handler}];
      transaction.Move(*address, from, std::make_shared<TaskRow>(std::move(task)));
    }
    RETURN_IF_ERROR(transaction.Commit());
    for (const auto& [names, count] : unknown) {
      Log(Level::kWarning, "tasks from SQL wait for a handler that this replica lacks",
          {{"pool", names.first}, {"handler", names.second}, {"count", count}});
    }
  }
  if (std::ssize(due) >= kMostRows) SweepBy(Clock::now());
  ASSIGN_OR_RETURN(const std::optional<Duration> wait, ReadNextDue(connection_).GetOne());
  if (wait) SweepBy(After(*wait));
  return absl::OkStatus();
}

absl::Status Sweeper::RecoverLostTasks() {
  Transaction transaction(connection_, context_);
  ASSIGN_OR_RETURN(const std::vector<LostLease> leases, EndLeases(connection_, kMostRows).Get());
  if (leases.empty()) return transaction.Commit();
  std::map<std::int64_t, const LostLease*> by_number;
  std::vector<std::int64_t> numbers;
  for (const LostLease& lease : leases) by_number[numbers.emplace_back(lease.number)] = &lease;

  ASSIGN_OR_RETURN(std::vector<LockedTask> rows, LockTasks(connection_, numbers).Get());
  std::int64_t count = 0;
  for (auto& [address, task] : rows) {
    const LostLease& lease = *by_number.at(task.key.number);
    if (!address || task.lease != lease.id) continue;
    const std::shared_ptr<const Route> route = context_.replica.Get()->RouteOf(task);
    const Duration pause = LoseLease(task, lease.instance, lease.expire_time, context_.config.lease,
                                     route ? &route->config : nullptr);
    task.due_time =
        pause == Duration() ? lease.expire_time : *transaction.Now() + absl::FromChrono(pause);
    transaction.Move(*address, TaskState::kRunning, std::make_shared<TaskRow>(std::move(task)));
    ++count;
  }
  RETURN_IF_ERROR(transaction.Commit());
  if (count == kMostRows) next_maintenance_ = Clock::now();
  return absl::OkStatus();
}

absl::Status Sweeper::Maintain() {
  next_maintenance_ = After(kPollInterval);
  const std::int64_t payload_limit = context_.replica.Get()->limits.payload_size;
  if (payload_limit != stored_payload_limit_) StorePayloadLimit(connection_, payload_limit);
  if (Clock::now() >= next_report_) {
    next_report_ = After(kReportPeriod);
    const std::shared_ptr<const Replica> replica = context_.replica.Get();
    StoreReport(connection_, context_.instance, report_(replica->pools, replica->retention));
  }
  CleanUp(connection_);
  RETURN_IF_ERROR(connection_.Flush());
  stored_payload_limit_ = payload_limit;
  RETURN_IF_ERROR(RecoverLostTasks());

  if (Clock::now() < evict_from_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Evictor::Evicted evicted, evictor_.EvictSome(connection_, context_));
  evictions_ += evicted.results;
  if (evicted.has_more) next_maintenance_ = Clock::now();
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
