#include "service/backends/local/local_queue.h"

#include <algorithm>

#include "service/backends/local/local_task.h"

namespace threadmill::service {

namespace {

// An empty queue keeps no more slots than this.
constexpr std::size_t kSpareSlots = 4096;
// A place is a slot's index, with the low bits of its serial number above it.
constexpr int kIndexBits = 32;

// Lets go of an entry without ending its attempt.
void Dissolve(Task& entry) {
  entry.target<AttemptEntry>()->attempt = nullptr;
  entry.Finish();
}

}  // namespace

LocalQueue::LocalQueue(std::string pool, const PoolConfig& config, Dispatcher& dispatcher,
                       ServiceClock& clock, std::function<void()> on_timer)
    : pool_(std::move(pool)),
      dispatcher_(dispatcher),
      clock_(clock),
      on_timer_(std::move(on_timer)) {
  if (config.order == TaskOrder::kFifo || config.order == TaskOrder::kLifo) {
    only_group_ = &GroupNamed("");
  }
  Configure(config);
}

LocalTask& LocalQueue::TaskOf(Task& entry) {
  return static_cast<LocalTask&>(*entry.target<AttemptEntry>()->attempt);
}

LocalQueue::Group& LocalQueue::GroupNamed(const std::string& name) {
  auto& [stored, group] = *groups_.try_emplace(name).first;
  group.name = &stored;
  return group;
}

std::uint64_t LocalQueue::Push(Task& entry, int priority) {
  now_ = clock_.Now();
  Group* group = only_group_;
  if (group == nullptr) {
    const bool is_fair = config_.order == TaskOrder::kFair;
    group = &GroupNamed(is_fair ? TaskOf(entry).request().key : std::to_string(priority));
    group->priority = priority;
  }

  SlotIndex index = free_.last;
  if (free_.empty()) {
    index = static_cast<SlotIndex>(slots_.size());
    slots_.emplace_back();
  } else {
    free_.Erase(slots_, index);
  }
  AttemptEntry& parts = *entry.target<AttemptEntry>();
  Slot& slot = slots_[index];
  slot.task = std::static_pointer_cast<LocalTask>(std::move(parts.attempt));
  slot.route = parts.route;
  slot.group = group;
  slot.serial = ++arrivals_;
  slot.queued_at = now_;
  Dissolve(entry);

  auto* lane = std::ranges::find(group->lanes, slot.route, &Lane::route);
  if (lane == group->lanes.end()) lane = &group->lanes.emplace_back(Lane{slot.route});
  lane->tasks.Append(slots_, index);
  if (by_age_.empty()) oldest_queued_at_.store(now_, std::memory_order_relaxed);
  by_age_.Append(slots_, index);
  ++lane->size;
  ++group->size;
  ++size_;
  if (!group->rank) Place(*group);
  return slot.serial << kIndexBits | index;
}

SlotIndex LocalQueue::NextOf(const Group& group) const {
  const bool is_lifo = config_.order == TaskOrder::kLifo;
  SlotIndex next = kNoSlot;
  for (const Lane& lane : group.lanes) {
    if (IsHeld(*lane.route)) continue;
    const SlotIndex end = is_lifo ? lane.tasks.last : lane.tasks.first;
    if (next == kNoSlot || (slots_[end].serial > slots_[next].serial) == is_lifo) next = end;
  }
  return next;
}

Task LocalQueue::EntryOf(const Slot& slot) const {
  return AttemptEntry{slot.task, slot.route, &dispatcher_};
}

Task LocalQueue::Pop(const std::function<bool(Task&)>& wanted) {
  if (has_limits_ ? CountStartable(1) == 0 : ready_.empty()) return {};
  Group& group = *ready_.begin()->second;
  const SlotIndex index = NextOf(group);
  Task entry = EntryOf(slots_[index]);
  if (wanted && !wanted(entry)) {
    Dissolve(entry);
    return {};
  }

  TaskOf(entry).started_by_queue = true;
  ++running_;
  bucket_.Take(config_.pool_rate(), now_);
  if (config_.order == TaskOrder::kFair) {
    ++group.running;
    group.bucket.Take(config_.key_rate(), now_);
    ready_.erase(ready_.begin());
    group.rank = ++turns_;
    ready_.emplace_hint(ready_.end(), turns_, &group);
  }
  HandlerGate& gate = *slots_[index].route->gate;
  Unlink(index);
  if (gate.OnStart(now_)) Refresh();
  PrefetchNext();
  return entry;
}

void LocalQueue::PrefetchNext() const {
  auto group = ready_.begin();
  if (group == ready_.end()) return;
  PrefetchObject(slots_[NextOf(*group->second)].task.get());
  if (++group != ready_.end()) PrefetchObject(group->second);
}

Task LocalQueue::RemoveNext() {
  return ready_.empty() ? RemoveOldest() : Extract(NextOf(*ready_.begin()->second));
}

Task LocalQueue::Remove(std::uint64_t place) {
  const auto index = static_cast<SlotIndex>(place);
  const bool is_there = index < slots_.size() && slots_[index].task != nullptr &&
                        (slots_[index].serial << kIndexBits | index) == place;
  return is_there ? Extract(index) : Task();
}

Task LocalQueue::Extract(SlotIndex index) {
  Task entry = EntryOf(slots_[index]);
  Unlink(index);
  return entry;
}

void LocalQueue::Unlink(SlotIndex index) {
  Slot& slot = slots_[index];
  Group& group = *slot.group;
  auto* const lane = std::ranges::find(group.lanes, slot.route, &Lane::route);
  lane->tasks.Erase(slots_, index);
  if (--lane->size == 0) group.lanes.erase(lane);
  by_age_.Erase(slots_, index);
  oldest_queued_at_.store(by_age_.empty() ? kNever : slots_[by_age_.first].queued_at,
                          std::memory_order_relaxed);
  slot.task = nullptr;
  free_.Append(slots_, index);
  --group.size;
  if (--size_ == 0 && slots_.size() > kSpareSlots) {
    slots_ = std::deque<Slot>();
    free_ = {};
  }
  Place(group);
}

void LocalQueue::Place(Group& group) {
  const Deadline refill = group.bucket.NextToken(config_.key_rate());
  if (group.refill) refilling_.erase({*group.refill, &group});
  group.refill = refill > now_ ? std::optional(refill) : std::nullopt;
  if (group.refill) refilling_.emplace(refill, &group);

  const bool is_ready = KeyRoom(group) > 0 && NextOf(group) != kNoSlot;
  if (is_ready && !group.rank) {
    group.rank = config_.order == TaskOrder::kFair ? ++turns_ : -std::int64_t{group.priority};
    group.ready_since = now_;
    ready_.emplace(*group.rank, &group);
  } else if (!is_ready && group.rank) {
    ready_.erase(*std::exchange(group.rank, std::nullopt));
  }

  if (group.size > 0 || group.running > 0 || group.refill || &group == only_group_) return;
  groups_.erase(groups_.find(*group.name));
  if (groups_.empty() && groups_.capacity() > kSpareSlots) groups_.rehash(0);
}

void LocalQueue::PlaceAll() {
  std::vector<Group*> all;
  all.reserve(groups_.size());
  for (auto& [name, group] : groups_) all.push_back(&group);
  for (Group* group : all) Place(*group);
}

Duration LocalQueue::OldestAge() const {
  const Deadline now = clock_.Now();
  return now - std::min(oldest_queued_at_.load(std::memory_order_relaxed), now);
}

}  // namespace threadmill::service
