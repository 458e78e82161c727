#include "service/backends/postgres/request_batcher.h"

#include <algorithm>
#include <map>
#include <utility>

namespace threadmill::service::postgres {
namespace {

// Past this many look-ups or cancels, more are refused. Past this many hints, or this many bytes of
// results, more are left for polling to find.
constexpr std::size_t kMostWaiting = 65536;
constexpr std::int64_t kResultBytes = 256 * kMiB;
// Each cancel is a commit, so only this many are made before other calls are served.
constexpr std::ptrdiff_t kCancelsPerStep = 16;

// It is for one row, so it cannot deadlock. A running task is ended by the replica that holds it.
constexpr const char* kCancel = R"(
UPDATE threadmill_tasks SET cancelled = true,
  state = CASE WHEN state = {RUNNING} THEN {RUNNING} ELSE {CANCELLED} END,
  alarm = CASE WHEN state = {RUNNING} THEN alarm END,
  end_time = CASE WHEN state <> {RUNNING} THEN greatest(now(), start_time) END,
  size = coalesce(length(log), 0), params = NULL, payload = NULL
WHERE number = @number AND create_time = @create_time AND state < {FIRST_FINAL}
RETURNING {TASK_COLUMNS})";

}  // namespace

TaskRef RequestBatcher::Submit(Submission submission) {
  const auto task = submission.task = std::make_shared<StoredTask>(submission.request.wait);
  if (hung_) {
    task->Refuse(submission.route ? StoreUnavailable() : submission.refusal);
  } else {
    const Lock lock(mutex_);
    inbox_.submissions.push_back(std::move(submission));
  }
  Wake();
  return task;
}

absl::StatusOr<TaskRef> RequestBatcher::Enqueue(const std::string& id, bool follow,
                                                std::vector<Lookup> Inbox::* list) {
  const std::optional<TaskKey> key = TaskKey::Parse(id);
  if (!key) return UnknownTask(id);
  if (hung_) return StoreUnavailable();
  const Lock lock(mutex_);
  if ((inbox_.*list).size() >= kMostWaiting) {
    return Refuse(Reason::kPendingLimit, kMostWaiting, " such calls are waiting for the database");
  }
  Wake();
  return (inbox_.*list).emplace_back(Lookup{std::make_shared<StoredTask>(follow), *key}).task;
}

void RequestBatcher::OnEnded(const std::vector<std::int64_t>& numbers) {
  const Lock lock(mutex_);
  if (numbers.empty() || inbox_.ended.size() >= kMostWaiting) return;
  inbox_.ended.insert(inbox_.ended.end(), numbers.begin(), numbers.end());
  Wake();
}

void RequestBatcher::OnEnded(std::vector<std::shared_ptr<const TaskRow>> results) {
  {
    const Lock lock(mutex_);
    for (std::shared_ptr<const TaskRow>& result : results) {
      if (inbox_.results.size() >= kMostWaiting || inbox_.result_bytes >= kResultBytes) break;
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
  Inbox taken = std::exchange(inbox_, {});
  if (std::ssize(taken.cancels) > kCancelsPerStep) {
    inbox_.cancels.assign(taken.cancels.begin() + kCancelsPerStep, taken.cancels.end());
    taken.cancels.resize(kCancelsPerStep);
    Wake();
  }
  return taken;
}

Deadline RequestBatcher::Step() {
  Inbox inbox = Take();
  for (const std::shared_ptr<const TaskRow>& result : inbox.results) waiters_.Update(result);
  waiters_.Refresh(inbox.ended);
  Admit(inbox.submissions, connection_, waiters_, context_);
  for (Lookup& cancel : inbox.cancels) {
    if (RequestCancel(cancel.key).ok()) {
      inbox.lookups.push_back(std::move(cancel));
    } else {
      cancel.task->Refuse(StoreUnavailable("the task may or may not have been cancelled"));
    }
  }
  waiters_.Load(inbox.lookups);

  const bool poll = Clock::now() >= next_poll_;
  if (poll) {
    up_ = waiters_.Poll().ok();
    next_poll_ = After(kPollInterval);
  }
  if (pools_changed_.exchange(false) || poll) DismissFromStoppedPools();
  hung_ = connection_.hung();
  return next_poll_;
}

absl::Status RequestBatcher::RequestCancel(const TaskKey& key) {
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kCancel, {{"number", Bigint(key.number)},
                                             {"create_time", Timestamp(key.create_time)}}));
  if (rows.size() == 0) return absl::OkStatus();
  Row row = rows[0];
  const TaskRow task = TaskRow::Read(row);
  if (IsFinal(task.progress.state)) {
    context_.replica.Get()->CountEnd(task);
    context_.announce({.ended = {key.number}});
  } else {
    context_.announce({.cancel_requested = true});
  }
  return absl::OkStatus();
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
