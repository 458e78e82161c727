#include "service/backends/local/local_pool.h"

#include <algorithm>
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/backends/local/local_task.h"

namespace threadmill::service {
namespace {

// How often a pool that drains for an exit asks whether its limits will let any task start in time.
constexpr std::chrono::milliseconds kLateQueueInterval(100);

// Null if `route` has no `on_end`.
std::unique_ptr<FollowUpTicket> ReserveFollowUps(const Route& route) {
  if (!route.follow_up) return nullptr;
  auto ticket = std::make_unique<FollowUpTicket>(FollowUpTicket{route.follow_up_pool.lock()});
  if (!ticket->pool || ticket->pool->config()->shared || !ticket->pool->is_running()) return ticket;
  if (absl::StatusOr<Reservation> reservation = ticket->pool->executor().Reserve();
      reservation.ok())
    ticket->reservation = *std::move(reservation);
  ticket->next = ReserveFollowUps(*route.follow_up);
  return ticket;
}

// A stored task's row names the worker that holds it, and recovery gives the task to that worker.
class JournalAttempts final : public AttemptStore {
 public:
  explicit JournalAttempts(LocalBackend& backend) : backend_(backend) {}

  std::vector<bool> RecordHolders(std::span<const Holding> holdings) override {
    std::vector<bool> recorded(holdings.size(), backend_.Flush().ok());
    return recorded;
  }
  bool is_starting() const override { return !backend_.has_started(); }

 private:
  LocalBackend& backend_;
};

}  // namespace

LocalPool::LocalPool(std::string name, LocalBackend& backend, EventBus& events)
    : Pool(std::move(name), backend.clock(), events),
      backend_(backend),
      lasting_name_(backend.Intern(this->name())) {}

absl::Status LocalPool::Start(const PoolConfig& config) {
  is_durable_ = config.durable;
  PoolOptions callers = {.core_size = 0, .max_size = config.caller_runs_limit, .queue_capacity = 0};
  callers.name = "caller";
  callers.hooks.on_terminated = [this] { OnBackendFinished(); };
  ASSIGN_OR_RETURN(callers_, ThreadPoolExecutor::Create(std::move(callers)));
  queue_ = std::make_shared<LocalQueue>(
      name(), config, dispatcher(), backend_.clock(), [weak = weak_from_this()] {
        const std::shared_ptr<LocalPool> pool = weak.lock();
        if (pool) pool->executor().UpdateQueue([&pool] { pool->queue_->OnTimer(); });
      });
  RETURN_IF_ERROR(StartExecutor(config, queue_));
  if (remote() == nullptr) return absl::OkStatus();
  return remote()->Start(std::make_unique<JournalAttempts>(backend_));
}

void LocalPool::OnGateChanged(const Route& route) {
  executor().UpdateQueue([&] { queue_->OnGateChanged(route.gate); });
}

std::string LocalPool::journal_id() const {
  return backend_.journal() != nullptr ? backend_.journal()->id() : "";
}

bool LocalPool::stores_for_later() const {
  return backend_.journal() != nullptr && backend_.is_exiting();
}

bool LocalPool::Stores(const Request& request, const Route& route) const {
  return backend_.journal() != nullptr &&
         (is_durable_ || !request.wait || !request.request_id.empty() || route.follow_up);
}

void LocalPool::ResumeAttempt(LocalTask& task, Task entry, const std::string& holder) {
  task.started_by_queue = true;
  executor().UpdateQueue([&] { queue_->OnResumed(task.request().key); });
  remote()->Resume(holder, std::move(entry));
}

void LocalPool::OnAttemptStarted(const LocalTask& task) {
  if (!task.started_by_queue) queue_->CountRunning(+1);
}

void LocalPool::OnAttemptDone(LocalTask& task) {
  const bool by_queue = std::exchange(task.started_by_queue, false);
  queue_->CountRunning(-1);
  if (has_limits())
    executor().UpdateQueue([&] {
      if (by_queue) queue_->OnEnded(task.request().key);
    });
}

absl::StatusOr<TaskRef> LocalPool::Submit(Request& request, std::shared_ptr<const Route> route,
                                          Budget::Charge charge) {
  if (Stores(request, *route)) RETURN_IF_ERROR(backend_.journal()->CheckUp());
  std::unique_ptr<FollowUpTicket> ticket = ReserveFollowUps(*route);
  auto task = std::make_shared<LocalTask>(std::move(request), shared_from_this(), std::move(route),
                                          std::move(charge), std::move(ticket), backend_);
  const bool has_entered = Enter(task);
  if (!has_entered && (task->request().wait || !stores_for_later())) {
    request = task->ReleaseRequest();
    return CountRefusal(PoolShutDown(name()));
  }
  absl::StatusOr<TaskRef> repeated = backend_.tasks().Add(task);
  const bool is_new = repeated.ok() && *repeated == nullptr;
  if (is_new && !has_entered) task->StoreForLater();
  if (is_new) return task;
  if (has_entered) {
    OnStarted();
    OnEnded(task->pool_entry);
  }
  return repeated;
}

absl::StatusOr<TaskRef> LocalPool::SubmitReserved(Request request,
                                                  std::shared_ptr<const Route> route,
                                                  Budget::Charge charge, Reservation reservation) {
  std::unique_ptr<FollowUpTicket> ticket = ReserveFollowUps(*route);
  // A drain that has begun may have refused those reservations.
  if (refuses_new_tasks_ || !is_running()) return PoolShutDown(name());
  return SubmitWithTicket(std::move(request), std::move(route), std::move(charge),
                          std::move(reservation), std::move(ticket));
}

absl::StatusOr<TaskRef> LocalPool::SubmitWithTicket(Request request,
                                                    std::shared_ptr<const Route> route,
                                                    Budget::Charge charge, Reservation reservation,
                                                    std::unique_ptr<FollowUpTicket> ticket) {
  if (Stores(request, *route)) RETURN_IF_ERROR(backend_.journal()->CheckUp());
  // An earlier try that the journal refused has used it up.
  if (!ticket) ticket = ReserveFollowUps(*route);
  auto task = std::make_shared<LocalTask>(std::move(request), shared_from_this(), std::move(route),
                                          std::move(charge), std::move(ticket), backend_);
  if (!Enter(task, /*is_reserved=*/true)) return PoolShutDown(name());
  absl::StatusOr<TaskRef> repeated = backend_.tasks().Add(task);
  const bool is_new = repeated.ok() && *repeated == nullptr;
  if (is_new) task->StartReserved(std::move(reservation));
  OnStarted();
  if (is_new) return task;
  OnEnded(task->pool_entry);
  return repeated;
}

std::shared_ptr<const Reservation> LocalPool::ReserveForChildren() {
  {
    const Lock lock(mutex_);
    if (std::shared_ptr<const Reservation> shared = for_children_.lock()) return shared;
  }
  if (!is_running()) return nullptr;
  absl::StatusOr<Reservation> reservation = executor().Reserve();
  if (!reservation.ok()) return nullptr;
  auto shared = std::make_shared<const Reservation>(*std::move(reservation));
  const Lock lock(mutex_);
  for_children_ = shared;
  return shared;
}

// A task that forks during the drain may need any local pool, and those may be shut down too.
void LocalPool::RefuseNewTasks() {
  refuses_new_tasks_ = true;
  const std::shared_ptr<const Routes> current = routes();
  const auto may_fork = [](const auto& route) { return route.second->config.may_fork(); };
  if (!is_running() || stores_for_later() || std::ranges::none_of(*current, may_fork)) return;
  std::vector<std::shared_ptr<const Reservation>> reservations;
  for (const std::shared_ptr<Pool>& pool : backend_.jobs().pools()) {
    if (!pool->config()->shared)
      reservations.push_back(static_cast<LocalPool&>(*pool).ReserveForChildren());
  }
  const Lock lock(mutex_);
  for_drain_.swap(reservations);
}

bool LocalPool::Adopt(const std::shared_ptr<LocalTask>& task, std::shared_ptr<const Route> route) {
  absl::StatusOr<Reservation> reservation = executor().Reserve();
  if (!reservation.ok() || !Enter(task)) return false;
  std::unique_ptr<FollowUpTicket> ticket = ReserveFollowUps(*route);
  if (!task->Attach(shared_from_this(), std::move(route), *std::move(reservation),
                    std::move(ticket)))
    OnEnded(task->pool_entry);
  OnStarted();
  return true;
}

bool LocalPool::Enter(const std::shared_ptr<LocalTask>& task, bool is_reserved) {
  const Lock lock(mutex_);
  if (is_reserved ? run_state() >= RunState::kStop : !is_running() || refuses_new_tasks_)
    return false;
  task->pool_entry = unfinished_.insert(unfinished_.end(), task);
  ++unstarted_;
  return true;
}

void LocalPool::OnStarted() {
  if (--unstarted_ == 0 && !is_running()) executor().Shutdown();
}

void LocalPool::OnEnded(TaskList::iterator entry) {
  {
    const Lock lock(mutex_);
    unfinished_.erase(entry);
    if (is_running() || !unfinished_.empty()) return;
  }
  FinishDrain();
}

void LocalPool::FinishDrain() {
  std::vector<std::shared_ptr<const Reservation>> reservations;  // Destroyed after the unlock.
  {
    const Lock lock(mutex_);
    reservations.swap(for_drain_);
  }
  callers_->Shutdown();
}

void LocalPool::Apply(const PoolConfig& config) {
  callers_->Reconfigure({.max_size = config.caller_runs_limit}).IgnoreError();
  // The queue's limits come first, so that a resumed or larger pool does not pass them.
  executor().UpdateQueue([&] { queue_->Configure(config); });
  Pool::Apply(config);
}

void LocalPool::Shutdown() {
  Advance(RunState::kShutdown);
  // Taking the lock also waits for an `Enter` that saw the pool running.
  if (!backlog().has_work) FinishDrain();
  if (stores_for_later()) LeaveLateTasks(/*is_first_look=*/true);
  if (unstarted_ == 0) executor().Shutdown();
}

std::vector<std::shared_ptr<LocalTask>> LocalPool::ListUnfinished() const {
  const Lock lock(mutex_);
  return {unfinished_.begin(), unfinished_.end()};
}

// A task that is scheduled after the first look checks its own due time.
void LocalPool::LeaveLateTasks(bool is_first_look) {
  if (run_state() != RunState::kShutdown) return;
  // Remote workers outlast the server, so the sooner it restarts the better.
  bool is_queue_late = remote() != nullptr;
  executor().UpdateQueue([&] { is_queue_late |= queue_->NextStart() > backend_.exit_deadline(); });
  if (is_first_look || is_queue_late) {
    for (const std::shared_ptr<LocalTask>& task : ListUnfinished())
      task->LeaveUnlessInTime(is_queue_late);
  }
  backend_.clock().Schedule(backend_.clock().After(kLateQueueInterval), [weak = weak_from_this()] {
    if (const std::shared_ptr<LocalPool> pool = weak.lock()) pool->LeaveLateTasks(false);
  });
}

Tasks LocalPool::ShutdownNow() {
  Advance(RunState::kStop);
  // Listed first, since one that is on its way to the executor ends when it finds that stopped.
  std::vector<std::shared_ptr<LocalTask>> unfinished = ListUnfinished();
  Tasks cut_short;
  for (Task& entry : executor().ShutdownNow()) {
    if (TaskRef task = LocalTask::HandBack(std::move(entry))) cut_short.push_back(task);
  }
  for (std::shared_ptr<LocalTask>& task : unfinished) {
    if (task->Stop(StopCause::kShutdown)) cut_short.push_back(std::move(task));
  }
  if (unfinished.empty()) FinishDrain();
  // A stored task shows as RETURNED only once the journal has that.
  if (!backend_.is_exiting()) backend_.Flush().IgnoreError();
  return cut_short;
}

void LocalPool::AwaitThreads() {
  Pool::AwaitThreads();
  callers_->AwaitTermination();
}

void LocalPool::Describe(const std::string& key, AdmissionState& state) {
  if (is_durable_ && state.queue.status.ok()) state.queue.status = backend_.journal()->CheckUp();
  if (state.queue.policy == RejectionPolicy::kCallerRuns) {
    Task any = [] {};
    state.has_caller_thread = callers_->Predict(any).starts;
  }
  if (has_limits() && state.queue.status.ok()) {
    executor().UpdateQueue([&] { state.usage = queue_->UsageOf(key); });
  }
}

Pool::Backlog LocalPool::backlog() const {
  const Lock lock(mutex_);
  return {.queued = held_,
          .scheduled = scheduled_,
          .has_work = !unfinished_.empty(),
          .oldest_age = queue_->OldestAge(),
          .waiting_parents = waiting_parents_};
}

}  // namespace threadmill::service
