// Which slots a `WorkerPool` has, and the version of each.
#include <algorithm>
#include <utility>

#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {

WorkerPool::~WorkerPool() {
  const Lock lock(mutex_);
  AwaitExits();
}

void WorkerPool::AddThread() {
  const Lock lock(mutex_);
  ++threads_;
  Plan();
}

void WorkerPool::RemoveThread() {
  const Lock lock(mutex_);
  --threads_;
  Plan();
  AwaitExits();
}

void WorkerPool::AwaitExits() {
  changed_.wait(mutex_, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::ranges::none_of(
        slots_, [](const Slot& slot) { return slot.role == Role::kLeaving && !slot.borrower; });
  });
  JoinGone();
}

void WorkerPool::JoinGone() {
  slots_.remove_if([](const Slot& slot) { return slot.role == Role::kGone; });
}

void WorkerPool::Adopt(const VersionRef& version) {
  const Lock lock(mutex_);
  if (std::exchange(version->was_adopted, true)) return;
  versions_.push_back(version);
  if (rollout_ && rollout_->version == version) rollout_->phase = Rollout::Phase::kReplacingRest;
  if (rollout_ && rollout_->version != version)
    EndRollout(absl::AbortedError("a reload has replaced the handler"));
  for (Slot& slot : slots_) slot.kept_until = version->context.clock.After(kOldWorkerLinger);
  Plan();
}

void WorkerPool::RemoveVersion(const VersionRef& version) {
  const Lock lock(mutex_);
  version->has_tasks = false;
  std::erase(versions_, version);
  if (rollout_ && rollout_->version == version)
    EndRollout(absl::AbortedError("its settings are no longer wanted"));
  Plan();
}

void WorkerPool::Plan() {
  const int wanted = versions_.empty() ? 0 : threads_;
  while (Count(Role::kRegular) > wanted) RemoveSlot(LeastUseful(Role::kRegular));
  if (rollout_ && rollout_->phase == Rollout::Phase::kWaitingForRoom) StartFirstWorker();
  if (!rollout_ || rollout_->phase == Rollout::Phase::kReplacingRest) PlanReplacements(wanted);
  while (Count(Role::kRegular) < wanted && HasRoom(rollout_ ? rollout_->version : newest())) {
    AddSlot(Role::kRegular, newest());
  }
  for (Slot& slot : slots_) {
    if (!slot.supervisor && slot.role == Role::kSurge) StartSupervisor(slot);
    if (!slot.supervisor && slot.role == Role::kSurge)
      PlanAgainAt(slot.version->context.clock.After(kOldWorkerLinger));
  }
  EndRolloutIfDone();
  changed_.notify_all();
}

void WorkerPool::PlanReplacements(int wanted) {
  const VersionRef version = newest();
  const auto count_regular = [this](auto is_counted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::ranges::count_if(
        slots_, [&](const Slot& slot) { return slot.role == Role::kRegular && is_counted(slot); });
  };
  const auto is_outdated = [this](const Slot& slot)
                               ABSL_NO_THREAD_SAFETY_ANALYSIS { return IsOutdated(slot); };

  for (Slot& slot : slots_) {
    if (slot.role == Role::kSurge && slot.version != version) RemoveSlot(slot);
    if (slot.role == Role::kRegular && slot.pid == 0 && slot.version != version && IsOutdated(slot))
      Assign(slot, version);
    if (slot.role == Role::kRegular && slot.version != version && !IsOutdated(slot)) {
      PlanAgainAt(std::max(slot.kept_until, version->context.clock.After(kOldWorkerLinger / 4)));
    }
  }
  for (Slot& slot : slots_) {
    if (slot.role != Role::kSurge) continue;
    if (Count(Role::kRegular) < wanted) {
      slot.role = Role::kRegular;
    } else if (slot.is_live() && count_regular(is_outdated) > 0) {
      RemoveSlot(LeastUseful(Role::kRegular, /*only_outdated=*/true));
      slot.role = Role::kRegular;
    }
  }
  const std::int64_t outdated = count_regular(is_outdated);
  const std::int64_t to_be_replaced =
      count_regular([&](const Slot& slot) { return slot.version != version || is_outdated(slot); });
  while (Count(Role::kSurge) > to_be_replaced) RemoveSlot(LeastUseful(Role::kSurge));
  if (outdated == 0) return;

  while (Count(Role::kRegular) == wanted &&
         Count(Role::kSurge) < std::min<std::int64_t>(outdated, version->config.surge) &&
         HasRoom(version)) {
    AddSlot(Role::kSurge, version);
  }
  if (version->config.surge == 0 && count_regular(std::mem_fn(&Slot::is_live)) == wanted) {
    Assign(LeastUseful(Role::kRegular), version);
  }
}

void WorkerPool::PlanAgainAt(Deadline time) {
  if (versions_.empty() || std::exchange(has_timer_, true)) return;
  newest()->context.clock.Schedule(time, [weak = weak_from_this()] {
    const std::shared_ptr<WorkerPool> pool = weak.lock();
    if (!pool) return;
    const Lock lock(pool->mutex_);
    pool->has_timer_ = false;
    pool->Plan();
  });
}

std::int64_t WorkerPool::Count(Role role) const {
  return std::ranges::count(slots_, role, &Slot::role);
}

bool WorkerPool::HasRoom(const VersionRef& version) const {
  return std::ssize(slots_) - Count(Role::kGone) < std::max(threads_ + version->config.surge, 1);
}

bool WorkerPool::IsOutdated(const Slot& slot) const {
  if (slot.pid != 0 && !slot.retiring && (slot.wants_recycling || slot.serial < outdated_before_))
    return true;
  const WorkerVersion& own = *slot.version;
  if (slot.version == newest()) return false;
  if (!own.has_tasks || CanServe(*newest(), own)) return true;
  return own.waiting == 0 && slot.borrower != &own && own.context.clock.Now() >= slot.kept_until;
}

WorkerPool::Slot& WorkerPool::LeastUseful(Role role, bool only_outdated) {
  Slot* chosen = nullptr;
  std::pair<int, std::int64_t> lowest;
  for (Slot& slot : slots_) {
    if (slot.role != role) continue;
    const bool is_outdated = !versions_.empty() && IsOutdated(slot);
    if (only_outdated && !is_outdated) continue;
    const int use =
        !slot.is_live() && !slot.borrower ? 0 : (is_outdated ? 1 : 3) + (slot.borrower ? 1 : 0);
    // The oldest of the outdated, busy or not, so that none is passed over for ever; and of the
    // others, the least recently used.
    const std::pair<int, std::int64_t> rank = {slot.wants_recycling && use == 2 ? 1 : use,
                                               is_outdated ? slot.serial : 0};
    if (chosen != nullptr && rank > lowest) continue;
    chosen = &slot;
    lowest = rank;
  }
  return *chosen;
}

void WorkerPool::AddSlot(Role role, VersionRef version) {
  Slot& slot = slots_.emplace_back();
  slot.role = role;
  Assign(slot, std::move(version));
}

void WorkerPool::Assign(Slot& slot, VersionRef version) {
  slot.was_taken_back &= slot.version == version;
  slot.version = std::move(version);
  slot.ready_serial = -1;
  slot.start_failure.reset();
  slot.StopWorker();
  if (!slot.supervisor) StartSupervisor(slot);
}

void WorkerPool::RemoveSlot(Slot& slot) {
  slot.role = slot.supervisor ? Role::kLeaving : Role::kGone;
  slot.StopWorker();
}

}  // namespace threadmill::service
