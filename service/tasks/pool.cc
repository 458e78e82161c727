#include "service/tasks/pool.h"

#include <utility>

#include "service/base/log.h"
#include "service/base/scheduling.h"
#include "service/base/status.h"
#include "service/tasks/job.h"

namespace threadmill::service {

namespace {

PoolOptions OptionsFor(const PoolSettings& settings) {
  return {.core_size = settings.core_size,
          .max_size = settings.max_size,
          .keep_alive = settings.keep_alive,
          .allow_core_timeout = settings.allow_core_timeout,
          .queue_capacity = settings.queue_capacity,
          .queue_order = settings.queue_order,
          .growth = settings.growth,
          .rejection = settings.rejection,
          .spin_when_idle = false};
}

}  // namespace

absl::StatusOr<std::shared_ptr<Pool>> Pool::Create(const std::string& name,
                                                   const PoolConfig& config, News& news) {
  auto pool = std::make_shared<Pool>(name, config.durable, news);
  Pool* const self = pool.get();
  const auto on_terminated = [self] { self->OnExecutorTerminated(); };

  PoolOptions callers = {.core_size = 0, .max_size = config.caller_runs_limit, .queue_capacity = 0};
  callers.name = "caller";
  callers.hooks.on_terminated = on_terminated;
  ASSIGN_OR_RETURN(pool->callers_, ThreadPoolExecutor::Create(std::move(callers)));

  PoolOptions options = OptionsFor(config.settings);
  options.name = name;
  options.prestart = config.prestart;
  options.hooks.on_thread_start = [self] {
    YieldToWaker();
    self->crew_.OnThreadStart();
  };
  options.hooks.on_thread_exit = [self] {
    self->crew_.OnThreadExit();
    self->news_.Publish();  // Readiness may have been waiting for that thread's worker.
  };
  options.hooks.on_terminated = on_terminated;
  ASSIGN_OR_RETURN(pool->executor_, ThreadPoolExecutor::Create(std::move(options)));
  return pool;
}

void Pool::Prestart() {
  const absl::Status started = executor_->PrestartAllCoreThreads().status();
  if (started.ok()) return;
  Log(Level::kWarning, "cannot prestart", {{"pool", name_}, {"error", MessageOf(started)}});
}

std::optional<Pool::Seat> Pool::Enter(std::shared_ptr<Job> job) {
  const Lock lock(mutex_);
  if (state_ == RunState::kRunning) return seats_.insert(seats_.end(), std::move(job));
  ++turned_away_;
  return std::nullopt;
}

void Pool::Leave(Seat seat) {
  {
    const Lock lock(mutex_);
    seats_.erase(seat);
    if (state_ == RunState::kRunning || !seats_.empty()) return;
  }
  callers_->Shutdown();
}

void Pool::StartFeeding() {
  const Lock lock(mutex_);
  fed_ = true;
}

void Pool::StopFeeding() {
  {
    const Lock lock(mutex_);
    fed_ = false;
    if (live_executors_ > 0) return;
  }
  Advance(RunState::kTerminated);
}

void Pool::SetBacklog(std::int64_t queued, std::int64_t scheduled) {
  const Lock lock(mutex_);
  stored_queue_depth_ = queued;
  scheduled_ = scheduled;
}

void Pool::CountRejection() {
  const Lock lock(mutex_);
  ++turned_away_;
}

void Pool::Shutdown() {
  Advance(RunState::kShutdown);
  executor_->Shutdown();
}

Jobs Pool::ShutdownNow() {
  const Lock turnstile(turnstile_);
  Advance(RunState::kStop);
  Jobs cut_short;
  for (Task& turn : executor_->ShutdownNow()) {
    if (durable_) continue;  // Dropping its turn puts a stored task back.
    if (std::shared_ptr<Job> job = Job::HandBack(std::move(turn))) cut_short.push_back(job);
  }
  Jobs rest;
  {
    const Lock lock(mutex_);
    rest.assign(seats_.begin(), seats_.end());
  }
  for (std::shared_ptr<Job>& job : rest) {
    if (job->Stop(Job::Cause::kShutdown)) cut_short.push_back(std::move(job));
  }
  return cut_short;
}

void Pool::Advance(RunState state) {
  bool vacant = false;
  {
    const Lock lock(mutex_);
    if (state_ >= state) return;
    state_ = state;
    vacant = seats_.empty();
  }
  Log(Level::kInfo, "pool changed state", {{"pool", name_}, {"state", RunStateName(state)}});
  news_.Publish();
  if (vacant) callers_->Shutdown();
}

// `callers_` is shut down once the last job has left, so the two together mean that all is over.
void Pool::OnExecutorTerminated() {
  {
    const Lock lock(mutex_);
    if (--live_executors_ > 0 || fed_ || state_ == RunState::kRunning) return;
  }
  Advance(RunState::kTerminated);
}

void Pool::AwaitTermination() {
  executor_->AwaitTermination();
  callers_->AwaitTermination();
}

PoolStats Pool::Stats() {
  const Lock lock(mutex_);
  PoolStats stats = executor_->Stats();
  if (state_ != RunState::kRunning && seats_.empty() && !fed_ && stats.pool_size == 0) {
    state_ = std::max(state_, RunState::kTidying);
  }
  stats.run_state = state_;
  stats.rejected_task_count += turned_away_;
  stats.scheduled_task_count = scheduled_;
  stats.queue_depth += stored_queue_depth_;
  stats.task_count += stored_queue_depth_;
  return stats;
}

}  // namespace threadmill::service
