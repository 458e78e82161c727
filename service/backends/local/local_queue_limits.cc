// What holds a queued task back, or refuses a new one.

#include <algorithm>

#include "service/backends/local/local_queue.h"
#include "service/backends/local/local_task.h"

namespace threadmill::service {

namespace {

// The longest wait is sought among this many of the groups that are next.
constexpr int kSampledGroups = 64;

}  // namespace

void LocalQueue::Configure(const PoolConfig& config) {
  const bool moves_groups = config.key_max_running != config_.key_max_running ||
                            config.key_rate_per_second != config_.key_rate_per_second ||
                            config.keys != config_.keys;
  const bool changes_clients = config.shares != config_.shares;
  now_ = clock_.Now();
  if (ReleasesTasks(config_, config)) released_at_ = now_;
  config_ = config;
  if (moves_groups) PlaceAll();
  if (changes_clients) {
    queued_by_client_.clear();
    for (const auto& [client, share] : config.shares.by_client) queued_by_client_[client] = 0;
    for (const Node& node : nodes_) {
      if (node.task) CountForClient(node, +1);
    }
  }
  UpdateHasLimits();
}

void LocalQueue::CountForClient(const Node& node, int change) {
  if (queued_by_client_.empty()) return;
  const auto found = queued_by_client_.find(node.task->request().key);
  if (found != queued_by_client_.end()) found->second += change;
}

std::int64_t LocalQueue::CountExempt() const {
  std::int64_t count = 0;
  for (const auto& [client, queued] : queued_by_client_)
    count += std::max<std::int64_t>(queued - config_.QueueShareOf(client), 0);
  return count;
}

void LocalQueue::OnGateChanged(const std::shared_ptr<HandlerGate>& gate) {
  if (std::ranges::count(gates_, gate, &WatchedGate::gate) == 0) gates_.push_back({gate});
  UpdateHasLimits();
}

void LocalQueue::OnTimer() {
  timer_due_ = kNever;
  UpdateHasLimits();
}

void LocalQueue::UpdateHasLimits() {
  Refresh();
  std::erase_if(gates_, [](const WatchedGate& watched) {
    return !watched.is_held && !watched.gate->is_breaker_open();
  });
  has_limits_ = config_.order == TaskOrder::kFair || config_.limits_starts() ||
                config_.has_clients() || config_.max_queue_delay > Duration() || !gates_.empty();
}

void LocalQueue::OnResumed(const std::string& key) {
  ++running_;
  if (config_.order != TaskOrder::kFair) return;
  Group& group = GroupNamed(key);
  ++group.running;
  Place(group);
}

void LocalQueue::OnEnded(const std::string& key) {
  if (config_.order != TaskOrder::kFair) return;
  Group& group = groups_.at(key);
  --group.running;
  now_ = clock_.Now();
  Place(group);
}

void LocalQueue::Refresh() {
  now_ = clock_.Now();
  bool gate_moved = false;
  for (WatchedGate& watched : gates_) {
    const Deadline end = watched.gate->held_until();
    gate_moved |= std::exchange(watched.is_held, end > now_) != (end > now_);
    if (watched.is_held) SetTimer(end);
  }
  if (gate_moved) PlaceAll();
  while (!refilling_.empty() && refilling_.begin()->first <= now_)
    Place(*refilling_.begin()->second);

  if (!refilling_.empty()) SetTimer(refilling_.begin()->first);
  const Deadline token = bucket_.NextToken(config_.pool_rate());
  if (!ready_.empty() && token > now_) SetTimer(token);
}

void LocalQueue::SetTimer(Deadline due) {
  if (due >= timer_due_) return;
  clock_.Cancel(timer_);
  timer_due_ = due;
  timer_ = clock_.Schedule(due, on_timer_);
}

bool LocalQueue::IsHeld(const Route& route) const {
  return std::ranges::any_of(gates_, [&route](const WatchedGate& watched) {
    return watched.is_held && watched.gate == route.gate;
  });
}

std::int64_t LocalQueue::PoolRoom() const {
  return std::min(RoomUnder(config_.max_running, running_),
                  bucket_.Count(config_.pool_rate(), now_));
}

std::int64_t LocalQueue::KeyRoom(const Group& group) const {
  const KeyLimits limits = LimitsOf(group);
  return std::min(RoomUnder(limits.max_running, group.running),
                  group.bucket.Count(limits.rate, now_));
}

LimitUsage LocalQueue::UsageOf(const std::string& key) const {
  LimitUsage usage = {.now = clock_.Now(), .running = running_, .bucket = bucket_, .key = key};
  if (const auto found = groups_.find(key); found != groups_.end()) {
    usage.key_running = found->second.running;
    usage.key_bucket = found->second.bucket;
  }
  return usage;
}

std::int64_t LocalQueue::CountStartable(std::int64_t most) {
  Refresh();
  most = std::min(most, PoolRoom());
  std::int64_t count = 0;
  for (auto next = ready_.begin(); next != ready_.end() && count < most; ++next) {
    std::int64_t tasks = 0;
    for (const Lane& lane : next->second->lanes) {
      if (!IsHeld(*lane.route)) tasks += lane.route->gate->is_breaker_open() ? 1 : lane.size;
    }
    count += std::min(tasks, KeyRoom(*next->second));
  }
  return std::min(count, most);
}

Deadline LocalQueue::NextStart() {
  const bool is_held = has_limits_ && size_ > 0 && running_ == 0 && CountStartable(1) == 0;
  return is_held ? timer_due_ : clock_.Now();
}

bool LocalQueue::WouldStart(Task& entry, std::int64_t others) {
  Refresh();
  if (PoolRoom() <= others || IsHeld(*AttemptEntry::In(entry).route)) return false;
  if (config_.order != TaskOrder::kFair) return true;
  const auto found = groups_.find(*AttemptEntry::In(entry).key);
  return found == groups_.end() || KeyRoom(found->second) > found->second.size;
}

bool LocalQueue::WouldGoFirst(Task& /*entry*/) {
  return config_.order == TaskOrder::kLifo ||
         (config_.order == TaskOrder::kPriority && ready_.lower_bound(1) == ready_.begin());
}

// Tasks that a free thread is about to take are as good as running.
absl::Status LocalQueue::CheckKeyAndShare(const std::string& key, std::int64_t threads) {
  const std::int64_t max_queued = config_.LimitsOf(key).max_queued;
  if (const auto found = max_queued > 0 ? groups_.find(key) : groups_.end();
      found != groups_.end() && found->second.size >= max_queued) {
    const Group& group = found->second;
    const std::int64_t starting = CountStartable(threads);
    if (group.size - std::min(starting, KeyRoom(group)) >= max_queued)
      return KeyFull(pool_, key, max_queued);
  }
  const auto client = queued_by_client_.find(key);
  if (client == queued_by_client_.end()) return absl::OkStatus();
  const std::int64_t share = config_.QueueShareOf(key);
  const bool has_room = client->second < share || client->second - CountStartable(threads) < share;
  return has_room ? absl::OkStatus() : QueueShareFull(pool_, key, share);
}

absl::Status LocalQueue::Check(Task& entry, std::int64_t threads) {
  const std::string& key = *AttemptEntry::In(entry).key;
  RETURN_IF_ERROR(CheckKeyAndShare(key, threads));
  if (config_.max_queue_delay == Duration() || !AttemptEntry::In(entry).may_be_shed)
    return absl::OkStatus();
  Refresh();
  const std::int64_t depth = shedder_.Update(now_, Sample(), config_.max_queue_delay);
  const auto client = queued_by_client_.find(key);
  const bool has_room = client == queued_by_client_.end()
                            ? size_ < depth
                            : client->second < config_.SheddingShareOf(key, depth);
  return has_room ? absl::OkStatus() : QueueDelay(pool_, config_.max_queue_delay);
}

// A task's wait begins when its pool, its key and its handler last stopped holding it.
QueueSample LocalQueue::Sample() const {
  QueueSample sample = {
      .departures = static_cast<std::int64_t>(last_serial_ - first_serial_) - size_,
      .has_held_tasks = config_.paused || config_.limits_starts_of_keys() || !gates_.empty()};
  auto next = ready_.begin();
  for (int seen = 0; !config_.paused && seen < kSampledGroups && next != ready_.end();
       ++seen, ++next) {
    const Group& group = *next->second;
    for (const Lane& lane : group.lanes) {
      if (lane.route->gate->is_limiting(now_)) continue;
      const Deadline since = std::max({nodes_[lane.tasks.first].queued_at, released_at_,
                                       group.ready_since, lane.route->gate->released_at()});
      sample.wait = std::max<Duration>(sample.wait, now_ - since);
    }
  }
  return sample;
}

}  // namespace threadmill::service
