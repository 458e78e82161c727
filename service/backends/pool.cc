#include "service/backends/pool.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "service/base/log.h"
#include "service/base/scheduling.h"

namespace threadmill::service {
namespace {

PoolUpdate ForExecutor(const PoolSettings& settings) {
  return {.core_size = settings.core_size,
          .max_size = settings.max_size,
          .keep_alive = settings.keep_alive,
          .allow_core_timeout = settings.allow_core_timeout,
          .queue_capacity = settings.queue_capacity,
          .growth = settings.growth,
          .rejection = settings.rejection,
          .paused = settings.paused,
          .adaptive = settings.adaptive};
}

std::string DescribeChanges(const PoolConfig& before, const PoolConfig& after) {
  std::vector<std::string> changes;
  for (const PoolSetting& setting : AllPoolSettings()) {
    const std::int64_t from = setting.field.get(before);
    const std::int64_t to = setting.field.get(after);
    if (from == to) continue;
    changes.push_back(absl::StrCat(setting.name, " from ", FormatSetting(setting, from), " to ",
                                   FormatSetting(setting, to)));
  }
  return changes.empty() ? "none" : absl::StrJoin(changes, ", ");
}

}  // namespace

absl::StatusOr<std::pair<std::shared_ptr<Pool>, std::shared_ptr<const Route>>> FindRoute(
    const Pools& pools, const std::string& handler) {
  for (const std::shared_ptr<Pool>& pool : pools) {
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    if (routes->contains(handler)) return std::pair(pool, routes->at(handler));
  }
  return Refuse(Reason::kUnknownHandler, "this replica has no handler ", Quoted(handler));
}

Pool::~Pool() {
  if (!remote_) return;
  remote_->Stop();
  remote_->Join();
}

void Pool::AwaitThreads() {
  executor_->AwaitTermination();
  if (remote_) remote_->Join();
}

absl::StatusOr<TaskRef> Pool::SubmitIfRoom(Request request, std::shared_ptr<const Route> route,
                                           Budget& budget) {
  absl::StatusOr<Reservation> reservation = executor_->Reserve();
  if (!is_running() || !reservation.ok()) return PoolShutDown(name_);
  // A shared pool's figures may be old, so its database decides.
  if (!config()->shared) {
    const Forecast queue =
        Predict({nullptr, route.get(), &request.key, nullptr, /*may_be_shed=*/false});
    if (queue.is_full) return Refuse(Reason::kPoolFull, "pool \"", name_, "\" is full");
    RETURN_IF_ERROR(queue.status);
  }
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   budget.Admit(request.size(), route->limits, request.client()));
  return SubmitReserved(std::move(request), std::move(route), std::move(charge),
                        *std::move(reservation));
}

Forecast Pool::Predict(AttemptEntry entry) const {
  Task task = std::move(entry);
  Forecast forecast = executor_->Predict(task);
  task.Finish();
  if (absl::IsUnavailable(forecast.status)) forecast.status = PoolShutDown(name_);
  return forecast;
}

Verdict Pool::Assess(const Route& route, const std::string& key, const Budget& budget) {
  absl::Status refusal = budget.Check(std::ssize(key), route.limits);
  if (refusal.ok() && !is_running()) refusal = PoolShutDown(name_);
  return Judge(route, key,
               refusal.ok() ? Predict({nullptr, &route, &key, nullptr}) : Forecast{refusal});
}

Verdict Pool::Judge(const Route& route, const std::string& key, Forecast queue) {
  const std::shared_ptr<const PoolConfig> settings = config();
  const Deadline now = clock_.Now();
  AdmissionState state = {.config = *settings,
                          .queue = std::move(queue),
                          .is_breaker_open = route.gate->is_breaker_open(),
                          .is_probe_due = route.gate->held_until() <= now,
                          .has_retry_after = route.gate->paused_until() > now,
                          .readiness = route.handler->readiness()};
  Describe(key, state);
  return service::Judge(state);
}

absl::Status Pool::CheckUpdate(const PoolChanges& changes) const {
  std::string worker;
  const std::shared_ptr<const Routes> current = routes();
  for (const auto& [name, route] : *current) {
    if (route->config.is_worker()) worker = name;
  }
  const absl::Status fits = CheckPoolConfig(WithChanges(Settings(), changes), worker);
  return fits.ok() ? fits : Invalid("settings.", fits.message());
}

absl::Status Pool::Update(const PoolChanges& changes) {
  const Lock lock(updating_);
  RETURN_IF_ERROR(CheckUpdate(changes));
  const PoolConfig before = Settings();
  const PoolConfig after = WithChanges(before, changes);
  Apply(after);
  Log(Level::kInfo, "pool updated", {{"pool", name_}, {"changes", DescribeChanges(before, after)}});
  return absl::OkStatus();
}

void Pool::Reconfigure(const PoolConfig& config) {
  const Lock lock(updating_);
  Apply(config);
}

absl::Status Pool::StartExecutor(const PoolConfig& config, std::shared_ptr<WorkQueue> queue) {
  PoolOptions options = {.name = name_,
                         .spin_when_idle = false,
                         .queue = std::move(queue),
                         .slots = dispatcher_.slots()};
  if (config.is_remote()) {
    remote_ = std::make_unique<RemoteApp>(config.remote_app, clock_, events_);
    options.slots = remote_->slots();
    options.slots_only = true;
  }
  options.hooks.on_thread_start = [this] {
    YieldToWaker();
    workers_->AddThread();
  };
  options.hooks.on_thread_exit = [this] {
    workers_->RemoveThread();
    events_.Publish(Event::kWorkersChanged);
  };
  options.hooks.on_terminated = [this] { OnPartFinished(); };
  config_.Set(config);
  ASSIGN_OR_RETURN(executor_, ThreadPoolExecutor::Create(std::move(options)));
  dispatcher_.SetExecutor(*executor_);
  if (remote_) remote_->SetExecutor(*executor_);
  RETURN_IF_ERROR(executor_->Reconfigure(ForExecutor(config)));
  if (remote_) remote_->Configure(config);
  return config.prestart ? executor_->PrestartAllCoreThreads().status() : absl::OkStatus();
}

void Pool::Apply(const PoolConfig& config) {
  config_.Set(config);
  executor_->Reconfigure(ForExecutor(config)).IgnoreError();
  if (remote_) remote_->Configure(config);
  if (config.prestart) Prestart();
  events_.Publish(Event::kPoolChanged);
}

void Pool::Prestart() {
  const absl::Status started = executor_->PrestartAllCoreThreads().status();
  if (started.ok()) return;
  Log(Level::kWarning, "cannot prestart", {{"pool", name_}, {"error", MessageOf(started)}});
}

void Pool::Advance(RunState state) {
  if (remote_ && state <= RunState::kStop && stores_for_later()) remote_->BeginExit();
  RunState before = state_;
  do {
    if (before >= state) return;
  } while (!state_.compare_exchange_weak(before, state));
  if (before == RunState::kRunning) workers_->EndRollouts(PoolShutDown(name_));
  Log(Level::kInfo, "pool changed state", {{"pool", name_}, {"state", RunStateName(state)}});
  events_.Publish(Event::kPoolChanged);
}

// A pool that was never put to use is destroyed while it is still RUNNING.
void Pool::OnPartFinished() {
  if (--unfinished_parts_ > 0 || is_running()) return;
  if (!remote_) return Advance(RunState::kTerminated);
  remote_->Close([this] { Advance(RunState::kTerminated); });
}

// The state is read first, so that the counters are at least as new.
Pool::Figures Pool::Stats() const {
  const RunState state = state_;
  const Backlog outside = backlog();
  Figures stats = {executor_->Stats()};
  if (remote_) remote_->CountAsThreads(stats);
  stats.running_task_count = stats.in_slot_count + (remote_ ? 0 : stats.active_count);
  const bool is_tidying = state != RunState::kRunning && !outside.has_work && stats.pool_size == 0;
  stats.run_state = is_tidying ? std::max(state, RunState::kTidying) : state;
  stats.rejected_task_count += rejections_;
  stats.refused_task_count = refusals_;
  stats.key_full_count = key_full_count_;
  stats.queue_delay_count = queue_delay_count_;
  stats.oldest_queued_age = outside.oldest_age;
  stats.scheduled_task_count = outside.scheduled;
  stats.waiting_parent_count = outside.waiting_parents;
  stats.queue_depth += outside.queued;
  stats.task_count += outside.queued;
  return stats;
}

void Pool::OnSignal(const Route& route, AttemptSignal signal) {
  if (signal.gate_changed) OnGateChanged(route);
  executor_->ReportOutcome(signal.outcome, wants_threads());
}

// A durable pool that drains leaves its queue and its retries to other replicas.
bool Pool::MayStartMore(bool has_retry) const {
  if (run_state() != RunState::kShutdown || config()->shared) return is_running();
  const PoolStats stats = Stats();
  return has_retry || stats.queue_depth + stats.blocked_task_count + stats.scheduled_task_count +
                              backlog().waiting_parents >
                          0;
}

absl::Status Pool::CountRefusal(absl::Status refusal) {
  const Reason reason = ReasonOf(refusal);
  if (reason == Reason::kPoolFull || reason == Reason::kKeyFull || reason == Reason::kQueueDelay ||
      reason == Reason::kPoolShutDown) {
    ++rejections_;
  }
  CountReason(reason);
  return refusal;
}

void Pool::CountReason(Reason reason) {
  ++refusals_;
  if (reason == Reason::kKeyFull) ++key_full_count_;
  if (reason == Reason::kQueueDelay) ++queue_delay_count_;
}

std::vector<std::string> Pool::HeldHandlers() const {
  std::vector<std::string> names;
  const std::shared_ptr<const Routes> current = routes();
  for (const auto& [name, route] : *current) {
    if (route->gate->is_limiting(clock_.Now())) names.push_back(name);
  }
  return names;
}

PoolConfig Pool::Settings() const {
  PoolConfig config = *config_.Get();
  static_cast<PoolSettings&>(config) = executor_->Stats().settings;  // A shutdown resumes it.
  return config;
}

}  // namespace threadmill::service
