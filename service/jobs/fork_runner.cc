#include "service/jobs/fork_runner.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "service/base/backoff.h"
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
// About what the runner holds for each task of a plan, beside its bytes.
constexpr std::int64_t kPlannedTaskOverhead = 512;

}  // namespace

ForkRunner::Entry::Entry(const ForkStore::Parent& parent, Budget& budget)
    : fork(parent),
      charge(budget.Hold(
          std::ssize(*parent.plan) + (kPlannedTaskOverhead * std::ssize(fork.plan().tasks)),
          parent.client)) {}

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
  const bool has_failed = !Advance(pools).ok();
  next_step_ = After(has_failed ? kPauseAfterError : kStepSpacing);
  if (has_failed || !changed_.empty()) return next_step_;
  if (releaser_.has_waiting()) return After(Backoff(kFirstLook, kPollInterval, ++idle_steps_));
  return store_.is_shared() ? After(kPollInterval) : kNever;
}

absl::Status ForkRunner::Advance(const Pools& pools) {
  ASSIGN_OR_RETURN(const ForkStore::News news, store_.Read(pools));
  Apply(news, pools);
  RETURN_IF_ERROR(ReviewChanged());
  RETURN_IF_ERROR(EndChanged());
  if (!news.may_insert) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::int64_t released,
      releaser_.Release(pools, [this](std::int64_t parent) { return Change(parent); }));
  if (released > 0) idle_steps_ = 0;
  return absl::OkStatus();
}

Fork* ForkRunner::Change(std::int64_t parent) {
  const auto found = forks_.find(parent);
  if (found == forks_.end()) return nullptr;
  changed_.insert(parent);
  return &found->second.fork;
}

void ForkRunner::Apply(const ForkStore::News& news, const Pools& pools) {
  if (news.starts_over) {
    forks_.clear();
    changed_.clear();
    releaser_.Clear();
  }
  for (const ForkStore::Parent& parent : news.parents) {
    const Fork& fork =
        forks_.try_emplace(parent.number, parent, context_.budget).first->second.fork;
    if (news.may_insert) store_.ReservePools(parent.number, fork.plan(), pools);
    changed_.insert(parent.number);
  }
  for (const std::int64_t parent : news.cancelled) {
    if (Fork* const fork = Change(parent)) fork->Cancel();
  }
  for (const ForkStore::Child& child : news.children) {
    if (Fork* const fork = Change(child.parent)) releaser_.Note(*fork, child);
  }
}

absl::Status ForkRunner::ReviewChanged() {
  std::vector<std::int64_t> unwanted;
  std::vector<std::pair<std::int64_t, Children>> counts;
  for (const std::int64_t parent : std::exchange(changed_, {})) {
    Fork& fork = forks_.at(parent).fork;
    releaser_.AddReady(fork);
    std::ranges::copy(fork.TakeUnwanted(), std::back_inserter(unwanted));
    if (fork.is_over()) {
      changed_.insert(parent);
    } else if (const std::optional<Children> children = fork.TakeCounts()) {
      counts.emplace_back(parent, *children);
    }
  }
  if (!unwanted.empty()) RETURN_IF_ERROR(store_.Cancel(unwanted));
  return counts.empty() ? absl::OkStatus() : store_.ShowCounts(counts);
}

absl::Status ForkRunner::EndChanged() {
  if (changed_.empty()) return absl::OkStatus();
  std::vector<ForkStore::End> ends;
  std::int64_t bytes = 0;
  for (const std::int64_t parent : changed_) {
    if (std::ssize(ends) == JobStore::kBatchCount || bytes >= JobStore::kBatchBytes) break;
    ASSIGN_OR_RETURN(ForkStore::End end, EndOf(forks_.at(parent).fork, store_));
    bytes += std::ssize(end.outcome.output) + std::ssize(end.outcome.rerun_plan);
    ends.push_back(std::move(end));
  }
  std::size_t count = ends.size();
  RETURN_IF_ERROR(store_.EndParents(std::move(ends)));
  while (count-- > 0) forks_.erase(changed_.extract(changed_.begin()).value());
  return absl::OkStatus();
}

}  // namespace threadmill::service
