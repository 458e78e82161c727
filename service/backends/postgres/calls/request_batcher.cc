#include "service/backends/postgres/calls/request_batcher.h"

#include <algorithm>
#include <map>
#include <utility>

#include "service/backends/postgres/calls/bulk_actions.h"

namespace threadmill::service::postgres {
namespace {

// Past this many look-ups or cancels, more are refused. Past this many hints, more are left for
// polling to find.
constexpr std::size_t kMostWaiting = 65536;

}  // namespace

std::shared_ptr<StoredTask> RequestBatcher::MakeHandle(StoredTask::Options options) {
  options.read_chunk = [this](std::shared_ptr<const StoredTask> task, OutputPlace place) {
    const Lock lock(mutex_);
    inbox_.chunks.emplace_back(std::move(task), place);
    Wake();
  };
  return std::make_shared<StoredTask>(std::move(options));
}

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
  const auto task = submission.task = MakeHandle(std::move(options));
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
  return (inbox_.*list).emplace_back(Lookup{MakeHandle(std::move(options)), *key}).task;
}

void RequestBatcher::OnChanged(const std::vector<std::int64_t>& numbers) {
  const Lock lock(mutex_);
  if (numbers.empty() || inbox_.changed.size() >= kMostWaiting) return;
  inbox_.changed.insert(inbox_.changed.end(), numbers.begin(), numbers.end());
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
  waiters_.Refresh(inbox.changed);
  for (const auto& [task, place] : inbox.chunks) {
    auto chunks = ReadChunk(connection_, place).Get();
    task->SetChunk(place, chunks.ok() && !chunks->empty() ? std::move(chunks->front()) : "");
  }
  AnswerSubmissions(inbox.submissions, connection_, waiters_, context_);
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
    if (waiters_.Poll().value_or(false)) context_.announce({.checks_claims = true});
    has_polled_ = true;
    next_poll_ = After(kPollInterval);
  }
  if (pools_changed_.exchange(false) || poll) DismissFromStoppedPools();
  const Deadline next_read = results_.Step();
  hung_ = connection_.hung();
  return std::min({next_poll_, next_read, cancels_.empty() ? kNever : next_cancel_});
}

void RequestBatcher::CancelSome(std::vector<Lookup>& lookups) {
  if (cancels_.empty()) return;
  const auto end = cancels_.begin() + std::min<std::ptrdiff_t>(std::ssize(cancels_), kMostChanges);
  const std::vector<Lookup> batch(cancels_.begin(), end);
  cancels_.erase(cancels_.begin(), end);
  std::vector<TaskKey> keys;
  keys.reserve(batch.size());
  for (const Lookup& cancel : batch) keys.push_back(cancel.key);
  const auto is_asked_for = [&batch](const TaskRow& row) {
    return std::ranges::any_of(batch, [&row](const Lookup& cancel) {
      return cancel.key.number == row.key.number && cancel.key.create_time == row.key.create_time &&
             (!cancel.task || cancel.task->MayShow(row));
    });
  };
  const absl::StatusOr<Changed> changed =
      ChangeTasks(BulkAction::kCancel, keys, connection_, context_, is_asked_for);

  next_cancel_ = changed.ok() && changed->locked.empty() ? Deadline() : After(kLockedRowDelay);
  for (const Lookup& cancel : batch) {
    if (changed.ok() ? changed->locked.contains(cancel.key) : !cancel.task) {
      cancels_.push_back(cancel);
    } else if (!changed.ok()) {
      cancel.task->Refuse(StoreUnavailable("the task may or may not have been cancelled"));
    } else if (cancel.task) {
      lookups.push_back(cancel);
    }
  }
}

// A stopped pool sends its waiters elsewhere, but until it terminates it may still finish a task
// that runs. The waiters of a pool that this replica lacks may stay until every pool has stopped.
void RequestBatcher::DismissFromStoppedPools() {
  std::map<std::string, RunState> states;
  RunState earliest = RunState::kTerminated;
  const std::shared_ptr<const Replica> replica = context_.replica.Get();
  if (std::ranges::all_of(replica->pools, &Pool::is_running)) return;
  for (const std::shared_ptr<Pool>& pool : replica->pools) {
    RunState& state = states.try_emplace(pool->name(), RunState::kTerminated).first->second;
    state = std::min(state, pool->run_state());
    earliest = std::min(earliest, state);
  }
  waiters_.Dismiss([&](const TaskRow& task) {
    const RunState state = states.try_emplace(task.pool, earliest).first->second;
    return task.state() == TaskState::kRunning ? state == RunState::kTerminated
                                               : state != RunState::kRunning;
  });
}

}  // namespace threadmill::service::postgres
