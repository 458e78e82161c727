#include "service/backends/postgres/calls/request_batcher.h"

#include <algorithm>
#include <map>
#include <utility>

namespace threadmill::service::postgres {
namespace {

// Past this many look-ups or cancels, more are refused. Past this many hints, more are left for
// polling to find.
constexpr std::size_t kMostWaiting = 65536;

constexpr std::size_t kCancelsPerStep = 1024;
constexpr std::chrono::milliseconds kLockedRowDelay(20);

// It waits for no lock. A running task is ended by the replica that holds it. It returns the tasks
// that it changed, and the numbers of those that it had to skip.
constexpr const char* kCancel = R"(
WITH wanted AS MATERIALIZED (
  SELECT number FROM threadmill_tasks
  WHERE number = ANY (@numbers) AND state < {FIRST_FINAL}
    AND ((number, create_time) IN (SELECT * FROM unnest(@numbers, @create_times))) IS TRUE
), changed AS (
  UPDATE threadmill_tasks SET {AS_CANCELLED} WHERE number = ANY (ARRAY(
    SELECT number FROM threadmill_tasks
    WHERE number = ANY (ARRAY(SELECT number FROM wanted)) AND state < {FIRST_FINAL}
    FOR UPDATE SKIP LOCKED))
  RETURNING {TASK_COLUMNS}
)
SELECT wanted.number, changed.number IS NULL, changed.* FROM wanted LEFT JOIN changed USING (number))";

}  // namespace

TaskRef RequestBatcher::Submit(Submission submission) {
  const Request& request = submission.request;
  StoredTask::Options options = {.follow = request.wait,
                                 .has_no_request_id = request.request_id.empty()};
  if (request.wait && request.cancel_on_leave && request.request_id.empty()) {
    options.on_abandon = [this](std::shared_ptr<StoredTask> left) {
      const Lock lock(mutex_);
      inbox_.abandoned.push_back(std::move(left));
      Wake();
    };
  }
  const auto task = submission.task = std::make_shared<StoredTask>(std::move(options));
  if (hung_) {
    task->Refuse(submission.route ? StoreUnavailable() : submission.refusal);
  } else {
    const Lock lock(mutex_);
    inbox_.submissions.push_back(std::move(submission));
  }
  Wake();
  return task;
}

absl::StatusOr<TaskRef> RequestBatcher::Enqueue(const std::string& id, StoredTask::Options options,
                                                std::vector<Lookup> Inbox::* list) {
  const std::optional<TaskKey> key = TaskKey::Parse(id);
  if (!key) return UnknownTask(id);
  if (hung_) return StoreUnavailable();
  const Lock lock(mutex_);
  if ((inbox_.*list).size() + (options.is_cancel ? cancel_count_.load() : 0) >= kMostWaiting) {
    return Refuse(Reason::kPendingLimit, kMostWaiting, " such calls are waiting for the database");
  }
  Wake();
  return (inbox_.*list)
      .emplace_back(Lookup{std::make_shared<StoredTask>(std::move(options)), *key})
      .task;
}

void RequestBatcher::OnEnded(const std::vector<std::int64_t>& numbers) {
  const Lock lock(mutex_);
  if (numbers.empty() || inbox_.ended.size() >= kMostWaiting) return;
  inbox_.ended.insert(inbox_.ended.end(), numbers.begin(), numbers.end());
  Wake();
}

void RequestBatcher::OnEnded(std::vector<std::shared_ptr<const TaskRow>> results) {
  // The rest are left for polling to find.
  const std::int64_t most_bytes = context_.replica.Get()->limits.pending_size / 4;
  {
    const Lock lock(mutex_);
    for (std::shared_ptr<const TaskRow>& result : results) {
      if (inbox_.results.size() >= kMostWaiting || inbox_.result_bytes > most_bytes) break;
      inbox_.result_bytes += std::ssize(result->output) + std::ssize(result->log);
      inbox_.results.push_back(std::move(result));
    }
  }
  Wake();
}

void RequestBatcher::OnPoolsChanged() {
  pools_changed_ = true;
  Wake();
}

RequestBatcher::Inbox RequestBatcher::Take() {
  const Lock lock(mutex_);
  return std::exchange(inbox_, {});
}

Deadline RequestBatcher::Step() {
  Inbox inbox = Take();
  for (const std::shared_ptr<const TaskRow>& result : inbox.results) waiters_.Update(result);
  waiters_.Refresh(inbox.ended);
  Admit(inbox.submissions, connection_, waiters_, context_);
  std::ranges::move(inbox.cancels, std::back_inserter(cancels_));
  for (const std::shared_ptr<StoredTask>& left : inbox.abandoned) {
    const std::shared_ptr<const TaskRow> row = left->latest();
    if (row && cancels_.size() < 2 * kMostWaiting) cancels_.push_back({nullptr, row->key});
  }
  if (!inbox.cancels.empty() || Clock::now() >= next_cancel_) CancelSome(inbox.lookups);
  cancel_count_ = cancels_.size();
  waiters_.Load(inbox.lookups);

  const bool poll = Clock::now() >= next_poll_;
  if (poll) {
    up_ = waiters_.Poll().ok();
    down_ = !up_;
    next_poll_ = After(kPollInterval);
  }
  if (pools_changed_.exchange(false) || poll) DismissFromStoppedPools();
  const Deadline next_read = results_.Step();
  hung_ = connection_.hung();
  return std::min({next_poll_, next_read, cancels_.empty() ? kNever : next_cancel_});
}

void RequestBatcher::CancelSome(std::vector<Lookup>& lookups) {
  if (cancels_.empty()) return;
  const auto end =
      cancels_.begin() + std::min<std::ptrdiff_t>(std::ssize(cancels_), kCancelsPerStep);
  const std::vector<Lookup> batch(cancels_.begin(), end);
  cancels_.erase(cancels_.begin(), end);
  const absl::StatusOr<Rows> rows = connection_.Run(
      kCancel,
      {{"numbers", Bigints(batch, [](auto& cancel) { return cancel.key.number; })},
       {"create_times", Timestamps(batch, [](auto& cancel) { return cancel.key.create_time; })}});

  std::set<std::int64_t> skipped;
  std::vector<TaskRow> changed;
  for (int i = 0; rows.ok() && i < rows->size(); ++i) {
    Row row = (*rows)[i];
    if (const std::int64_t number = row.Integer(); row.Integer() != 0) {
      skipped.insert(number);
    } else {
      changed.push_back(TaskRow::Read(row));
    }
  }
  context_.AnnounceChanged(std::move(changed));

  next_cancel_ = rows.ok() && skipped.empty() ? Deadline() : After(kLockedRowDelay);
  for (const Lookup& cancel : batch) {
    if (rows.ok() ? skipped.contains(cancel.key.number) : !cancel.task) {
      cancels_.push_back(cancel);
    } else if (!rows.ok()) {
      cancel.task->Refuse(StoreUnavailable("the task may or may not have been cancelled"));
    } else if (cancel.task) {
      lookups.push_back(cancel);
    }
  }
}

// A stopped pool answers for the tasks that it is still running, and sends other waiters elsewhere.
// Those of a pool that this replica does not have may wait until every pool has stopped.
void RequestBatcher::DismissFromStoppedPools() {
  std::map<std::string, bool> running;
  const std::shared_ptr<const Replica> replica = context_.replica.Get();
  for (const auto& pool : replica->pools) running[pool->name()] |= pool->is_running();
  const auto is_running = [](const auto& entry) { return entry.second; };
  if (std::ranges::all_of(running, is_running)) return;
  const bool any_running = std::ranges::any_of(running, is_running);
  waiters_.Dismiss([&](const TaskRow& task) {
    return !running.try_emplace(task.pool, any_running).first->second &&
           !leases_.Holds(task.key.number);
  });
}

}  // namespace threadmill::service::postgres
