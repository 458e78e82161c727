#include "service/jobs/fork.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace threadmill::service {

Fork::Fork(const ForkStore::Parent& parent)
    : number_(parent.number),
      id_(parent.id),
      lineage_(parent.lineage),
      client_(parent.client),
      plan_(ForkPlan::Decode(*parent.plan)),
      members_(plan_.tasks.size()),
      counts_{.total = plan_.child_count()},
      shown_counts_(counts_) {
  for (int position = 0; position < std::ssize(members_); ++position) {
    const PlannedTask& task = plan_.tasks[position];
    if (task.succeeded_as.empty()) {
      ++unreleased_[task.request.handler];
    } else {
      CountEnd(position, true, std::ssize(task.request.payload));
    }
  }
  if (!plan_.is_steps) LinkChildren();
}

void Fork::LinkChildren() {
  std::vector<std::pair<Duration, int>> by_delay;
  by_delay.reserve(counts_.total);
  for (int position = 0; position < counts_.total; ++position)
    by_delay.emplace_back(plan_.tasks[position].request.delay, position);
  if (!std::ranges::is_sorted(by_delay)) std::ranges::sort(by_delay);
  std::map<std::pair<std::string_view, bool>, int> lasts;
  for (const auto& [delay, position] : by_delay) {
    const auto [last, is_first] =
        lasts.try_emplace({plan_.tasks[position].request.handler, delay > Duration()}, position);
    if (is_first) {
      firsts_.push_back(position);
    } else {
      members_[std::exchange(last->second, position)].next_of_kind = position;
    }
  }
}

ChildQueue::Kind Fork::KindOf(int position) const {
  const Request& request = plan_.tasks[position].request;
  return {request.handler, client_, plan_.key, request.delay > Duration()};
}

void Fork::Note(const ForkStore::Child& child) {
  Member& member = members_.at(child.position);
  if (member.phase == Phase::kEnded) return;
  const std::string& handler = plan_.tasks[child.position].request.handler;
  if (member.phase == Phase::kUnreleased) {
    ++unfinished_;
    --unreleased_[handler];
  }
  member.number = child.number;
  member.has_forked |= child.has_forked;
  member.phase = member.has_forked ? Phase::kForked : Phase::kActive;
  if (!IsFinal(child.state)) return;
  --unfinished_;
  member.result = child.result;
  if (child.state != TaskState::kRefused)
    return CountEnd(child.position, child.state == TaskState::kSucceeded, child.output_size);
  member.phase = Phase::kUnreleased;
  ++unreleased_[handler];
  refused_.push_back(child.position);
}

// Failing as soon as the results are too large also limits what is kept for the parent.
void Fork::CountEnd(int position, bool has_succeeded, std::int64_t output_size) {
  Member& member = members_[position];
  member.phase = Phase::kEnded;
  member.has_succeeded = has_succeeded;
  member.output_size = output_size;
  ++ended_;
  const bool is_child = position < counts_.total;
  if (is_child) ++(has_succeeded ? counts_.succeeded : counts_.failed);
  if (!has_succeeded && !(is_child && plan_.continues) && !is_stopped())
    failed_position_ = position;
  if (!is_child || plan_.is_steps) return;
  result_size_ += output_size;
  if (result_size_ > result_limit()) Fail(ResultsTooLarge());
}

void Fork::Fail(Failure failure) {
  if (!is_stopped()) failure_ = std::move(failure);
}

std::vector<int> Fork::TakeReady() {
  std::vector<int> ready = std::exchange(refused_, {});
  for (const int first : std::exchange(firsts_, {})) {
    if (const auto position = MayRelease(first) ? first : NextOfKind(first))
      ready.push_back(*position);
  }
  // A step or a `then` is next when all tasks before it have ended.
  const bool is_next = (plan_.is_steps || ended_ == counts_.total) && ended_ < std::ssize(members_);
  if (is_next && std::exchange(last_given_, ended_) != ended_) ready.push_back(ended_);
  std::erase_if(ready, [this](int position) { return !MayRelease(position); });
  return ready;
}

std::optional<int> Fork::NextOfKind(int position) const {
  while ((position = members_[position].next_of_kind) >= 0) {
    if (MayRelease(position)) return position;
  }
  return std::nullopt;
}

std::vector<std::int64_t> Fork::TakeUnwanted() {
  std::vector<std::int64_t> numbers;
  if (!is_stopped() || std::exchange(has_given_unwanted_, true)) return numbers;
  for (const Member& member : members_) {
    if (member.phase == Phase::kActive || member.phase == Phase::kForked)
      numbers.push_back(member.number);
  }
  std::ranges::reverse(numbers);  // So that none starts in the place of another.
  return numbers;
}

std::optional<Children> Fork::TakeCounts() {
  if (std::exchange(shown_counts_, counts_) == counts_) return std::nullopt;
  return counts_;
}

Lineage Fork::LineageOf(int position) const {
  const bool is_child = position < counts_.total;
  return {.parent_id = id_,
          .root_id = root_id(),
          .position = position,
          .level = lineage_.level + (is_child ? 1 : 0),
          .then_count = lineage_.then_count + (is_child ? 0 : 1)};
}

std::int64_t Fork::result_limit() const {
  return plan_.has_then || plan_.is_steps ? plan_.payload_limit : plan_.output_limit;
}

Failure Fork::ResultsTooLarge() const {
  const std::string what =
      plan_.is_steps
          ? "a step's output is too large for the next step: it is past limits.payload_size"
      : plan_.has_then
          ? absl::StrCat("the children's results are too large for then (",
                         plan_.tasks.back().request.handler, "): they are past limits.payload_size")
          : "the children's results are too large for one list: they are past limits.output_size";
  return {FailureReason::kOutputTooLarge, absl::StrCat(what, ", ", result_limit(), " bytes")};
}

}  // namespace threadmill::service
