#include "service/jobs/fork_runner.h"

#include <algorithm>
#include <chrono>

#include "service/base/backoff.h"
#include "service/base/text.h"
#include "service/jobs/fork_results.h"
#include "service/jobs/job_store.h"

namespace threadmill::service {
namespace {

// Children that end this close together share a step.
constexpr std::chrono::milliseconds kStepSpacing(1);
// Nothing says when a queued child starts. So while children wait for room, the runner looks again
// after this pause, which doubles.
constexpr std::chrono::milliseconds kFirstLook(2);
constexpr std::chrono::milliseconds kPauseAfterError(100);

}  // namespace

ForkRunner::ForkRunner(ForkStore& store, const BackendContext& context,
                       std::function<Pools()> pools)
    : store_(store),
      context_(context),
      pools_(std::move(pools)),
      subscription_(context.events, {Event::kConfigApplied, Event::kPoolChanged},
                    [this] { Wake(); }) {}

Deadline ForkRunner::Step() {
  if (Clock::now() < next_step_) return next_step_;
  Pools pools = pools_();
  std::erase_if(pools, [this](auto& pool) { return pool->config()->shared != store_.is_shared(); });
  const absl::StatusOr<bool> has_more = Advance(pools);
  next_step_ = After(has_more.ok() ? kStepSpacing : kPauseAfterError);
  if (has_more.value_or(true)) return next_step_;
  if (std::ranges::any_of(queues_, [](const auto& queue) { return queue.second.has_waiting(); }))
    return After(Backoff(kFirstLook, kPollInterval, ++idle_steps_));
  return store_.is_shared() ? After(kPollInterval) : kNever;
}

absl::StatusOr<bool> ForkRunner::Advance(const Pools& pools) {
  ASSIGN_OR_RETURN(const ForkStore::News news, store_.Read(pools));
  Apply(news, pools);
  ASSIGN_OR_RETURN(const bool has_unsettled, SettleChanged(pools));
  if (!news.may_insert || Clock::now() < next_insert_) return has_unsettled;
  ASSIGN_OR_RETURN(const bool has_unreleased, ReleaseChildren(pools));
  return has_unreleased || !changed_.empty();
}

void ForkRunner::Apply(const ForkStore::News& news, const Pools& pools) {
  if (news.starts_over) {
    forks_.clear();
    changed_.clear();
    active_.clear();
    queues_.clear();
  }
  for (const ForkStore::Parent& parent : news.parents) {
    forks_.try_emplace(parent.number, parent, context_.budget);
    changed_.insert(parent.number);
  }
  for (const std::int64_t parent : news.cancelled) {
    if (!forks_.contains(parent)) continue;
    forks_.at(parent).fork.Cancel();
    changed_.insert(parent);
  }
  for (const ForkStore::Child& child : news.children) {
    const auto found = forks_.find(child.parent);
    if (found == forks_.end()) continue;
    Fork& fork = found->second.fork;
    // An earlier runner released it.
    const bool is_new = fork.member(child.position).phase == Fork::Phase::kUnreleased;
    if (is_new && !IsFinal(child.state)) {
      const auto target = FindRoute(pools, fork.plan().tasks[child.position].request.handler);
      const Active active = {&queues_[{target.ok() ? target->first->name() : "", fork.client()}],
                             child.state == TaskState::kScheduled};
      active.queue->CountActive(fork.root_id(), active.is_delayed);
      active_.emplace(std::pair(child.parent, child.position), active);
    }
    Note(fork, child);
  }
}

void ForkRunner::Note(Fork& fork, const ForkStore::Child& child) {
  fork.Note(child);
  if (fork.member(child.position).phase == Fork::Phase::kActive) return;
  if (const auto active = active_.extract({child.parent, child.position}))
    active.mapped().queue->CountInactive(fork.root_id(), active.mapped().is_delayed);
  if (child.state == TaskState::kRefused) next_insert_ = After(kPauseAfterError);
  changed_.insert(child.parent);
}

absl::StatusOr<bool> ForkRunner::SettleChanged(const Pools& pools) {
  std::vector<std::int64_t> unwanted;
  std::vector<std::pair<std::int64_t, Children>> counts;
  std::vector<std::int64_t> over;
  for (const std::int64_t parent : changed_) {
    Fork& fork = forks_.at(parent).fork;
    for (const int position : fork.TakeReady()) Enqueue(fork, position, pools);
    std::ranges::copy(fork.TakeUnwanted(), std::back_inserter(unwanted));
    if (fork.is_over()) {
      over.push_back(parent);
    } else if (const std::optional<Children> children = fork.TakeCounts()) {
      counts.emplace_back(parent, *children);
    }
  }
  changed_ = {over.begin(), over.end()};
  if (!unwanted.empty()) RETURN_IF_ERROR(store_.Cancel(unwanted));
  if (!counts.empty()) RETURN_IF_ERROR(store_.ShowCounts(counts));
  if (over.empty()) return false;

  std::vector<ForkStore::End> ends;
  std::int64_t bytes = 0;
  for (const std::int64_t parent : over) {
    if (std::ssize(ends) == JobStore::kBatchCount || bytes >= JobStore::kBatchBytes) break;
    ASSIGN_OR_RETURN(ForkStore::End end, EndOf(forks_.at(parent).fork, store_));
    bytes += std::ssize(end.outcome.output) + std::ssize(end.outcome.rerun_plan);
    ends.push_back(std::move(end));
  }
  over.resize(ends.size());
  RETURN_IF_ERROR(store_.EndParents(std::move(ends)));
  for (const std::int64_t parent : over) {
    forks_.erase(parent);
    changed_.erase(parent);
  }
  return !changed_.empty();
}

void ForkRunner::Enqueue(Fork& fork, int position, const Pools& pools) {
  const std::string& handler = fork.plan().tasks[position].request.handler;
  if (const auto target = FindRoute(pools, handler); target.ok())
    return queues_[{target->first->name(), fork.client()}].Add(fork.root_id(),
                                                               {fork.number(), position});
  fork.Fail(InvalidFork("the fork names handler " + Quoted(handler) + ", which has been removed"));
  changed_.insert(fork.number());
}

absl::StatusOr<ChildQueue::Room> ForkRunner::MeasureRoom(const QueueName& name,
                                                         const Pools& pools) {
  // A pool that has been removed comes before a new one of the same name.
  const auto pool = std::ranges::find(pools.rbegin(), pools.rend(), name.first, &Pool::name);
  // Its children move to their handlers' new pools.
  if (pool == pools.rend()) return ChildQueue::Room{kNoLimit, kNoLimit};
  ASSIGN_OR_RETURN(const ForkStore::Load load, store_.ReadLoad(**pool));
  int width = 1;
  const std::shared_ptr<const Pool::Routes> routes = (*pool)->routes();
  for (const auto& [handler, route] : *routes) width = std::max(width, route->handler->width());
  return queues_.at(name).Measure(*(*pool)->config(), name.second, load, width, Clock::now());
}

absl::StatusOr<bool> ForkRunner::ReleaseChildren(const Pools& pools) {
  Release release;
  absl::Status read;
  for (auto& [name, queue] : queues_) {
    if (!queue.has_waiting() || !read.ok()) continue;
    const absl::StatusOr<ChildQueue::Room> room = MeasureRoom(name, pools);
    read = room.status();
    const std::int64_t before = std::ssize(release.places);
    while (read.ok() && std::ssize(release.places) - before < room->count &&
           release.bytes < JobStore::kBatchBytes) {
      const std::optional<ChildQueue::Place> place = queue.Take(room->tree_limit);
      if (!place) break;
      read = Prepare(*place, name, pools, release);
    }
  }
  if (!release.places.empty()) {
    idle_steps_ = 0;
    ASSIGN_OR_RETURN(const auto numbers, store_.Insert(std::move(release.children)));
    for (std::size_t i = 0; i < numbers.size(); ++i) OnInserted(release.places[i], numbers[i]);
  }
  RETURN_IF_ERROR(read);
  return release.bytes >= JobStore::kBatchBytes;
}

absl::Status ForkRunner::Prepare(ChildQueue::Place place, const QueueName& name, const Pools& pools,
                                 Release& release) {
  const auto found = forks_.find(place.parent);
  if (found == forks_.end() || !found->second.fork.MayRelease(place.position))
    return absl::OkStatus();
  Fork& fork = found->second.fork;
  const auto target = FindRoute(pools, fork.plan().tasks[place.position].request.handler);
  if (!target.ok() || target->first->name() != name.first) {
    Enqueue(fork, place.position, pools);
    return absl::OkStatus();
  }
  ChildQueue& queue = queues_.at(name);
  auto request = RequestAt(fork, place.position, context_.clock.WallTime(), store_);
  if (!request.ok()) queue.Add(fork.root_id(), place);
  if (fork.is_stopped()) changed_.insert(place.parent);
  if (!request.ok() || !*request) return request.status();

  const Active active = {&queue, (*request)->delay > Duration()};
  queue.CountActive(fork.root_id(), active.is_delayed);
  active_.emplace(std::pair(place.parent, place.position), active);
  fork.Note({place.parent, place.position});
  if (const std::optional<int> next = fork.NextOfHandler(place.position))
    queue.Add(fork.root_id(), {place.parent, *next});
  release.bytes += (*request)->size();
  release.places.push_back(place);
  release.children.push_back({target->first, target->second, **std::move(request)});
  return absl::OkStatus();
}

void ForkRunner::OnInserted(ChildQueue::Place place, const absl::StatusOr<std::int64_t>& number) {
  Fork& fork = forks_.at(place.parent).fork;
  if (number.ok()) return fork.Note({place.parent, place.position, *number});
  if (ReasonOf(number.status()) == Reason::kPoolShutDown)
    fork.Fail({FailureReason::kShutdown, "a child cannot start: " + MessageOf(number.status())});
  Note(fork, {place.parent, place.position, 0, TaskState::kRefused});
}

}  // namespace threadmill::service
