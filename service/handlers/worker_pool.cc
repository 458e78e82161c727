// The slots of a `WorkerPool`, and lending their workers to attempts.

#include "service/handlers/worker_pool.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace threadmill::service {

void WorkerPool::AddSlot() {
  const Lock lock(mutex_);
  Assign(slots_.emplace_back(), versions_.empty() ? nullptr : versions_.back());
}

void WorkerPool::RemoveSlot() {
  std::list<Slot> leaving;  // Destroyed after the unlock.
  const Lock lock(mutex_);
  // One that is not ready, or else the least recently used. The calling thread has borrowed none,
  // so there is one.
  auto chosen = slots_.end();
  for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
    if (slot->borrowed) continue;
    if (chosen == slots_.end() || chosen->is_ready() || !slot->is_ready()) chosen = slot;
  }
  if (chosen == slots_.end()) return;
  leaving.splice(leaving.end(), slots_, chosen);
  chosen->removed = true;
  Assign(*chosen, nullptr);
}

void WorkerPool::AddVersion(const VersionRef& version) {
  const Lock lock(mutex_);
  versions_.push_back(version);
  while (TakeSpare(version)) {
  }
}

void WorkerPool::RemoveVersion(const VersionRef& version) {
  const Lock lock(mutex_);
  std::erase(versions_, version);
  for (Slot& slot : slots_) {
    if (slot.version == version) Assign(slot, versions_.empty() ? nullptr : versions_.back());
  }
}

void WorkerPool::Assign(Slot& slot, VersionRef version) {
  slot.version = std::move(version);
  slot.retiring = true;
  slot.was_ready = false;
  slot.start_failure.reset();
  slot.leave_version.request_stop();
  if (slot.version && !slot.supervisor) StartSupervisor(slot);
  changed_.notify_all();
}

std::int64_t WorkerPool::CountSpare(const VersionRef& version) const {
  const auto is_idle = [&](const Slot& slot) { return slot.version == version && !slot.borrowed; };
  return std::ranges::count_if(slots_, is_idle) - (version ? version->waiting : 0);
}

bool WorkerPool::TakeSpare(const VersionRef& version) {
  for (Slot& slot : std::views::reverse(slots_)) {
    if (slot.version == version || slot.borrowed || CountSpare(slot.version) <= 0) continue;
    Assign(slot, version);
    return true;
  }
  return false;
}

bool WorkerPool::IsWarm(const VersionRef& version, int threads) const {
  const Lock lock(mutex_);
  return (version->ever_ready || !version->ever_failed) &&
         std::ranges::count(slots_, true, &Slot::was_ready) >= threads;
}

// With no slot of its own, it takes a task to start a worker.
bool WorkerPool::CanTakeWork(const VersionRef& version) const {
  const Lock lock(mutex_);
  const auto is_own = [&](const Slot& slot) { return slot.version == version; };
  return std::ranges::none_of(slots_, is_own) || std::ranges::any_of(slots_, [&](const Slot& slot) {
           return is_own(slot) && slot.is_live();
         });
}

std::unique_ptr<WorkerPool::Loan> WorkerPool::Borrow(const VersionRef& version,
                                                     const Attempt& attempt,
                                                     AttemptResult& failure) {
  const Lock lock(mutex_);
  auto ready = slots_.end();
  const StartFailure* start_failure = nullptr;
  const auto decided = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ready = std::ranges::find_if(
        slots_, [&](const Slot& slot) { return slot.version == version && slot.is_ready(); });
    if (ready != slots_.end()) return true;
    if (CountSpare(version) < 0) TakeSpare(version);
    start_failure = nullptr;
    for (Slot& slot : slots_) {
      if (slot.version != version) continue;
      if (!slot.supervisor) StartSupervisor(slot);
      if (!slot.start_failure) return false;
      start_failure = &*slot.start_failure;
    }
    return start_failure != nullptr;
  };
  ++version->waiting;
  changed_.wait(mutex_, attempt.stop, decided);
  --version->waiting;
  if (attempt.stop.stop_requested()) {
    failure = Stopped();
  } else if (ready != slots_.end()) {
    auto loan = std::make_unique<Loan>(*this, *ready);
    ready->borrowed = true;
    slots_.splice(slots_.begin(), slots_, ready);
    return loan;
  } else if (start_failure != nullptr) {
    attempt.output.AppendLog(start_failure->log);
    failure = StartFailed(start_failure->cause);
  }
  return nullptr;
}

void WorkerPool::GiveBack(Slot& slot, std::int64_t served, absl::Status fault) {
  const Lock lock(mutex_);
  const std::int64_t max_tasks = slot.version->config.max_tasks;
  slot.borrowed = false;
  slot.served += served;
  slot.fault = std::move(fault);
  slot.retiring |= !slot.fault.ok() || (max_tasks > 0 && slot.served >= max_tasks);
  if (slot.retiring) slot.worker->Dismiss();
  changed_.notify_all();
}

}  // namespace threadmill::service
