#include "service/jobs/child_releaser.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "service/base/text.h"
#include "service/jobs/fork_results.h"
#include "service/jobs/job_store.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::milliseconds kPauseAfterRefusal(100);

void FailForRemovedHandler(const std::string& handler, ChildQueue& queue,
                           ChildReleaser::FindFork find) {
  while (const std::optional<ChildQueue::Place> place = queue.Take(kNoLimit)) {
    if (Fork* const fork = find(place->parent))
      fork->Fail(
          InvalidFork("the fork names handler " + Quoted(handler) + ", which has been removed"));
  }
}

}  // namespace

void ChildReleaser::AddReady(Fork& fork) {
  for (const int position : fork.TakeReady())
    queues_[fork.KindOf(position)].Add(fork.root_id(), {fork.number(), position});
}

void ChildReleaser::Note(Fork& fork, const ForkStore::Child& child) {
  const bool was_active = fork.member(child.position).phase == Fork::Phase::kActive;
  fork.Note(child);
  if (child.state == TaskState::kRefused) paused_until_ = After(kPauseAfterRefusal);
  if (was_active == (fork.member(child.position).phase == Fork::Phase::kActive)) return;
  ChildQueue& queue = queues_[fork.KindOf(child.position)];
  was_active ? queue.CountInactive(fork.root_id()) : queue.CountActive(fork.root_id());
}

bool ChildReleaser::has_waiting() const {
  return std::ranges::any_of(queues_, [](const auto& queue) { return queue.second.has_waiting(); });
}

absl::StatusOr<std::int64_t> ChildReleaser::Release(const Pools& pools, FindFork find) {
  std::erase_if(queues_, [](const auto& queue) { return queue.second.empty(); });
  if (Clock::now() < paused_until_) return 0;
  std::vector<const ChildQueue::Kind*> kinds;
  for (const auto& [kind, queue] : queues_) {
    if (queue.has_waiting()) kinds.push_back(&kind);
  }
  std::ranges::rotate(
      kinds, std::ranges::find_if(kinds, [this](auto* kind) { return last_served_ < *kind; }));
  Batch batch;
  absl::Status read;
  for (const ChildQueue::Kind* kind : kinds) {
    if (read.ok() && batch.bytes < JobStore::kBatchBytes)
      read = TakeFrom(*kind, pools, find, batch);
  }
  const std::int64_t count = std::ssize(batch.places);
  if (count > 0) RETURN_IF_ERROR(Insert(std::move(batch), find));
  RETURN_IF_ERROR(read);
  return count;
}

absl::StatusOr<ChildQueue::PoolState*> ChildReleaser::StateOf(Pool& pool, Batch& batch) {
  if (batch.pools.contains(&pool)) return &batch.pools.at(&pool);
  ASSIGN_OR_RETURN(const ForkStore::Load load, store_.ReadLoad(pool));
  ChildQueue::PoolState& state = batch.pools[&pool] = {pool.config(), load};
  const std::shared_ptr<const Pool::Routes> routes = pool.routes();
  for (const auto& [kind, queue] : queues_) {
    if (!kind.is_delayed && routes->contains(kind.handler))
      state.active_children += queue.active_count();
  }
  return &state;
}

absl::Status ChildReleaser::TakeFrom(const ChildQueue::Kind& kind, const Pools& pools,
                                     FindFork find, Batch& batch) {
  ChildQueue& queue = queues_.at(kind);
  const auto target = FindRoute(pools, kind.handler);
  if (!target.ok()) {
    FailForRemovedHandler(kind.handler, queue, find);
    return absl::OkStatus();
  }
  const auto& [pool, route] = *target;
  ASSIGN_OR_RETURN(ChildQueue::PoolState* const state, StateOf(*pool, batch));
  const ChildQueue::Room room = queue.Measure(kind, *state, route->handler->width(), Clock::now());
  const absl::Time now = clock_.WallTime();
  std::int64_t count = 0;
  while (count < room.count && batch.bytes < JobStore::kBatchBytes) {
    const std::optional<ChildQueue::Place> place = queue.Take(room.tree_limit);
    if (!place) break;
    Fork* const fork = find(place->parent);
    if (fork == nullptr || !fork->MayRelease(place->position)) continue;
    absl::StatusOr<std::optional<Request>> request = RequestAt(*fork, place->position, now, store_);
    if (!request.ok()) queue.Add(fork->root_id(), *place);
    RETURN_IF_ERROR(request.status());
    if (!*request) continue;
    fork->Note({place->parent, place->position});
    queue.CountActive(fork->root_id());
    if (const std::optional<int> next = fork->NextOfKind(place->position))
      queue.Add(fork->root_id(), {place->parent, *next});
    ++count;
    batch.bytes += (*request)->size();
    batch.places.push_back(*place);
    batch.children.push_back({pool, route, **std::move(request), !fork->Needs(kind.handler)});
  }
  if (count > 0) last_served_ = kind;
  if (kind.is_delayed) return absl::OkStatus();
  state->load.queued += count;
  state->active_children += count;
  return absl::OkStatus();
}

absl::Status ChildReleaser::Insert(Batch batch, FindFork find) {
  ASSIGN_OR_RETURN(const auto numbers, store_.Insert(std::move(batch.children)));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto [parent, position] = batch.places[i];
    Fork& fork = *find(parent);
    const absl::Status& status = numbers[i].status();
    if (!status.ok() && ReasonOf(status) == Reason::kPoolShutDown)
      fork.Fail({FailureReason::kShutdown, "a child cannot start: " + MessageOf(status)});
    Note(fork, {parent, position, numbers[i].value_or(0),
                status.ok() ? TaskState::kQueued : TaskState::kRefused});
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
