#include "service/handlers/worker/worker_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace threadmill::service {
namespace {

// An old version's worker is kept this long after a reload, or after a task of that version, since
// more such tasks may be on their way.
constexpr std::chrono::milliseconds kOldWorkerLinger(200);
// For the memory of a worker that is never between tasks.
constexpr std::chrono::milliseconds kMeasureInterval(50);
constexpr std::chrono::milliseconds kSupervisorRetryDelay(200);

// A named client is not shown what a worker printed for others' tasks.
AttemptResult FailFor(const StartFailure& failure, const Attempt& attempt) {
  if (failure.was_ready && !attempt.client.empty())
    return StartFailed(absl::UnavailableError("the workers keep dying; the server's log says why"));
  attempt.output.AppendLog(failure.log);
  return StartFailed(failure.cause);
}

}  // namespace

WorkerPool::~WorkerPool() {
  const Lock lock(shared_.mutex);
  AwaitExits();
}

std::optional<AttemptResult> WorkerPool::Lend(WorkerVersion& version, const Attempt& attempt,
                                              absl::FunctionRef<absl::Status(Supervisor&)> use) {
  Supervisors::iterator idle;
  {
    const Lock lock(shared_.mutex);
    const StartFailure* failure = nullptr;
    bool is_missing = false;
    ++version.waiting;
    shared_.changed.wait(shared_.mutex, attempt.stop, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      idle = FindIdle(version, attempt.handler);
      if (idle != supervisors_.end()) return true;
      FollowPlan();
      is_missing = shared_.versions.Lacks(version, attempt.handler);
      failure = FindStartFailure(version, attempt.handler);
      return is_missing || failure != nullptr;
    });
    --version.waiting;
    if (is_missing) return AttemptResult{.is_unserved = true};
    if (attempt.stop.stop_requested() || failure != nullptr) {
      AttemptResult result = failure != nullptr ? FailFor(*failure, attempt) : Stopped();
      FollowPlan();
      return result;
    }
    idle->Lend(version);
    supervisors_.splice(supervisors_.begin(), supervisors_, idle);
  }
  std::optional<absl::Status> fault;  // Unset after an exception.
  const absl::Cleanup take_back = [&] {
    TakeBack(*idle, fault ? *fault : absl::InternalError("was left in the middle of a task"));
  };
  fault = use(*idle);
  return std::nullopt;
}

void WorkerPool::TakeBack(Supervisor& supervisor, absl::Status fault) {
  const MemoryUse memory = supervisor.Measure(Duration::zero());
  const Lock lock(shared_.mutex);
  const WorkerVersion* const own = supervisor.state().version.get();
  const bool had_old_task = supervisor.state().borrower == own && own != shared_.versions.newest();
  if (had_old_task) supervisor.KeepUntil(own->context.clock.After(kOldWorkerLinger));
  const bool wants_successor = fault.ok() && supervisor.Assess(memory);
  supervisor.TakeBack(std::move(fault));
  if (had_old_task || wants_successor) FollowPlan();
  shared_.changed.notify_all();
}

bool WorkerPool::Review(Supervisor& supervisor) {
  const MemoryUse memory = supervisor.Measure(kMeasureInterval);
  const Lock lock(shared_.mutex);
  if (supervisor.Assess(memory)) FollowPlan();
  return supervisor.is_ready();
}

WorkerPool::Supervisors::iterator WorkerPool::FindIdle(const WorkerVersion& task,
                                                       std::string_view handler) {
  auto found = supervisors_.end();
  for (auto each = supervisors_.begin(); each != supervisors_.end(); ++each) {
    const WorkerState& worker = each->state();
    if (!each->is_ready() || worker.borrower != nullptr || each->Lacks(handler)) continue;
    if (worker.IsUpToDate(&task, shared_.versions.rollout())) return each;
    if (found == supervisors_.end() && shared_.versions.CanServe(*worker.version, task))
      found = each;
  }
  return found;
}

const StartFailure* WorkerPool::FindStartFailure(const WorkerVersion& task,
                                                 std::string_view handler) const {
  const StartFailure* failure = nullptr;
  for (const Supervisor& supervisor : supervisors_) {
    const WorkerState& worker = supervisor.state();
    if (worker.is_stopping || !shared_.versions.CanServe(*worker.version, task)) continue;
    if (supervisor.Lacks(handler)) continue;
    if (!supervisor.start_failure()) return nullptr;
    failure = &*supervisor.start_failure();
  }
  return failure;
}

bool WorkerPool::IsWarm(const WorkerVersion& version, int threads) const {
  const Lock lock(shared_.mutex);
  const auto is_warm = [](const WorkerState& worker) {
    return worker.was_ready && !worker.is_stopping;
  };
  return (version.ever_ready || !version.ever_failed) &&
         std::ranges::count_if(supervisors_, is_warm, &Supervisor::state) >= threads;
}

Readiness WorkerPool::ReadinessOf(const WorkerVersion& version, std::string_view handler) const {
  const Lock lock(shared_.mutex);
  if (shared_.versions.Lacks(version, handler)) return Readiness::kMissing;
  for (const Supervisor& each : supervisors_) {
    if (each.is_ready() && !each.Lacks(handler) &&
        shared_.versions.CanServe(*each.state().version, version)) {
      return Readiness::kReady;
    }
  }
  if (threads_ == 0) return Readiness::kCold;
  return FindStartFailure(version, handler) != nullptr ? Readiness::kBroken : Readiness::kLoading;
}

bool WorkerPool::IsMissing(const WorkerVersion& version, std::string_view handler) const {
  const Lock lock(shared_.mutex);
  return shared_.versions.Lacks(version, handler);
}

void WorkerPool::WhenNotMissing(const VersionRef& version, std::string handler,
                                std::function<void()> resume) {
  const Lock lock(shared_.mutex);
  waiters_[{version, std::move(handler)}].push_back(std::move(resume));
  ResumeWaiters();
}

// They run on the timers' thread, since they call the pool.
void WorkerPool::ResumeWaiters() {
  std::erase_if(waiters_, [this](auto& entry) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const auto& [version, handler] = entry.first;
    if (shared_.versions.Lacks(*version, handler)) return false;
    version->context.clock.Schedule(Deadline(), [resumes = std::move(entry.second)] {
      for (const std::function<void()>& resume : resumes) resume();
    });
    return true;
  });
}

std::shared_ptr<const Declaration> WorkerPool::DeclarationOf(const WorkerVersion& version) const {
  const Lock lock(shared_.mutex);
  return version.declaration;
}

std::vector<WorkerFigures> WorkerPool::List() const {
  std::vector<WorkerFigures> workers;
  const Lock lock(shared_.mutex);
  for (const Supervisor& supervisor : supervisors_) {
    if (supervisor.state().phase != WorkerState::Phase::kAbsent)
      workers.push_back(supervisor.figures());
  }
  std::ranges::sort(workers, {}, &WorkerFigures::start_time);
  return workers;
}

void WorkerPool::AddThread() {
  const Lock lock(shared_.mutex);
  ++threads_;
  OnChange();
}

void WorkerPool::RemoveThread() {
  const Lock lock(shared_.mutex);
  --threads_;
  OnChange();
  AwaitExits();
}

void WorkerPool::Adopt(const VersionRef& version) {
  const Lock lock(shared_.mutex);
  if (version->was_adopted) return;
  shared_.versions.Adopt(version);
  const Deadline linger_end = version->context.clock.After(kOldWorkerLinger);
  for (Supervisor& supervisor : supervisors_) supervisor.KeepUntil(linger_end);
  OnChange();
}

void WorkerPool::RemoveVersion(const VersionRef& version) {
  const Lock lock(shared_.mutex);
  shared_.versions.Remove(version);
  std::erase_if(waiters_, [&version](const auto& entry) { return entry.first.first == version; });
  OnChange();
}

RolloutRef WorkerPool::Try(const VersionRef& version) {
  const Lock lock(shared_.mutex);
  RolloutRef rollout = shared_.versions.Try(version);
  OnChange();
  return rollout;
}

absl::Status WorkerPool::AwaitFirst(const Rollout& rollout, const std::stop_token& stop) {
  const Lock lock(shared_.mutex);
  const auto is_known = [&rollout] { return rollout.result || rollout.has_ready_worker; };
  if (!shared_.changed.wait(shared_.mutex, stop, is_known)) {
    return absl::CancelledError("it was given up");
  }
  return rollout.result && !shared_.versions.is_shut_down() ? *rollout.result : absl::OkStatus();
}

absl::StatusOr<RolloutRef> WorkerPool::Restart(const VersionRef& version, bool supersedes) {
  const Lock lock(shared_.mutex);
  absl::StatusOr<RolloutRef> rollout = shared_.versions.Restart(version, supersedes);
  OnChange();
  return rollout;
}

std::optional<absl::Status> WorkerPool::ResultOf(const Rollout& rollout) const {
  const Lock lock(shared_.mutex);
  const Rollout* last = &rollout;
  while (last->successor) last = last->successor.get();
  return last->result;
}

void WorkerPool::EndRollouts(const absl::Status& cause) {
  const Lock lock(shared_.mutex);
  shared_.versions.ShutDown(cause);
  OnChange();
}

void WorkerPool::OnChange(const Supervisor* caller) {
  FollowPlan(caller);
  ResumeWaiters();
  shared_.changed.notify_all();
}

void WorkerPool::FollowPlan(const Supervisor* caller) {
  using Action = RolloutStep::Action;
  WorkerVersions& versions = shared_.versions;
  const Deadline now = versions.newest() ? versions.newest()->context.clock.Now() : Deadline();
  RolloutStep step;
  do {
    supervisors_.remove_if(
        [&](const Supervisor& each) { return each.is_gone() && &each != caller; });
    std::vector<const WorkerState*> workers;
    for (const Supervisor& each : supervisors_) {
      if (!each.is_gone()) workers.push_back(&each.state());
    }
    step = PlanRollout(versions, threads_, workers, now);
    if (step.action == Action::kStart) {
      supervisors_.emplace_back(shared_, step.version, versions.NextSerial());
    }
    for (Supervisor& each : supervisors_) {
      if (&each.state() == step.worker) each.Stop();
    }
    if (step.action == Action::kFinishRollout) versions.FinishRollout();
  } while (step.action != Action::kWait);
  for (Supervisor& each : supervisors_) {
    if (!each.EnsureThread()) step.until = std::min(step.until, now + kSupervisorRetryDelay);
  }
  if (step.until != kNever && !std::exchange(has_timer_, true)) PlanAgainAt(step.until);
}

void WorkerPool::PlanAgainAt(Deadline time) {
  shared_.versions.newest()->context.clock.Schedule(time, [weak = weak_from_this()] {
    const std::shared_ptr<WorkerPool> pool = weak.lock();
    if (!pool) return;
    const Lock lock(pool->shared_.mutex);
    pool->has_timer_ = false;
    pool->OnChange();
  });
}

void WorkerPool::AwaitExits() {
  shared_.changed.wait(shared_.mutex, [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return std::ranges::none_of(supervisors_, [](const Supervisor& each) {
      return each.state().is_stopping && each.state().borrower == nullptr && !each.is_gone();
    });
  });
  supervisors_.remove_if(std::mem_fn(&Supervisor::is_gone));
}

}  // namespace threadmill::service
