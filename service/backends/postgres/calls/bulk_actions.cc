#include "service/backends/postgres/calls/bulk_actions.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/store/selection_scan.h"
#include "service/backends/postgres/transaction.h"

namespace threadmill::service::postgres {
namespace {

// Task numbers for one statement, which keeps its transaction short.
constexpr std::int64_t kStretch = 2000;
constexpr std::int64_t kLeastRetainedCancels = 10'000;

class BulkChange {
 public:
  BulkChange(BulkAction action, const TaskSelection& selection, const Context& context)
      : action_(action),
        context_(context),
        scan_(connection_, {selection, action == BulkAction::kCancel}, kStretch) {}

  // Once as many are cancelled as retention keeps, the rest would be evicted at once. Deleting them
  // takes a fraction of the time.
  absl::StatusOr<std::int64_t> Run(bool count_only) {
    const std::int64_t retained =
        std::max(context_.replica.Get()->retention.count, kLeastRetainedCancels);
    while (true) {
      ASSIGN_OR_RETURN(const bool has_more, scan_.Next());
      if (!has_more) return count_;
      if (!count_only && action_ == BulkAction::kCancel && count_ >= retained)
        RETURN_IF_ERROR(Discard());
      ASSIGN_OR_RETURN(std::vector<TaskKey> keys, scan_.FindUnfinished().Get());
      if (count_only) {
        count_ += std::ssize(keys);
        continue;
      }
      if (action_ == BulkAction::kCancel) std::ranges::reverse(keys);
      RETURN_IF_ERROR(Change(std::move(keys)));
    }
  }

 private:
  absl::Status Discard() {
    Transaction transaction(connection_, context_);
    ASSIGN_OR_RETURN(std::vector<TaskRow> tasks, scan_.DiscardUnstarted().Get());
    for (TaskRow& task : tasks) transaction.CountDiscarded(std::move(task));
    count_ += std::ssize(tasks);
    return transaction.Commit();
  }

  // It tries locked rows again, for as long as it would wait for a statement.
  absl::Status Change(std::vector<TaskKey> keys) {
    for (std::optional<Deadline> give_up_at;; std::this_thread::sleep_for(kLockedRowDelay)) {
      ASSIGN_OR_RETURN(const Changed changed,
                       ChangeInBatches(action_, keys, connection_, context_));
      count_ += changed.count;
      if (changed.locked.empty()) return absl::OkStatus();
      if (!give_up_at) give_up_at = After(Connection::kTimeout);
      if (Clock::now() >= *give_up_at) return absl::DeadlineExceededError("a row stays locked");
      keys.assign(changed.locked.begin(), changed.locked.end());
    }
  }

  const BulkAction action_;
  const Context& context_;
  Connection connection_{context_.config.url, "bulk"};
  SelectionScan scan_;
  std::int64_t count_ = 0;
};

}  // namespace

absl::StatusOr<Changed> ChangeTasks(BulkAction action, std::span<const TaskKey> keys,
                                    Connection& connection, const Context& context,
                                    const std::function<bool(const TaskRow&)>& may_change) {
  std::set<TaskKey> wanted(keys.begin(), keys.end());
  std::vector<std::int64_t> numbers;
  numbers.reserve(wanted.size());
  for (const TaskKey& key : wanted) numbers.push_back(key.number);
  Transaction transaction(connection, context);
  ASSIGN_OR_RETURN(std::vector<LockedTask> rows, LockTasks(connection, numbers).Get());
  ASSIGN_OR_RETURN(const absl::Time now, transaction.Now());

  Changed changed;
  std::vector<RowAddress> running;
  for (auto& [address, task] : rows) {
    const TaskState from = task.state();
    const bool wakes = action == BulkAction::kWake;
    if (wanted.erase(task.key) == 0 || (wakes && from != TaskState::kScheduled)) continue;
    if (may_change && !may_change(task)) continue;
    if (!address) {
      changed.locked.insert(task.key);
      continue;
    }
    ++changed.count;
    if (from == TaskState::kRunning) {
      running.push_back(*address);
      if (task.is_waiting_parent) transaction.hint().changed.push_back(task.key.number);
      continue;
    }
    task.snapshot.state = wakes ? TaskState::kQueued : TaskState::kCancelled;
    task.due_time = now;
    transaction.Move(*address, from, std::make_shared<TaskRow>(std::move(task)));
  }
  RequestCancel(connection, running);
  transaction.hint().checks_claims = !running.empty();
  RETURN_IF_ERROR(transaction.Commit());
  return changed;
}

absl::StatusOr<Changed> ChangeInBatches(BulkAction action, std::span<const TaskKey> keys,
                                        Connection& connection, const Context& context) {
  Changed all;
  while (!keys.empty()) {
    const std::span<const TaskKey> batch = keys.first(std::min(keys.size(), kMostChanges));
    keys = keys.subspan(batch.size());
    ASSIGN_OR_RETURN(Changed changed, ChangeTasks(action, batch, connection, context));
    all.count += changed.count;
    all.locked.merge(changed.locked);
  }
  return all;
}

absl::StatusOr<std::int64_t> ApplyInBulk(BulkAction action, const TaskSelection& selection,
                                         bool count_only, const Context& context) {
  TaskSelection narrowed = selection;
  if (action == BulkAction::kWake) {
    if (!selection.states.empty() && !selection.states.contains(TaskState::kScheduled)) return 0;
    narrowed.states = {TaskState::kScheduled};
  }
  absl::StatusOr<std::int64_t> count = BulkChange(action, narrowed, context).Run(count_only);
  if (count.ok()) return count;
  return StoreUnavailable("some tasks may have been changed, and a repeat is safe");
}

}  // namespace threadmill::service::postgres
