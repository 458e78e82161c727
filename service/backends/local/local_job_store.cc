#include "service/backends/local/local_job_store.h"

#include <utility>

#include "service/backends/local/local_backend.h"

namespace threadmill::service {

void LocalJobStore::Owe(std::shared_ptr<LocalTask> task, std::shared_ptr<LocalPool> pool,
                        std::shared_ptr<const Route> route, std::unique_ptr<FollowUpTicket> ticket,
                        Reservation reservation) {
  Budget::Charge charge = context_.budget.Hold(task->size(), task->request().client());
  const Lock lock(mutex_);
  newly_owing_.push_back({std::move(task), std::move(pool), std::move(route), std::move(ticket),
                          std::move(reservation), std::move(charge)});
}

// All are submitted before any is awaited, so that they are committed together.
absl::StatusOr<JobStore::Made> LocalJobStore::Insert(NewTasks tasks) {
  const auto owing = [&](std::size_t i) -> Owing& {
    return owing_[reading_].at(tasks.followed[i]);
  };
  std::vector<absl::StatusOr<TaskRef>> submitted;
  submitted.reserve(tasks.requests.size());
  for (Request& request : tasks.requests) {
    submitted.push_back(tasks.followed.empty()
                            ? SubmitTickOrRerun(std::move(request), tasks)
                            : SubmitFollowUp(std::move(request), tasks, owing(submitted.size())));
  }
  Made made;
  for (std::size_t i = 0; i < submitted.size(); ++i) {
    made.push_back(AwaitAdmission(submitted[i]));
    if (made[i].ok()) continue;
    // If the journal has the task after all, the same commit has settled what it was made for.
    if (IsUnsafeToRepeat(made[i].status()) && !tasks.pool->config()->shared)
      made[i] = Refusal(ReasonOf(made[i].status()), MessageOf(made[i].status()));
    if (!tasks.followed.empty()) made[i] = OnFollowUpRefused(made[i].status(), owing(i));
  }
  return made;
}

absl::Status LocalJobStore::OnFollowUpRefused(const absl::Status& refusal, const Owing& owing) {
  // A pool that has been stopped cannot keep a follow-up for a later try.
  const bool is_stopped = owing.pool->run_state() >= RunState::kStop;
  if (!is_stopped && ReasonOf(refusal) != Reason::kPoolShutDown) return refusal;
  if (!backend_.is_exiting() || !owing.task->is_durable())
    return is_stopped ? PoolShutDown(owing.pool->name()) : refusal;
  left_owing_.push_back(static_cast<std::int64_t>(owing.task->number()));
  return Refuse(Reason::kStoreUnavailable, "the follow-up is made after the restart");
}

absl::StatusOr<TaskRef> LocalJobStore::SubmitTickOrRerun(Request request, const NewTasks& target) {
  if (Origin& origin = request.ChangeOrigin(); origin.rerun_of.empty()) origin.tick = ticking_;
  if (target.pool->config()->shared)
    RETURN_IF_ERROR(ReadPayloadFile(request, target.route->limits.payload_size));
  return target.pool->SubmitIfRoom(std::move(request), target.route, context_.budget);
}

absl::StatusOr<TaskRef> LocalJobStore::SubmitFollowUp(Request request, const NewTasks& target,
                                                      Owing& owing) {
  Budget::Charge charge = context_.budget.Hold(request.size(), owing.task->request().client());
  if (target.pool->config()->shared)
    return target.pool->SubmitReserved(std::move(request), target.route, std::move(charge), {});
  if (const journal::Journal* const journal = backend_.journal()) {
    RETURN_IF_ERROR(journal->CheckUp());
    request.ChangeOrigin().follow_up_of = owing.task->id();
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
  journal::TickRow last = {
      {schedule.name, state->times, state->last_tick}, state->last_task, state->last_run};
  if (auto restored = restored_ticks_.extract(schedule.name)) last = std::move(restored.mapped());
  const absl::Time now = context_.clock.WallTime();
  ticking_ = {schedule.name, schedule.config.times.text, now};
  if (last.tick.times != ticking_.times) {
    last.tick = ticking_;
    // So that even the first tick is made up for, if it comes while the server is down.
    if (backend_.journal() != nullptr) backend_.journal()->Add(last);
  }
  const auto task = backend_.tasks().Find(last.last_task ? last.last_task->id : "");
  return LastTick{.now = now,
                  .time = last.tick.time,
                  .task = last.last_task,
                  .is_unfinished = task.ok() && !IsFinal((*task)->state()),
                  .run = last.last_run};
}

absl::Status LocalJobStore::CommitTick(const Schedule& schedule,
                                       const std::optional<LastTick>& last) {
  if (last && backend_.journal() != nullptr) {
    backend_.journal()->Add(
        {{schedule.name, schedule.config.times.text, last->time}, last->task, last->run});
  }
  return absl::OkStatus();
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
    owing.task->OnFollowedUp();
    owing.pool->OnEnded(owing.task->pool_entry);
  }
  for (const std::int64_t number : std::exchange(left_owing_, {})) {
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
  const auto add = [&groups](NumberedTask& task) {
    const auto number = static_cast<std::int64_t>(task.number());
    if (!task.was_rerun)
      groups.push_back({task.request().handler, task.has_request(), 1, number, number});
  };
  RETURN_IF_ERROR(
      backend_.tasks().ForEach({selection}, TaskState::kFailed, TaskState::kReturned, add));
  return groups;
}

absl::StatusOr<std::vector<JobStore::Ended>> LocalJobStore::ReadUnsuccessful(
    const TaskSelection& /*selection*/, const Group& group) {
  const auto task = backend_.tasks().Find(backend_.tasks().IdOf(group.first));
  if (!task.ok()) return std::vector<Ended>();
  ASSIGN_OR_RETURN(std::optional<Request> request, (*task)->CopyRequest());
  if (!request) return std::vector<Ended>();
  return std::vector<Ended>{{group.first, *task, *std::move(request)}};
}

absl::Status LocalJobStore::CommitReruns(const std::vector<std::int64_t>& rerun) {
  for (const std::int64_t number : rerun) {
    if (const auto task = backend_.tasks().Find(backend_.tasks().IdOf(number)); task.ok())
      (*task)->was_rerun = true;
    // A rerun in a local pool has been noted already, but not one in a shared pool.
    if (backend_.journal() != nullptr)
      backend_.journal()->Add(journal::Journal::Note::kRerun, number);
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
