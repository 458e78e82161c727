#include "service/backends/postgres/claiming/dequeuer.h"

#include <algorithm>
#include <chrono>
#include <ranges>

#include "service/backends/postgres/claiming/prefetch_window.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kMostArrivals = 20'000;  // For one statement.
constexpr std::int64_t kMostSpare = 65'536;
constexpr std::int64_t kMostBytesAhead = 16 * kMiB;  // Of the requests in one claim.
constexpr std::int64_t kSampledTasks = 64;
// Under a high rate, tokens are claimed a few at a time.
constexpr std::chrono::milliseconds kShortestPause(2);

std::vector<QueueEntry> AsStored(const std::vector<QueueIndex::Entry>& entries) {
  std::vector<QueueEntry> stored(entries.size());
  std::ranges::transform(entries, stored.begin(), &QueueIndex::Entry::stored);
  return stored;
}

// A task that has lost a lease is never claimed ahead, where one that crashes replicas would take
// many others with it each time. Nor is one that could expire while it waits.
bool MayWait(const StillQueued& task, Deadline now) {
  return !task.has_lost_lease && (!task.expire_time || AsDeadline(*task.expire_time) >
                                                           now + 2 * PrefetchWindow::kLongestWait);
}

}  // namespace

void Dequeuer::Configure() {
  const std::shared_ptr<const Pool::Routes> routes = pool_.routes();
  const std::shared_ptr<const PoolConfig> before = std::exchange(config_, pool_.config());
  const auto names = std::views::keys(*routes);
  // Keys rest until times that follow from the rate. Claims without the lock commit in any order.
  if (index_ && session_number_ == connection_.session_number() &&
      std::ranges::equal(index_->handlers(), names) &&
      before->key_rate_per_second == config_->key_rate_per_second &&
      before->keys == config_->keys &&
      StartLimits::AreSet(*before) == StartLimits::AreSet(*config_)) {
    return;
  }
  index_.emplace(config_->order, std::set<std::string>(names.begin(), names.end()));
  limits_.emplace(pool_.name());
  session_number_ = connection_.session_number();
  first_arrival_ = last_arrival_ = 0;
}

// Tasks from SQL can be more than the pool would admit. Those are read as the index drains.
Pending<Arrival> Dequeuer::AskForArrivals() {
  const std::int64_t room =
      (2 * context_.replica.Get()->limits.pending_count) + kMostArrivals - index_->size();
  return ReadArrivals(connection_, pool_.name(), last_arrival_, room > 0 ? kMostArrivals : 0);
}

void Dequeuer::AddArrivals(const std::vector<Arrival>& arrivals) {
  for (const Arrival& task : arrivals) index_->Add(task);
  if (!arrivals.empty()) last_arrival_ = arrivals.back().arrival;
  has_read_all_ = std::ssize(arrivals) < kMostArrivals;
}

absl::Status Dequeuer::Prepare() {
  Configure();
  const Deadline sent = context_.clock.Now();
  if (StartLimits::AreSet(*config_)) connection_.Lock(LockKind::kClaims, pool_.name());
  Pending<Arrival> arrivals = AskForArrivals();
  RETURN_IF_ERROR(limits_->Read(connection_, *config_));
  asked_ = After(limits_->lock_wait(), sent);
  // The database read its clock between these two times. The offset moves only if it must, so that
  // the start times of successive claims keep their order.
  clock_offset_ = std::clamp<Duration>(clock_offset_, limits_->now() - context_.clock.Now(),
                                       limits_->now() - sent);
  AddArrivals(*arrivals.Get());
  return absl::OkStatus();
}

Dequeuer::Entries Dequeuer::FindCandidates(std::int64_t count,
                                           std::map<std::string, std::int64_t> handlers) {
  // Only in FIFO order can no task that has yet to be read come first.
  if (count <= 0 || (!has_read_all_ && config_->order != TaskOrder::kFifo)) return {};
  for (auto& [name, most] : handlers) most += spare_;
  const auto key_room = [&](const std::string& key) {
    const std::int64_t room = std::min(limits_->KeyRoom(key), count);
    return room == 0 ? 0 : room + spare_;
  };
  return index_->Front(count + spare_, std::move(handlers), key_room, limits_->now());
}

absl::StatusOr<std::vector<StillQueued>> Dequeuer::LockCandidates(Entries& candidates,
                                                                  std::int64_t count) {
  if (candidates.empty()) return std::vector<StillQueued>();
  // A key's limits may rule out a task that was locked, so then all candidates are.
  if (config_->limits_starts_of_keys()) count = std::ssize(candidates);
  Pending<StillQueued> locking = LockQueued(connection_, AsStored(candidates), count);
  if (config_->limits_rates_of_keys()) {
    std::vector<std::string> keys;
    for (const QueueIndex::Entry& entry : candidates) keys.push_back(*entry.key->name);
    RETURN_IF_ERROR(limits_->ReadKeyRates(connection_, keys));
  }
  ASSIGN_OR_RETURN(std::vector<StillQueued> locked, locking.Get());
  if (std::ssize(locked) == count) candidates.resize(locked.back().index + 1);
  return locked;
}

absl::StatusOr<Claimed> Dequeuer::ClaimAndCommit(Transaction& transaction, ClaimRequest wanted,
                                                 absl::FunctionRef<bool(std::int64_t)> is_held) {
  wanted.count = std::min(wanted.count, limits_->room());
  Entries candidates = FindCandidates(wanted.count, wanted.handlers);
  const auto held_count = static_cast<std::int64_t>(
      std::erase_if(candidates, [&](const auto& entry) { return is_held(entry.number); }));

  ASSIGN_OR_RETURN(const std::vector<StillQueued> locked, LockCandidates(candidates, wanted.count));
  // These have left the queue, or another session has them locked and may yet leave them there.
  Entries missed;
  for (std::size_t i = 0, next = 0; i < candidates.size(); ++i) {
    if (next < locked.size() && locked[next].index == i) {
      ++next;
    } else {
      missed.push_back(candidates[i]);
    }
  }

  bool has_more = !has_read_all_;
  std::vector<RowAddress> addresses;
  std::vector<std::int64_t> numbers;
  std::vector<std::int64_t> resumed;
  for (const StillQueued* task : Choose(candidates, locked, wanted, has_more)) {
    addresses.push_back(task->address);
    numbers.push_back(candidates[task->index].number);
    if (task->has_started) resumed.push_back(numbers.back());
    index_->Remove(candidates[task->index]);
    transaction.CountClaim(pool_.name(), task->client);
  }
  std::optional<Pending<StillQueued>> still_queued;
  std::optional<Pending<TaskRow>> rows;
  std::optional<Pending<TaskRow>> earlier;
  if (!missed.empty()) still_queued = ReadQueued(connection_, AsStored(missed));
  if (!resumed.empty()) earlier = ResumeAttempts(connection_, resumed);
  if (!numbers.empty()) {
    rows =
        ClaimTasks(connection_, addresses, {pool_.name(), context_.instance, context_.config.lease},
                   config_->is_remote());
  }
  limits_->Store(connection_);
  RETURN_IF_ERROR(transaction.Commit());

  Claimed claimed;
  if (rows)
    claimed.tasks =
        Arrange(numbers, *rows->Get(), earlier ? *earlier->Get() : std::vector<TaskRow>());
  const std::int64_t departed = still_queued ? RemoveDeparted(missed, *still_queued->Get()) : 0;
  const std::int64_t miss_count = std::ssize(missed) + held_count;
  has_more |= miss_count > spare_ && (departed > 0 || spare_ < kMostSpare);
  spare_ = std::min(2 * miss_count, kMostSpare);
  SetTimes(claimed, has_more);
  return claimed;
}

std::vector<const StillQueued*> Dequeuer::Choose(const Entries& candidates,
                                                 const std::vector<StillQueued>& locked,
                                                 ClaimRequest& wanted, bool& has_rested_key) {
  std::vector<const StillQueued*> chosen;
  const Deadline now = limits_->now();
  std::int64_t bytes = 0;
  for (const StillQueued& task : locked) {
    bytes += task.size;
    const QueueIndex::Entry& entry = candidates[task.index];
    const std::string& key = *entry.key->name;
    // No later task is claimed either, or this one would never get a thread.
    const bool has_no_place =
        std::ssize(chosen) >= wanted.free &&
        (bytes > kMostBytesAhead || !wanted.quick_handlers.contains(*entry.handler) ||
         !MayWait(task, now));
    if (has_no_place || std::ssize(chosen) == wanted.count) break;
    std::int64_t& handler_room = wanted.handlers[*entry.handler];
    if (handler_room == 0) continue;
    if (limits_->TryStart(key)) {
      --handler_room;
      chosen.push_back(&task);
    } else if (limits_->NextToken(key) > now) {
      has_rested_key |= entry.key->turn != 0;
    } else {
      continue;  // A key at its cap keeps its turn.
    }
    if (config_->order == TaskOrder::kFair)
      index_->EndTurn(*entry.key, limits_->NextToken(key), now);
  }
  return chosen;
}

std::int64_t Dequeuer::RemoveDeparted(const Entries& entries,
                                      const std::vector<StillQueued>& still_queued) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!std::ranges::binary_search(still_queued, i, {}, &StillQueued::index))
      index_->Remove(entries[i]);
  }
  return std::ssize(entries) - std::ssize(still_queued);
}

void Dequeuer::SetTimes(Claimed& claimed, bool has_more) {
  const Deadline now = limits_->now();
  const Deadline next = limits_->NextToken() > now ? limits_->NextToken()
                        : has_more                 ? now
                        : limits_->room() > 0      ? index_->next_return()
                                                   : kNever;
  if (next != kNever) {
    claimed.try_again_at =
        next <= now ? asked_ : After(std::max<Duration>(next - now, kShortestPause), asked_);
  }
  const double fastest = std::max(config_->rate, config_->HighestKeyLimits().rate.per_second);
  if (claimed.tasks.empty() || fastest == 0) return;
  claimed.start_by = After(usual_latency_ + TokenBucket::MostLateness(fastest), asked_);
  usual_latency_ += (context_.clock.Now() - asked_ - usual_latency_) / 8;
}

absl::StatusOr<LimitUsage> Dequeuer::ReadUsage() {
  Configure();
  RETURN_IF_ERROR(limits_->Read(connection_, *config_));
  if (config_->limits_rates_of_keys()) RETURN_IF_ERROR(limits_->ReadKeyRates(connection_, {""}));
  return limits_->UsageOf("");
}

absl::StatusOr<Duration> Dequeuer::ReadLongestWait(
    const std::map<std::string, Duration>& handlers) {
  do {
    ASSIGN_OR_RETURN(const std::vector<Arrival> arrivals, AskForArrivals().Get());
    AddArrivals(arrivals);
  } while (!has_read_all_);
  const Deadline now = limits_->now();
  for (std::int64_t count = kSampledTasks;; count = std::min(2 * count, kMostSpare)) {
    std::map<std::string, std::int64_t> counts;
    for (const auto& [name, since] : handlers) counts[name] = count;
    const Entries front = FindCandidates(count, std::move(counts));
    if (front.empty()) return Duration();
    ASSIGN_OR_RETURN(const auto still_queued, ReadQueued(connection_, AsStored(front)).Get());
    Duration longest = {};
    for (const StillQueued& task : still_queued) {
      const QueueIndex::Entry& entry = front[task.index];
      const Duration wait = now - std::max(AsDeadline(task.due_time), entry.key->held_until);
      longest = std::max(longest, std::min(wait, handlers.at(*entry.handler)));
    }
    RemoveDeparted(front, still_queued);
    if (!still_queued.empty()) return longest;
  }
}

absl::StatusOr<Duration> Dequeuer::ReadOldestAge() {
  ASSIGN_OR_RETURN(const OldestQueued oldest,
                   ReadOldest(connection_, pool_.name(), first_arrival_).GetOne());
  first_arrival_ = std::max(first_arrival_, oldest.due_time ? oldest.arrival : last_arrival_);
  if (!oldest.due_time) return Duration();
  return std::max<Duration>(limits_->now() - AsDeadline(*oldest.due_time), {});
}

void Dequeuer::DropIfStale(std::int64_t depth) {
  if (index_->size() >= (2 * depth) + kMostArrivals) index_.reset();
}

}  // namespace threadmill::service::postgres
