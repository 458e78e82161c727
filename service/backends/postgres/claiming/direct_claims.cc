#include "service/backends/postgres/claiming/direct_claims.h"

#include <algorithm>
#include <utility>

#include "service/backends/postgres/claiming/prefetch_window.h"

namespace threadmill::service::postgres {

std::int64_t ClaimRoom::Share(Offer offer, std::int64_t wanted) {
  const Lock lock(mutex_);
  claiming_ = std::clamp<std::int64_t>(offer.room - reserved_, 0, wanted);
  offer.room -= reserved_ + claiming_;
  offer_ = std::move(offer);
  return claiming_;
}

void ClaimRoom::OnClaimEnded() {
  const Lock lock(mutex_);
  claiming_ = 0;
}

std::vector<ClaimRoom::Batch> ClaimRoom::TakeBatches() {
  const Lock lock(mutex_);
  for (const Batch& batch : batches_) reserved_ -= std::ssize(batch.tasks);
  return std::exchange(batches_, {});
}

bool ClaimRoom::Close() {
  const Lock lock(mutex_);
  offer_ = {};
  return reserved_ == 0;
}

std::size_t ClaimRoom::Reserve(std::span<const NewTask* const> tasks, std::int64_t queued,
                               Batch& batch) {
  const Lock lock(mutex_);
  if (queued > claiming_ || batch.asked > offer_.end) return 0;
  std::size_t count = 0;
  for (; count < tasks.size() && offer_.room > 0; ++count, --offer_.room, ++reserved_) {
    const Request& request = *tasks[count]->request;
    const bool may_expire = request.queue_timeout > Duration() &&
                            request.queue_timeout < 2 * PrefetchWindow::kLongestWait;
    if (request.delay > Duration() || may_expire || request.size() > kSmallResult ||
        !offer_.handlers.contains(request.handler)) {
      break;
    }
  }
  batch.routes = offer_.routes;
  return count;
}

void ClaimRoom::Deliver(std::size_t count, Batch batch) {
  const Lock lock(mutex_);
  reserved_ -= static_cast<std::int64_t>(count - batch.tasks.size());
  if (!batch.tasks.empty()) batches_.push_back(std::move(batch));
}

std::size_t DirectClaim::Insert(Transaction& transaction, std::span<const NewTask* const> tasks,
                                std::int64_t queued) {
  tasks = tasks.first(room_.Reserve(tasks, queued, batch_));
  if (tasks.empty()) return 0;
  const absl::Time now = *transaction.Now();
  batch_.tasks.resize(tasks.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    TaskRow& row = batch_.tasks[i];
    row.key = {tasks[i]->number, now};
    row.pool = pool_;
    row.request = *tasks[i]->request;
    row.snapshot.state = TaskState::kRunning;
    row.snapshot.start_time = row.due_time = now;
    row.snapshot.attempt_count = 1;
    row.size = row.request.size();
    row.is_awaited = EvictionOrderOf(row.request) == EvictionOrder::kDelivered;
    row.has_follow_up = tasks[i]->has_follow_up;
    transaction.CountClaim(pool_, row.request.client());
  }
  rows_ = InsertClaimedTasks(transaction.connection(), pool_, tasks, context_.instance,
                             context_.config.lease);
  return tasks.size();
}

void DirectClaim::Finish(bool is_committed) {
  if (!rows_) return;
  const std::size_t count = batch_.tasks.size();
  const std::vector<ClaimRow> rows = is_committed ? *rows_->Get() : std::vector<ClaimRow>();
  batch_.tasks.resize(rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    batch_.tasks[i].lease = rows[i].lease;
    batch_.tasks[i].claimed_at = *rows[i].address;
  }
  room_.Deliver(count, std::move(batch_));
  context_.announce({.claimed = {pool_}});
}

}  // namespace threadmill::service::postgres
