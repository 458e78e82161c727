#include "service/backends/postgres/forks/fork_watch.h"

#include <algorithm>
#include <utility>

#include "service/base/background_loop.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kMostForksTaken = 256;
constexpr std::size_t kMostForkHints = 65'536;  // A poll finds the rest.
// A poll is followed by this many times as long without one.
constexpr int kPausePerPoll = 10;

std::shared_ptr<const ForkStore::SmallResult> SmallResultOf(const TaskRow& task) {
  using Result = ForkStore::SmallResult;
  if (task.state() != TaskState::kSucceeded || std::ssize(task.output) > Result::kLargestOutput)
    return nullptr;
  return std::make_shared<Result>(Result{task.key.ToId(), task.output});
}

}  // namespace

bool ForkWatch::OnHint(const Hint& hint) {
  if (hint.changed.empty() && hint.results.empty() && !hint.has_free_fork) return false;
  const Lock lock(mutex_);
  hints_.has_free_fork |= hint.has_free_fork;
  const std::size_t before = hints_.changed.size() + hints_.ended.size();
  if (!wants_hints_ || before >= kMostForkHints) return hint.has_free_fork;
  hints_.changed.insert(hints_.changed.end(), hint.changed.begin(), hint.changed.end());
  for (const std::shared_ptr<const TaskRow>& task : hint.results) {
    if (!task->request.lineage().has_parent()) continue;
    hints_.ended.push_back({.key = task->key,
                            .state = task->state(),
                            .lineage = {},
                            .has_forked = task->snapshot.output.children.has_value(),
                            .output_size = std::ssize(task->output),
                            .result = SmallResultOf(*task)});
  }
  return hint.has_free_fork || hints_.changed.size() + hints_.ended.size() > before;
}

absl::StatusOr<ForkStore::News> ForkWatch::Read(const std::set<std::string>& handlers) {
  // A fork that needs a handler which has gone is for another replica.
  if (!std::ranges::includes(handlers, handlers_) && has_forks()) Invalidate();
  if (handlers != handlers_) next_take_ = {};
  handlers_ = handlers;
  if (is_invalid_) RETURN_IF_ERROR(GiveUp());
  ForkStore::News news;
  if (absl::Status gathered = Gather(news); !gathered.ok()) {
    Invalidate();
    return gathered;
  }
  news.starts_over = std::exchange(has_started_over_, false);
  const Lock lock(mutex_);
  wants_hints_ = has_forks();
  return news;
}

absl::Status ForkWatch::GiveUp() {
  GiveUpForks(connection_, context_.instance);
  RETURN_IF_ERROR(connection_.Flush());
  if (has_forks()) context_.announce({.has_free_fork = true});
  parents_.clear();
  children_.clear();
  is_invalid_ = false;
  has_started_over_ = true;
  next_take_ = {};
  return absl::OkStatus();
}

absl::Status ForkWatch::Gather(ForkStore::News& news) {
  const Deadline began = Clock::now();
  Hints hints;
  {
    const Lock lock(mutex_);
    std::swap(hints, hints_);
    wants_hints_ = true;  // For the forks that it is about to take.
  }
  for (const Relative& task : hints.ended) Note(task, news);
  if (began >= next_renewal_) RETURN_IF_ERROR(Renew());
  if (began < next_poll_) {
    RETURN_IF_ERROR(Check(std::move(hints.changed), news));
  } else {
    std::vector<std::int64_t> all(parents_.begin(), parents_.end());
    for (const auto& [number, watched] : children_) all.push_back(number);
    RETURN_IF_ERROR(Check(std::move(all), news));
    next_poll_ =
        After(std::max<Duration>(kPollInterval, kPausePerPoll * (Clock::now() - began)), began);
  }
  if (handlers_.empty() || (!hints.has_free_fork && began < next_take_)) return absl::OkStatus();
  next_take_ = After(kPollInterval, began);
  return Take(news);
}

absl::Status ForkWatch::Renew() {
  next_renewal_ = After(context_.config.lease / 6);
  if (!has_forks()) return absl::OkStatus();
  const std::vector<std::int64_t> numbers(parents_.begin(), parents_.end());
  ASSIGN_OR_RETURN(
      const std::vector<std::int64_t> renewed,
      RenewForks(connection_, context_.instance, numbers, context_.config.lease).Get());
  if (renewed.size() == numbers.size()) return absl::OkStatus();
  return absl::AbortedError("another replica has taken a fork");
}

absl::Status ForkWatch::Take(ForkStore::News& news) {
  ASSIGN_OR_RETURN(
      std::vector<TakenFork> forks,
      TakeForks(connection_, context_.instance, handlers_, context_.config.lease, kMostForksTaken)
          .Get());
  if (forks.empty()) return absl::OkStatus();
  if (std::ssize(forks) == kMostForksTaken) context_.announce({.has_free_fork = true});
  std::map<std::int64_t, std::shared_ptr<const std::string>> plans;
  std::vector<std::int64_t> numbers;
  std::vector<std::int64_t> with_children;
  for (TakenFork& fork : forks) {
    if (parents_.contains(fork.number)) return absl::AbortedError("another replica has had a fork");
    plans[fork.number] = std::make_shared<std::string>(std::move(fork.plan));
    numbers.push_back(fork.number);
    if (fork.was_owned) with_children.push_back(fork.number);
  }
  ASSIGN_OR_RETURN(const std::vector<Relative> parents, ReadRelatives(connection_, numbers).Get());
  for (const Relative& task : parents) {
    const std::int64_t number = task.key.number;
    parents_.insert(number);
    news.parents.push_back({number, task.key.ToId(), task.lineage, plans.at(number), task.client});
    if (task.is_cancelling) news.cancelled.push_back(number);
  }
  if (with_children.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto children, ReadChildren(connection_, with_children).Get());
  for (const Relative& task : children) {
    AddChild(task.key, task.lineage);
    children_.at(task.key.number).child.state = TaskState::kRefused;  // So that any state is news.
    Note(task, news);
  }
  return absl::OkStatus();
}

// A task that was deleted counts as cancelled.
absl::Status ForkWatch::Check(std::vector<std::int64_t> numbers, ForkStore::News& news) {
  std::erase_if(numbers, [this](std::int64_t number) {
    return !children_.contains(number) && !parents_.contains(number);
  });
  if (numbers.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Relative> tasks, ReadRelatives(connection_, numbers).Get());
  std::set<std::int64_t> deleted(numbers.begin(), numbers.end());
  for (const Relative& task : tasks) {
    deleted.erase(task.key.number);
    Note(task, news);
  }
  for (const std::int64_t number : deleted)
    Note({{number}, TaskState::kCancelled, {}, "", /*is_cancelling=*/true}, news);
  return absl::OkStatus();
}

void ForkWatch::Note(const Relative& task, ForkStore::News& news) {
  const std::int64_t number = task.key.number;
  if (task.is_cancelling && parents_.contains(number)) news.cancelled.push_back(number);
  const auto found = children_.find(number);
  if (found == children_.end()) return;
  ForkStore::Child& child = found->second.child;
  const bool is_news = child.state != task.state || child.has_forked != task.has_forked;
  child.state = task.state;
  child.has_forked = task.has_forked;
  child.output_size = task.output_size;
  child.result = task.result;
  if (is_news) news.children.push_back(child);
  if (IsFinal(task.state)) children_.erase(found);
}

void ForkWatch::AddChild(const TaskKey& key, const Lineage& lineage) {
  children_[key.number] = {key.create_time,
                           {lineage.parent_number(), lineage.position, key.number}};
}

std::optional<TaskKey> ForkWatch::KeyOfChild(std::int64_t number) const {
  const auto found = children_.find(number);
  if (found == children_.end()) return std::nullopt;
  return TaskKey{number, found->second.create_time};
}

}  // namespace threadmill::service::postgres
