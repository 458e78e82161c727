#include "service/backends/local/local_queue.h"

#include <algorithm>

#include "service/backends/local/local_task.h"
#include "service/base/prefetch.h"

namespace threadmill::service {

namespace {

// An empty queue keeps no more nodes than this.
constexpr std::size_t kSpareNodes = 4096;
// A place is a node's index, with the low bits of its serial number above it.
constexpr int kIndexBits = 32;

// Lets go of an entry without ending its attempt.
void Dissolve(Task& entry) {
  AttemptEntry::In(entry).attempt = nullptr;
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
  return static_cast<LocalTask&>(*AttemptEntry::In(entry).attempt);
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
    group = &GroupNamed(is_fair ? *AttemptEntry::In(entry).key : std::to_string(priority));
    group->priority = priority;
  }

  NodeIndex index = free_.last;
  if (free_.empty()) {
    index = static_cast<NodeIndex>(nodes_.size());
    nodes_.emplace_back();
  } else {
    free_.Erase(nodes_, index);
  }
  AttemptEntry& parts = AttemptEntry::In(entry);
  Node& node = nodes_[index];
  node.task = std::static_pointer_cast<LocalTask>(std::move(parts.attempt));
  node.route = parts.route;
  node.group = group;
  const bool is_put_back = parts.is_put_back;
  node.serial = is_put_back ? --first_serial_ : ++last_serial_;
  node.queued_at = is_put_back && !by_age_.empty() ? nodes_[by_age_.first].queued_at : now_;
  Dissolve(entry);

  auto* lane = std::ranges::find(group->lanes, node.route, &Lane::route);
  if (lane == group->lanes.end()) lane = &group->lanes.emplace_back(Lane{node.route});
  if (by_age_.empty()) oldest_queued_at_.store(now_, std::memory_order_relaxed);
  is_put_back ? lane->tasks.Prepend(nodes_, index) : lane->tasks.Append(nodes_, index);
  is_put_back ? by_age_.Prepend(nodes_, index) : by_age_.Append(nodes_, index);
  ++lane->size;
  ++group->size;
  ++size_;
  CountForClient(node, +1);
  if (!group->rank) Place(*group);
  return node.serial << kIndexBits | index;
}

NodeIndex LocalQueue::NextOf(const Group& group) const {
  const bool is_lifo = config_.order == TaskOrder::kLifo;
  NodeIndex next = kNoNode;
  for (const Lane& lane : group.lanes) {
    if (IsHeld(*lane.route)) continue;
    const NodeIndex end = NextOf(lane);
    if (next == kNoNode || (nodes_[end].serial > nodes_[next].serial) == is_lifo) next = end;
  }
  return next;
}

Task LocalQueue::EntryOf(const Node& node) const {
  return AttemptEntry{
      .attempt = node.task,
      .route = node.route,
      .key = &node.task->request().key,
      .dispatcher = &dispatcher_,
      .may_go_ahead = config_.order == TaskOrder::kFifo && node.task->MayGoAhead(*node.route)};
}

Task LocalQueue::EntryIf(NodeIndex index, const std::function<bool(Task&)>& wanted) const {
  Task entry = EntryOf(nodes_[index]);
  if (!wanted || wanted(entry)) return entry;
  Dissolve(entry);
  return {};
}

Task LocalQueue::Pop(const std::function<bool(Task&)>& wanted) {
  if (has_limits_ ? CountStartable(1) == 0 : ready_.empty()) return {};
  Group& group = *ready_.begin()->second;
  NodeIndex index = NextOf(group);
  Task entry = EntryIf(index, wanted);
  for (const auto* lane = group.lanes.begin(); !entry && lane != group.lanes.end(); ++lane) {
    if (!lane->route->handler->may_overtake() || IsHeld(*lane->route)) continue;
    index = NextOf(*lane);
    entry = EntryIf(index, wanted);
  }
  if (!entry) return {};

  TaskOf(entry).started_by_queue = true;
  ++running_;
  bucket_.Take(config_.pool_rate(), now_);
  if (config_.order == TaskOrder::kFair) {
    ++group.running;
    group.bucket.Take(LimitsOf(group).rate, now_);
    ready_.erase(ready_.begin());
    group.rank = ++turns_;
    ready_.emplace_hint(ready_.end(), turns_, &group);
  }
  HandlerGate& gate = *nodes_[index].route->gate;
  Unlink(index);
  if (gate.OnStart(now_)) Refresh();
  PrefetchNext();
  return entry;
}

void LocalQueue::PrefetchNext() const {
  auto group = ready_.begin();
  if (group == ready_.end()) return;
  PrefetchObject(nodes_[NextOf(*group->second)].task.get());
  if (++group != ready_.end()) PrefetchObject(group->second);
}

Task LocalQueue::RemoveNext() {
  return ready_.empty() ? RemoveOldest() : Extract(NextOf(*ready_.begin()->second));
}

Task LocalQueue::Remove(std::uint64_t place) {
  const auto index = static_cast<NodeIndex>(place);
  const bool is_there = index < nodes_.size() && nodes_[index].task != nullptr &&
                        (nodes_[index].serial << kIndexBits | index) == place;
  return is_there ? Extract(index) : Task();
}

Task LocalQueue::Extract(NodeIndex index) {
  Task entry = EntryOf(nodes_[index]);
  Unlink(index);
  return entry;
}

void LocalQueue::Unlink(NodeIndex index) {
  Node& node = nodes_[index];
  Group& group = *node.group;
  auto* const lane = std::ranges::find(group.lanes, node.route, &Lane::route);
  lane->tasks.Erase(nodes_, index);
  if (--lane->size == 0) group.lanes.erase(lane);
  by_age_.Erase(nodes_, index);
  oldest_queued_at_.store(by_age_.empty() ? kNever : nodes_[by_age_.first].queued_at,
                          std::memory_order_relaxed);
  CountForClient(node, -1);
  node.task = nullptr;
  free_.Append(nodes_, index);
  --group.size;
  if (--size_ == 0 && nodes_.size() > kSpareNodes) {
    nodes_ = std::deque<Node>();
    free_ = {};
  }
  Place(group);
}

void LocalQueue::Place(Group& group) {
  const Deadline refill = group.bucket.NextToken(LimitsOf(group).rate);
  if (group.refill) refilling_.erase({*group.refill, &group});
  group.refill = refill > now_ ? std::optional(refill) : std::nullopt;
  if (group.refill) refilling_.emplace(refill, &group);

  const bool is_ready = KeyRoom(group) > 0 && NextOf(group) != kNoNode;
  if (is_ready && !group.rank) {
    group.rank = config_.order == TaskOrder::kFair ? ++turns_ : -std::int64_t{group.priority};
    group.ready_since = now_;
    ready_.emplace(*group.rank, &group);
  } else if (!is_ready && group.rank) {
    ready_.erase(*std::exchange(group.rank, std::nullopt));
  }

  if (group.size > 0 || group.running > 0 || group.refill || &group == only_group_) return;
  groups_.erase(groups_.find(*group.name));
  if (groups_.empty() && groups_.capacity() > kSpareNodes) groups_.rehash(0);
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
