// What happens to an app's remote workers: they connect, report, break the protocol and vanish.
#include "service/remote/remote_app.h"

#include <algorithm>
#include <random>
#include <utility>

#include "service/base/log.h"
#include "service/model/refusal.h"
#include "service/remote/messages.h"

namespace threadmill::service {
namespace {

// A worker can cause these lines at will.
void LogOfWorker(Level level, const char* message, const std::string& app,
                 const std::string& worker, LogField detail) {
  static LogLimiter limiter;
  if (const std::optional<std::int64_t> omitted = limiter.Admit())
    Log(level, message,
        {{"app", app}, {"worker", worker}, std::move(detail), {"omitted", *omitted}});
}

// So that workers which connected together do not leave together.
Duration Jittered(Duration age) {
  std::random_device random;
  return age * std::uniform_real_distribution(0.9, 1.1)(random);
}

}  // namespace

absl::Status RemoteApp::Start(std::unique_ptr<AttemptStore> store) {
  store_ = std::move(store);
  return BackgroundLoop::Start("workers");
}

bool RemoteApp::Post(Task work) {
  const Lock lock(mutex_);
  if (is_closed_) return false;
  posted_.push_back(std::move(work));
  Wake();
  return true;
}

void RemoteApp::PostFor(const std::string& worker, std::shared_ptr<WorkerLink> link,
                        std::function<void(RemoteWorker&)> work) {
  Post([this, worker, link = std::move(link), work = std::move(work)] {
    const auto found = workers_.find(worker);
    if (found == workers_.end() || found->second->link() != link.get()) return;
    changed_.insert(found->second.get());
    work(*found->second);
  });
}

// A rate counts a task as started when it is sent, and a hand-off lets none wait.
void RemoteApp::Configure(const PoolConfig& config) {
  const bool allows_prefetch = config.rate == 0 && !config.limits_rates_of_keys() &&
                               !config.has_clients() && config.queue_capacity != 0;
  Post([this, allows_prefetch, max_size = config.max_size] {
    context_.allows_prefetch = allows_prefetch;
    max_size_ = max_size;
    must_choose_workers_ = true;
    for (const auto& [name, worker] : workers_) changed_.insert(worker.get());
  });
}

// A worker learns the lease only as it connects.
void RemoteApp::SetLease(Duration lease) {
  Post([this, lease] {
    if (std::exchange(context_.lease, lease) == lease) return;
    for (const auto& [name, worker] : workers_) {
      worker->Disconnect(absl::UnavailableError("the app's lease has changed"));
      worker->RenewLease();
      changed_.insert(worker.get());
    }
  });
}

void RemoteApp::BeginExit() {
  is_exiting_ = true;
  Wake();
}

void RemoteApp::Close(std::function<void()> then) {
  Post([this, then = std::move(then)] { on_closed_ = then; });
}

RemoteWorker& RemoteApp::WorkerNamed(const std::string& name) {
  WorkerRef& worker = workers_[name];
  if (!worker) {
    // A worker stays until each of its attempts is settled, and so outlasts what is posted for
    // them.
    const auto post = [this, name = std::make_shared<const std::string>(name)](auto work) {
      Post([this, name, work = std::move(work)] {
        if (!workers_.contains(*name)) return;
        work(WorkerNamed(*name).workload());
      });
    };
    worker = std::make_shared<RemoteWorker>(name, context_, post, [this, &worker] {
      filled_.push_back(worker.get());
      Wake();
    });
  }
  changed_.insert(worker.get());
  return *worker;
}

void RemoteApp::Resume(const std::string& worker, Task entry) {
  Post([this, worker, entry = std::move(entry)]() mutable {
    WorkerNamed(worker).workload().Resume(std::move(entry));
  });
}

void RemoteApp::Connect(Arrival arrival) {
  const std::shared_ptr<WorkerLink> link = arrival.link;
  const bool is_open = Post([this, arrival = std::move(arrival)]() mutable {
    const absl::Status admitted = Admit(arrival);
    if (admitted.ok()) return;
    arrival.link->Close(admitted);
    LogOfWorker(Level::kWarning, "worker refused", name_, WorkerNameOf(arrival.hello),
                {"error", MessageOf(admitted)});
  });
  if (!is_open)
    link->Close(Refuse(Reason::kPoolShutDown, "the pool of app ", name_, " is shut down"));
}

absl::Status RemoteApp::Admit(Arrival& arrival) {
  const v1::Hello& hello = arrival.hello;
  const std::string name = WorkerNameOf(hello);
  // It would be told to stop the attempts that are left for the next server.
  if (is_exiting_ && (store_->is_shared() || !hello.attempts().empty()))
    return Refuse(Reason::kPoolShutDown, "the server is exiting");
  const auto known = workers_.find(name);
  if (known == workers_.end() && workers_.size() >= kMostWorkers)
    return Refuse(Reason::kWorkerLimit, "app ", name_, " has ", kMostWorkers, " workers already");
  // It may be a try that the worker gave up long ago.
  if (known != workers_.end() && hello.connection_number() <= known->second->connection_number())
    return Invalid("connection_number must be above that of the worker's last connection");
  ASSIGN_OR_RETURN(auto declaration, arrival.declare(hello.declaration()));

  const bool takes_over = store_->is_shared() && hello.connection_number() > 1;
  absl::StatusOr<std::vector<Task>> entries = std::vector<Task>();
  if (takes_over) entries = store_->TakeOver(name, hello.connection_number());
  if (!entries.ok()) {
    return Refuse(Reason::kStoreUnavailable,
                  "the worker's attempts cannot be looked up: ", entries.status().message());
  }
  RemoteWorker& worker = WorkerNamed(name);
  if (takes_over) worker.workload().LeaveAll();
  for (Task& entry : *entries) worker.workload().Resume(std::move(entry));
  // Only in a shared pool can a worker take its attempts to wherever it is sent next.
  const bool ages = store_->is_shared() && arrival.most_age > Duration();
  worker.Connect(arrival.link, hello, std::move(declaration),
                 ages ? context_.clock.After(Jittered(arrival.most_age)) : kNever);
  if (takes_over) worker.next_take_over = context_.clock.After(context_.lease / 6);
  must_choose_workers_ = true;
  LogOfWorker(Level::kInfo, "worker connected", name_, name,
              {"kept_attempts", worker.workload().open_count()});
  return absl::OkStatus();
}

// The replica that the worker has left may not know it yet, and give it more tasks for a while.
void RemoteApp::TakeOverAgain(RemoteWorker& worker) {
  const Deadline now = context_.clock.Now();
  if (now < worker.next_take_over) return;
  const bool is_last = now >= After(context_.lease, worker.connected_at());
  worker.next_take_over = is_last ? kNever : After(context_.lease / 6, now);
  absl::StatusOr<std::vector<Task>> entries =
      store_->TakeOver(worker.name(), worker.connection_number());
  if (!entries.ok()) return;
  for (Task& entry : *entries) worker.workload().Return(std::move(entry));
}

void RemoteApp::OnMessage(const std::string& worker, std::shared_ptr<WorkerLink> link,
                          v1::WorkRequest message) {
  PostFor(worker, std::move(link), [this, message = std::move(message)](RemoteWorker& sender) {
    if (const absl::Status fault = sender.OnMessage(message); !fault.ok()) Drop(sender, fault);
  });
}

void RemoteApp::OnSent(const std::string& worker, std::shared_ptr<WorkerLink> link) {
  PostFor(worker, std::move(link), &RemoteWorker::OnSent);
}

void RemoteApp::OnClosed(const std::string& worker, std::shared_ptr<WorkerLink> link,
                         absl::Status status) {
  PostFor(worker, std::move(link), [this, status = std::move(status)](RemoteWorker& closed) {
    if (absl::IsInvalidArgument(status)) return Drop(closed, status);
    closed.Disconnect(status);
    const bool has_left = status.ok() && closed.workload().slot_count() == 0;
    if (has_left) closed.workload().EndAll({.is_unserved = true});
    LogOfWorker(Level::kInfo, "worker disconnected", name_, closed.name(),
                {"cause", status.ok() ? "it has left" : MessageOf(status)});
  });
}

void RemoteApp::Drop(RemoteWorker& worker, const absl::Status& fault) {
  const Failure failure = BrokeProtocol(fault);
  ++dropped_;
  LogOfWorker(Level::kError, "worker dropped", name_, worker.name(), {"error", failure.message});
  worker.Disconnect(WithReason({fault.code(), failure.message}, ReasonOf(fault)));
  worker.workload().EndAll(Failed(failure));
}

void RemoteApp::CheckLease(RemoteWorker& worker) {
  if (context_.clock.Now() < worker.lease_end()) return;
  const std::string silence = "was not heard from for its lease, " + FormatDuration(context_.lease);
  const bool was_connected = worker.link() != nullptr;
  worker.Disconnect(absl::UnavailableError("the worker " + silence));
  worker.RenewLease();  // It stays until what follows is stored.
  const std::int64_t count = worker.workload().EndAll(
      Failed({FailureReason::kInterrupted, absl::StrCat("worker ", worker.name(), " ", silence)}));
  if (count > 0) ++lost_;
  if (count > 0 || was_connected)
    LogOfWorker(Level::kWarning, "worker lost", name_, worker.name(), {"attempts", count});
}

std::map<std::string, std::int64_t> RemoteApp::CountRoom(
    const std::map<std::string, std::shared_ptr<const Route>>& routes) const {
  std::map<std::string, std::int64_t> counts;
  executor_->UpdateQueue([&] {
    for (const auto& [name, route] : routes) counts[name] = slots_->CountRoom(*route);
  });
  return counts;
}

void RemoteApp::CountAsThreads(PoolStats& stats) const {
  stats.pool_size = connected_;
  stats.largest_pool_size = std::max<int>(most_connected_, stats.pool_size);
  stats.active_count = std::min<int>(context_.busy_workers, stats.pool_size);
  stats.in_slot_count = context_.running;
  stats.completed_task_count = context_.completed;
  stats.task_count = stats.completed_task_count + stats.in_slot_count + stats.queue_depth;
}

std::vector<WorkerFigures> RemoteApp::List() const {
  std::vector<WorkerFigures> workers;
  {
    const Lock lock(mutex_);
    for (const auto& [name, figures] : figures_) workers.push_back(figures);
  }
  std::ranges::sort(workers, {}, &WorkerFigures::start_time);
  return workers;
}

}  // namespace threadmill::service
