#include "service/backends/local/local_fork_store.h"

#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/backends/local/stored_result.h"

namespace threadmill::service {

void LocalForkStore::OnForked(std::shared_ptr<LocalTask> parent) {
  const Lock lock(mutex_);
  forked_.push_back(std::move(parent));
  backend_.forks().Wake();
}

void LocalForkStore::OnStopped(const LocalTask& parent) {
  const Lock lock(mutex_);
  news_.cancelled.push_back(static_cast<std::int64_t>(parent.number()));
  backend_.forks().Wake();
}

void LocalForkStore::OnChildChanged(const Child& child) {
  const Lock lock(mutex_);
  news_.children.push_back(child);
  backend_.forks().Wake();
}

absl::StatusOr<ForkStore::News> LocalForkStore::Read(const Pools& /*pools*/) {
  if (backend_.holds_stored_tasks()) return News{.may_insert = false};
  News news;
  std::vector<std::shared_ptr<LocalTask>> forked;
  {
    const Lock lock(mutex_);
    std::swap(news, news_);
    forked.swap(forked_);
  }
  news.may_insert = backend_.journal() == nullptr || !backend_.is_exiting();
  for (std::shared_ptr<LocalTask>& task : forked) {
    const std::int64_t number = news.parents.emplace_back(task->AsParent()).number;
    if (task->is_stopping()) news.cancelled.push_back(number);
    parents_[number] = {std::move(task)};
  }
  if (news.may_insert) return news;
  for (auto& [number, parent] : parents_) parent.reservations.clear();
  return news;
}

void LocalForkStore::ReservePools(std::int64_t parent, const ForkPlan& plan, const Pools& pools) {
  for (const std::string& handler : plan.Handlers()) {
    if (const auto target = FindRoute(pools, handler); target.ok()) {
      parents_.at(parent).reservations[target->first.get()] =
          static_cast<LocalPool&>(*target->first).ReserveForChildren();
    }
  }
}

absl::StatusOr<ForkStore::Load> LocalForkStore::ReadLoad(Pool& pool) {
  const Pool::Figures stats = pool.Stats();
  return Load{stats.queue_depth, stats.running_task_count};
}

absl::StatusOr<ForkStore::Outcome> LocalForkStore::ReadOutcome(std::int64_t number) const {
  const auto found = backend_.tasks().Find(backend_.tasks().IdOf(number));
  if (!found.ok()) return Outcome();
  NumberedTask& task = **found;
  if (auto* const stored = dynamic_cast<StoredResult*>(&task))
    RETURN_IF_ERROR(stored->Load(/*with_output=*/true));
  TaskHandle::Snapshot now = task.snapshot();
  Outcome outcome = {task.id(), now.state, std::move(now.failure)};
  ASSIGN_OR_RETURN(outcome.output, task.ReadOutput(now.output.attempt, 0, now.output.size));
  if (!now.output.children) return outcome;
  ASSIGN_OR_RETURN(const std::optional<Request> request, task.CopyRequest());
  if (request) outcome.rerun_plan = request->plan();
  return outcome;
}

absl::StatusOr<std::vector<ForkStore::Outcome>> LocalForkStore::ReadOutcomes(
    std::span<const std::int64_t> numbers) {
  std::vector<Outcome> outcomes;
  for (const std::int64_t number : numbers) {
    ASSIGN_OR_RETURN(outcomes.emplace_back(), ReadOutcome(number));
  }
  return outcomes;
}

// It does not wait for the journal. A child that the journal refuses comes back as news.
absl::StatusOr<std::int64_t> LocalForkStore::InsertChild(NewChild child) {
  auto& pool = static_cast<LocalPool&>(*child.pool);
  Waiting& parent = parents_.at(child.request.lineage().parent_number());
  std::shared_ptr<const Reservation>& reservation = parent.reservations[&pool];
  if (!reservation) reservation = pool.ReserveForChildren();
  Budget::Charge charge = backend_.budget().Hold(child.request.size(), child.request.client());
  const absl::StatusOr<TaskRef> task =
      reservation ? pool.SubmitWithTicket(std::move(child.request), std::move(child.route),
                                          std::move(charge), reservation->Duplicate(), nullptr)
                  : PoolShutDown(pool.name());
  if (task.ok()) return Lineage::NumberInTaskId((*task)->id());
  if (backend_.journal() == nullptr || !backend_.is_exiting()) return task.status();
  return Refuse(Reason::kStoreUnavailable, "the child is made after the restart");
}

absl::StatusOr<std::vector<absl::StatusOr<std::int64_t>>> LocalForkStore::Insert(
    std::vector<NewChild> children) {
  std::vector<absl::StatusOr<std::int64_t>> numbers;
  numbers.reserve(children.size());
  for (NewChild& child : children) numbers.push_back(InsertChild(std::move(child)));
  return numbers;
}

absl::Status LocalForkStore::Cancel(std::span<const std::int64_t> children) {
  for (const std::int64_t number : children) backend_.tasks().Stop(number, StopCause::kCancelled);
  return absl::OkStatus();
}

absl::Status LocalForkStore::ShowCounts(
    std::span<const std::pair<std::int64_t, Children>> parents) {
  for (const auto& [number, children] : parents) parents_.at(number).task->ShowChildren(children);
  return absl::OkStatus();
}

absl::Status LocalForkStore::EndParents(std::vector<End> ends) {
  for (End& end : ends) {
    const Waiting parent = std::move(parents_.extract(end.parent).mapped());
    parent.task->EndFork(std::move(end));
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
