#include "service/jobs/fork_results.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using ChildOutcome = ForkStore::Outcome;

constexpr std::size_t kOutcomesAtOnce = 1024;
constexpr std::size_t kLongestChildError = 512;

// It has no id if it must be read from the store.
ChildOutcome KnownOutcome(const Fork& fork, int position) {
  const PlannedTask& task = fork.plan().tasks[position];
  if (!task.succeeded_as.empty()) return {.id = task.succeeded_as, .output = task.request.payload};
  const ForkStore::SmallResult* const result = fork.member(position).result.get();
  return result != nullptr ? ChildOutcome{.id = result->id, .output = result->output}
                           : ChildOutcome();
}

// For tasks that have ended. The outcome of a task that is gone has no id.
absl::Status VisitOutcomes(const Fork& fork, std::span<const int> positions, ForkStore& store,
                           absl::FunctionRef<void(int, ChildOutcome&)> visit) {
  while (!positions.empty()) {
    const std::span<const int> batch = positions.first(std::min(positions.size(), kOutcomesAtOnce));
    positions = positions.subspan(batch.size());
    std::vector<std::int64_t> numbers;
    std::vector<ChildOutcome> known;
    for (const int position : batch) {
      if (known.emplace_back(KnownOutcome(fork, position)).id.empty())
        numbers.push_back(fork.member(position).number);
    }
    ASSIGN_OR_RETURN(std::vector<ChildOutcome> stored, store.ReadOutcomes(numbers));
    auto next = stored.begin();
    for (std::size_t i = 0; i < batch.size(); ++i)
      visit(batch[i], known[i].id.empty() ? *next++ : known[i]);
  }
  return absl::OkStatus();
}

absl::StatusOr<ChildOutcome> ReadOutcome(const Fork& fork, int position, ForkStore& store) {
  ChildOutcome found;
  RETURN_IF_ERROR(VisitOutcomes(fork, {&position, 1}, store,
                                [&found](int, ChildOutcome& each) { found = std::move(each); }));
  return found;
}

Failure ResultIsGone() { return {FailureReason::kOutputMissing, "a child's result was deleted"}; }

// It stops the fork if the output is gone.
absl::StatusOr<std::string> ReadChildOutput(Fork& fork, int position, ForkStore& store) {
  ASSIGN_OR_RETURN(ChildOutcome outcome, ReadOutcome(fork, position, store));
  if (outcome.id.empty()) fork.Fail(ResultIsGone());
  return std::move(outcome.output);
}

std::string StateOfChild(const ChildOutcome& child) {
  return absl::AsciiStrToUpper(NameOf(child.state));
}

// An element of a `then`'s results, or without a `then` of the parent's output.
void AppendResult(const Fork& fork, int position, const ChildOutcome& child, std::string& json) {
  const ForkPlan& plan = fork.plan();
  if (child.state != TaskState::kSucceeded) {
    Failure failure = child.failure.value_or(Failure());
    // A named client reads the output, whether or not it may see logs.
    if (!plan.has_then && !fork.client().empty() && failure.reason != FailureReason::kInvalidInput)
      failure.message.clear();
    absl::StrAppend(&json, R"({"id":")", child.id, R"(","error":)",
                    JsonString(Shortened(failure.message, kLongestChildError)), R"(,"reason":)",
                    JsonString(failure.ReasonName()), R"(,"state":")", StateOfChild(child), "\"}");
    return;
  }
  const bool is_json =
      absl::StrContains(plan.tasks[position].output_type, "json") && IsJson(child.output);
  if (plan.has_then) {
    absl::StrAppend(&json, R"({"id":")", child.id, R"(","output":")",
                    absl::Base64Escape(child.output), is_json ? "\"}" : R"(","raw":true})");
  } else if (is_json) {
    json += child.output;
  } else {
    absl::StrAppend(&json, "\"", absl::Base64Escape(child.output), "\"");
  }
}

// A JSON array. It stops the fork if that is too large.
absl::StatusOr<std::string> JoinResults(Fork& fork, ForkStore& store) {
  std::vector<int> positions(fork.plan().child_count());
  std::iota(positions.begin(), positions.end(), 0);
  std::string json = "[";
  RETURN_IF_ERROR(VisitOutcomes(fork, positions, store, [&](int position, ChildOutcome& child) {
    if (child.id.empty()) fork.Fail(ResultIsGone());
    if (fork.is_stopped()) return;
    if (position > 0) json += ',';
    AppendResult(fork, position, child, json);
    if (std::ssize(json) >= fork.result_limit()) fork.Fail(fork.ResultsTooLarge());
  }));
  return json += ']';
}

Failure ChildFailed(const Fork& fork, int position, const ChildOutcome& child) {
  const Failure cause = child.id.empty() ? ResultIsGone() : child.failure.value_or(Failure());
  // Of the levels below the child, only the deepest is named, since it has the cause.
  constexpr std::string_view kNested = "CHILD_FAILED: ";
  const std::size_t nested =
      cause.reason == FailureReason::kChildFailed ? cause.message.find(kNested) : std::string::npos;
  return {FailureReason::kChildFailed,
          absl::StrCat(
              "child ", child.id, " (", fork.plan().tasks[position].request.handler, ") ended as ",
              StateOfChild(child), ": ", cause.ReasonName(), ": ",
              cause.message.substr(nested == std::string::npos ? 0 : nested + kNested.size()))};
}

// The tasks whose outcomes a rerun can use: outputs, within the limit on results, and the plans of
// parents. Of the steps that succeeded, the rerun needs only the last.
std::vector<int> WorthKeeping(const Fork& fork) {
  std::vector<int> positions;
  std::int64_t room = fork.result_limit();
  for (int position = 0; position < std::ssize(fork.plan().tasks); ++position) {
    const Fork::Member& member = fork.member(position);
    if (!member.has_succeeded) {
      if (member.has_forked) positions.push_back(position);
    } else if (fork.plan().is_steps || member.output_size <= room) {
      room -= member.output_size;
      positions.push_back(position);
    }
  }
  return positions;
}

// It holds the outputs of the children that succeeded, since retention may drop those children
// before their parent.
absl::StatusOr<std::string> EncodeRerunPlan(const Fork& fork, ForkStore& store) {
  ForkPlan plan = fork.plan();
  for (PlannedTask& task : plan.tasks) task.request.delay = {};
  std::int64_t room_for_plans = plan.payload_limit;
  const auto keep = [&](int position, ChildOutcome& child) {
    PlannedTask& task = plan.tasks[position];
    if (child.id.empty()) return;
    if (child.state == TaskState::kSucceeded) {
      task = {{.handler = task.request.handler, .payload = std::move(child.output)},
              task.output_type,
              child.id};
      if (plan.is_steps && position > 0) plan.tasks[position - 1].request.payload.clear();
    } else if (std::ssize(child.rerun_plan) <= room_for_plans) {
      room_for_plans -= std::ssize(child.rerun_plan);
      task.rerun_plan = std::move(child.rerun_plan);
    }
  };
  RETURN_IF_ERROR(VisitOutcomes(fork, WorthKeeping(fork), store, keep));
  // The parent's result is that of its `then`, so a chain of them can go on from its last link.
  if (plan.has_then && !plan.tasks.back().rerun_plan.empty()) return plan.tasks.back().rerun_plan;
  return plan.Encode();
}

}  // namespace

absl::StatusOr<std::optional<Request>> RequestAt(Fork& fork, int position, absl::Time now,
                                                 ForkStore& store) {
  const ForkPlan& plan = fork.plan();
  const PlannedTask& task = plan.tasks[position];
  Request request = task.request;
  request.SetClient(fork.client());
  Lineage lineage = fork.LineageOf(position);
  if (position == plan.child_count()) {
    ASSIGN_OR_RETURN(const std::string results, JoinResults(fork, store));
    request.payload.insert(0, results);
    lineage.results_size = std::ssize(results);
  } else if (plan.is_steps && position > 0) {
    ASSIGN_OR_RETURN(request.payload, ReadChildOutput(fork, position - 1, store));
  } else if (request.delay > Duration()) {
    const absl::Duration waited = std::max(now - plan.time, absl::ZeroDuration());
    request.delay =
        std::max<Duration>(request.delay - absl::ToChronoNanoseconds(waited), Duration());
  }
  if (std::ssize(request.payload) > plan.payload_limit) fork.Fail(fork.ResultsTooLarge());
  if (fork.is_stopped()) return std::nullopt;
  request.origin =
      std::make_shared<Origin>(Origin{.trace = plan.trace, .lineage = std::move(lineage)});
  if (!task.rerun_plan.empty()) request.SetPlan(task.rerun_plan);
  return request;
}

absl::StatusOr<ForkStore::End> EndOf(Fork& fork, ForkStore& store) {
  const ForkPlan& plan = fork.plan();
  ForkStore::End end = {fork.number(), fork.counts(), {}};
  if (!fork.is_stopped()) {
    const int last = static_cast<int>(plan.tasks.size()) - 1;
    ASSIGN_OR_RETURN(end.outcome.output, plan.has_then || plan.is_steps
                                             ? ReadChildOutput(fork, last, store)
                                             : JoinResults(fork, store));
    if (!fork.is_stopped()) return end;
  }
  end.outcome = {.state = fork.is_cancelled() ? TaskState::kCancelled : TaskState::kFailed};
  if (const std::optional<int> position = fork.failed_position();
      position && !fork.is_cancelled()) {
    ASSIGN_OR_RETURN(const ChildOutcome child, ReadOutcome(fork, *position, store));
    end.outcome.failure = ChildFailed(fork, *position, child);
  } else if (!fork.is_cancelled()) {
    end.outcome.failure = fork.failure();
  }
  ASSIGN_OR_RETURN(end.outcome.rerun_plan, EncodeRerunPlan(fork, store));
  return end;
}

}  // namespace threadmill::service
