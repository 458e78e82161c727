#include "service/backends/pool.h"

#include <utility>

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

}  // namespace

absl::Status Pool::StartExecutor(const PoolConfig& config, std::shared_ptr<WorkQueue> queue) {
  PoolOptions options = {.name = name_, .spin_when_idle = false, .queue = std::move(queue)};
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
  RETURN_IF_ERROR(executor_->Reconfigure(ForExecutor(config)));
  return config.prestart ? executor_->PrestartAllCoreThreads().status() : absl::OkStatus();
}

void Pool::Reconfigure(const PoolConfig& config) {
  config_.Set(config);
  executor_->Reconfigure(ForExecutor(config)).IgnoreError();
  if (config.prestart) Prestart();
  dispatcher_.OnQueued();
  events_.Publish(Event::kPoolChanged);
}

void Pool::Prestart() {
  const absl::Status started = executor_->PrestartAllCoreThreads().status();
  if (started.ok()) return;
  Log(Level::kWarning, "cannot prestart", {{"pool", name_}, {"error", MessageOf(started)}});
}

void Pool::Advance(RunState state) {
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
  if (--unfinished_parts_ == 0 && !is_running()) Advance(RunState::kTerminated);
}

// The state is read first, so that the counters are at least as new.
Pool::Figures Pool::Stats() const {
  const RunState state = state_;
  const Backlog outside = backlog();
  Figures stats = {executor_->Stats()};
  const Dispatcher::Counts sessions = dispatcher_.counts();
  stats.running_task_count = stats.active_count + sessions.running;
  stats.completed_task_count += sessions.completed;
  const bool is_tidying = state != RunState::kRunning && !outside.has_work && stats.pool_size == 0;
  stats.run_state = is_tidying ? std::max(state, RunState::kTidying) : state;
  stats.rejected_task_count += rejections_;
  stats.key_full_count = key_full_count_;
  stats.queue_delay_count = queue_delay_count_;
  stats.oldest_queued_age = outside.oldest_age;
  stats.scheduled_task_count = outside.scheduled;
  stats.queue_depth += outside.queued;
  stats.task_count += outside.queued + sessions.running + sessions.completed;
  return stats;
}

void Pool::OnSignal(const Route& route, AttemptSignal signal) {
  if (signal.gate_changed) OnGateChanged(route);
  executor_->ReportOutcome(signal.outcome, wants_threads());
}

void Pool::CountReason(Reason reason) {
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
