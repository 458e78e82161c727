// Lending a `WorkerPool`'s workers to attempts.
#include "service/handlers/worker/worker_pool.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace threadmill::service {

// With no surge the old workers cannot be kept for the old tasks, so those use the new ones.
bool WorkerPool::CanServe(const WorkerVersion& worker, const WorkerVersion& task) const {
  if (&worker == &task) return true;
  if (versions_.empty() || !worker.was_adopted || !worker.IsInterchangeableWith(task)) return false;
  const WorkerVersion* const latest = versions_.back().get();
  return &task == latest || (&worker == latest && worker.config.surge == 0);
}

bool WorkerPool::CanServe(const Slot& slot, const WorkerVersion& task) const {
  return (slot.role == Role::kRegular || (slot.role == Role::kSurge && slot.is_live())) &&
         (slot.was_taken_back ? slot.version.get() == &task : CanServe(*slot.version, task));
}

std::list<WorkerPool::Slot>::iterator WorkerPool::FindReady(const VersionRef& version) {
  auto found = slots_.end();
  for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
    if (!slot->is_ready() || !CanServe(*slot, *version)) continue;
    if (slot->version == version && !slot->wants_recycling && slot->serial >= outdated_before_)
      return slot;
    if (found == slots_.end()) found = slot;
  }
  return found;
}

const WorkerPool::StartFailure* WorkerPool::FindStartFailure(const VersionRef& version) {
  const StartFailure* failure = nullptr;
  for (Slot& slot : slots_) {
    if (!CanServe(slot, *version)) continue;
    if (!slot.supervisor) StartSupervisor(slot);
    if (!slot.start_failure) return nullptr;
    failure = &*slot.start_failure;
  }
  return failure;
}

std::int64_t WorkerPool::CountSpare(const VersionRef& version) const {
  std::int64_t spare = -version->waiting;
  for (const Slot& slot : slots_) spare += !slot.borrower && CanServe(slot, *version) ? 1 : 0;
  return spare;
}

void WorkerPool::TakeSpare(const VersionRef& version) {
  for (Slot& slot : std::views::reverse(slots_)) {
    if (slot.role != Role::kRegular || slot.borrower || CanServe(slot, *version)) continue;
    if (CountSpare(slot.version) <= 0) continue;
    Assign(slot, version);
    slot.was_taken_back = version != versions_.back();
    return;
  }
}

std::unique_ptr<WorkerPool::Loan> WorkerPool::Borrow(const VersionRef& version,
                                                     const Attempt& attempt,
                                                     AttemptResult& failure) {
  const Lock lock(mutex_);
  auto ready = slots_.end();
  const StartFailure* start_failure = nullptr;
  const auto decided = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ready = FindReady(version);
    if (ready != slots_.end()) return true;
    if (CountSpare(version) < 0) TakeSpare(version);
    start_failure = FindStartFailure(version);
    return start_failure != nullptr;
  };
  ++version->waiting;
  changed_.wait(mutex_, attempt.stop, decided);
  --version->waiting;
  if (!attempt.stop.stop_requested() && ready != slots_.end()) {
    auto loan = std::make_unique<Loan>(*this, *ready);
    ready->borrower = version.get();
    slots_.splice(slots_.begin(), slots_, ready);
    return loan;
  }
  if (attempt.stop.stop_requested() || start_failure == nullptr) {
    failure = Stopped();
  } else {
    attempt.output.AppendLog(start_failure->log);
    failure = StartFailed(start_failure->cause);
  }
  if (version != versions_.back()) Plan();
  return nullptr;
}

void WorkerPool::GiveBack(Loan& loan, std::optional<MemoryUse> memory) {
  const Lock lock(mutex_);
  Slot& slot = loan.slot_;
  const bool was_for_its_own = std::exchange(slot.borrower, nullptr) == slot.version.get();
  slot.fault = std::move(loan.report_.fault);
  slot.lost_tasks = std::move(loan.report_.lost_tasks);
  slot.retiring |= !slot.fault.ok();
  Assess(loan, memory);
  if (slot.retiring) slot.worker->Dismiss();
  if (was_for_its_own && slot.version != versions_.back()) {
    slot.kept_until = slot.version->context.clock.After(kOldWorkerLinger);
    Plan();
  }
  changed_.notify_all();
}

bool WorkerPool::IsWarm(const VersionRef& version, int threads) const {
  const Lock lock(mutex_);
  return (version->ever_ready || !version->ever_failed) &&
         std::ranges::count(slots_, true, &Slot::was_ready) >= threads;
}

// With no slot for it, it takes a task to start a worker.
bool WorkerPool::CanTakeWork(const VersionRef& version) const {
  const Lock lock(mutex_);
  bool has_slot = false;
  for (const Slot& slot : slots_) {
    if (!CanServe(slot, *version)) continue;
    if (slot.is_live()) return true;
    has_slot = true;
  }
  return !has_slot;
}

std::vector<WorkerPool::WorkerFigures> WorkerPool::List() const {
  std::vector<WorkerFigures> workers;
  const Lock lock(mutex_);
  for (const Slot& slot : slots_) {
    if (slot.pid == 0) continue;
    workers.push_back(
        {slot.version->context.name, slot.pid, slot.is_live(), slot.start_time, slot.served});
  }
  std::ranges::sort(workers, {}, &WorkerFigures::start_time);
  return workers;
}

}  // namespace threadmill::service
