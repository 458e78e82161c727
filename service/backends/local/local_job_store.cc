#include "service/backends/local/local_job_store.h"

#include <future>
#include <utility>

namespace threadmill::service {
namespace {

// A durable pool answers later, but always does.
absl::StatusOr<MadeTask> AwaitAdmission(const absl::StatusOr<TaskRef>& task) {
  RETURN_IF_ERROR(task.status());
  const auto admitted = std::make_shared<std::promise<void>>();
  if ((*task)->Watch(TaskHandle::Until::kAdmitted, [admitted] { admitted->set_value(); }))
    admitted->get_future().wait();
  RETURN_IF_ERROR((*task)->refusal());
  return MadeTask{(*task)->id(), (*task)->create_time()};
}

}  // namespace

void LocalJobStore::Owe(std::shared_ptr<LocalTask> task, std::shared_ptr<LocalPool> pool,
                        std::shared_ptr<const Route> route, std::unique_ptr<FollowUpTicket> ticket,
                        Reservation reservation) {
  Budget::Charge charge = context_.budget.Hold(task->size());
  const Lock lock(mutex_);
  newly_owing_.push_back({std::move(task), std::move(pool), std::move(route), std::move(ticket),
                          std::move(reservation), std::move(charge)});
}

// All are submitted before any is awaited, so that a durable pool commits them together.
absl::StatusOr<JobStore::Made> LocalJobStore::Insert(NewTasks tasks) {
  const auto owing = [&](std::size_t i) -> Owing& {
    return owing_[reading_].at(tasks.followed[i]);
  };
  std::vector<absl::StatusOr<TaskRef>> submitted;
  submitted.reserve(tasks.requests.size());
  for (Request& request : tasks.requests) {
    submitted.push_back(
        tasks.followed.empty()
            ? tasks.pool->SubmitIfRoom(std::move(request), tasks.route, context_.budget)
            : SubmitFollowUp(std::move(request), tasks, owing(submitted.size())));
  }
  Made made;
  for (std::size_t i = 0; i < submitted.size(); ++i) {
    made.push_back(AwaitAdmission(submitted[i]));
    // A pool that has been stopped cannot keep a follow-up for a later try.
    if (!made[i].ok() && !tasks.followed.empty() && owing(i).pool->run_state() >= RunState::kStop)
      made[i] = PoolShutDown(owing(i).pool->name());
  }
  return made;
}

absl::StatusOr<TaskRef> LocalJobStore::SubmitFollowUp(Request request, const NewTasks& target,
                                                      Owing& owing) {
  Budget::Charge charge = context_.budget.Hold(request.size());
  if (target.pool->config()->durable) {
    request.request_id = "on_end:" + owing.task->id();  // So that it is safe to repeat.
    return target.pool->SubmitReserved(std::move(request), target.route, std::move(charge), {});
  }
  FollowUpTicket& ticket = *owing.ticket;
  // Without one, the pool was shut down before the task was submitted, or is new to the handler.
  if (!ticket.reservation)
    return target.pool->SubmitIfRoom(std::move(request), target.route, context_.budget);
  return static_cast<LocalPool&>(*target.pool)
      .SubmitWithTicket(std::move(request), target.route, std::move(charge),
                        *std::move(ticket.reservation), std::move(ticket.next));
}

absl::StatusOr<JobStore::LastTick> LocalJobStore::ReadLastTick(const Schedule& schedule) {
  const std::shared_ptr<const ScheduleState> state = schedule.state->Get();
  const absl::Time now = context_.clock.WallTime();
  const auto task = tasks_.Find(state->last_task ? state->last_task->id : "");
  return LastTick{.now = now,
                  .time = state->times == schedule.config.times.text ? state->last_tick : now,
                  .task = state->last_task,
                  .is_unfinished = task.ok() && !IsFinal((*task)->state())};
}

std::vector<std::shared_ptr<const Route>> LocalJobStore::ListOwing() {
  std::vector<Owing> added;
  {
    const Lock lock(mutex_);
    added.swap(newly_owing_);
  }
  for (Owing& owing : added) {
    const auto number = static_cast<std::int64_t>(owing.task->number());
    std::map<std::int64_t, Owing>& tasks = owing_[owing.route.get()];
    tasks.emplace(number, std::move(owing));
  }
  std::vector<std::shared_ptr<const Route>> routes;
  routes.reserve(owing_.size());
  for (const auto& [route, tasks] : owing_) routes.push_back(tasks.begin()->second.route);
  return routes;
}

absl::StatusOr<std::vector<JobStore::Ended>> LocalJobStore::ReadOwing(
    const Route& route, std::int64_t count, const std::set<std::string>& skipped_keys,
    std::int64_t /*largest_output*/) {
  reading_ = &route;
  std::vector<Ended> batch;
  std::int64_t bytes = 0;
  for (const auto& [number, owing] : owing_[reading_]) {
    if (std::ssize(batch) == count || bytes >= kBatchBytes) break;
    if (skipped_keys.contains(owing.task->request().key)) continue;
    bytes += owing.task->size() + owing.task->snapshot().output.size;
    batch.push_back({number, owing.task, {.params = owing.ticket->params}});
  }
  return batch;
}

absl::Status LocalJobStore::CommitFollowUps(const std::vector<std::int64_t>& settled) {
  std::map<std::int64_t, Owing>& tasks = owing_[reading_];
  for (const std::int64_t number : settled) {
    const Owing owing = std::move(tasks.extract(number).mapped());
    owing.pool->OnEnded(owing.task->pool_entry);
  }
  if (tasks.empty()) owing_.erase(reading_);
  return absl::OkStatus();
}

// Each task is a group by itself, since reading it takes no round trip.
absl::StatusOr<std::vector<JobStore::Group>> LocalJobStore::ListUnsuccessful(
    const TaskSelection& selection) {
  std::vector<Group> groups;
  tasks_.ForEach({selection}, [&groups](LocalTask& task) {
    const auto number = static_cast<std::int64_t>(task.number());
    if (task.state() > TaskState::kSucceeded && !task.was_rerun)
      groups.push_back({task.request().handler, task.has_request(), 1, number, number});
  });
  return groups;
}

absl::StatusOr<std::vector<JobStore::Ended>> LocalJobStore::ReadUnsuccessful(
    const TaskSelection& /*selection*/, const Group& group) {
  const auto task = tasks_.Find(tasks_.IdOf(group.first));
  if (!task.ok()) return std::vector<Ended>();
  return std::vector<Ended>{{group.first, *task, *(*task)->CopyRequest()}};
}

absl::Status LocalJobStore::CommitReruns(const std::vector<std::int64_t>& rerun) {
  for (const std::int64_t number : rerun) {
    if (const auto task = tasks_.Find(tasks_.IdOf(number)); task.ok()) (*task)->was_rerun = true;
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
