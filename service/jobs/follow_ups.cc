#include "service/jobs/follow_ups.h"

#include <algorithm>
#include <chrono>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "service/base/background_loop.h"
#include "service/base/backoff.h"
#include "service/base/text.h"
#include "service/execution/task_log.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::milliseconds kFirstPause(10);
// A pause is also this many times as long as the batch before it took. So a backlog that is slow to
// read takes a bounded share of a CPU.
constexpr int kPausePerWork = 4;

// The ended task as JSON, with its params, and with its output if that fits in `limit` bytes.
std::string FollowUpPayload(const JobStore::Ended& ended, std::int64_t limit,
                            const BackendContext& context) {
  std::vector<std::string> params;
  for (const auto& [name, value] : ended.request.params)
    params.push_back(JsonString(name) + ":" + JsonString(value));
  std::string json = context.describe(*ended.task);
  json.pop_back();
  absl::StrAppend(&json, R"(,"request":{"params":{)", absl::StrJoin(params, ","), "}}}");

  const OutputExtent extent = ended.task->snapshot().output;
  const bool fits = std::ssize(json) + ((extent.size + 2) / 3 * 4) <= limit;
  const std::string output =
      fits ? ended.task->ReadOutput(extent.attempt, 0, extent.size).value_or("") : "";
  if (std::ssize(output) < extent.size)
    return json.insert(json.size() - 1, R"(,"output_omitted":true)");
  constexpr std::string_view kOutputField = R"("output":")";
  return json.insert(json.find(kOutputField) + kOutputField.size(), absl::Base64Escape(output));
}

// A payload past `pending_size` would be refused for ever. A key and a request_id count too.
std::int64_t LargestFollowUpPayload(const Limits& limits) {
  return std::min(limits.payload_size,
                  limits.pending_size - static_cast<std::int64_t>(2 * Request::kMaxIdSize));
}

// A local task keeps its route through a reload, which may take the follow-up's handler out of a
// durable pool. A task that was stored in that pool would never run.
JobStore::NewTasks FindTarget(const Route& route, const Pools& pools) {
  const std::shared_ptr<Pool> pool = route.follow_up_pool.lock();
  const std::string& handler = route.config.on_end.handler;
  if (pool && (!pool->config()->shared || pool->routes()->contains(handler)))
    return {pool, route.follow_up};
  const auto current = FindRoute(pools, handler);
  return current.ok() ? JobStore::NewTasks{current->first, current->second} : JobStore::NewTasks();
}

// No one commit both stores such a follow-up and settles its task, so it must be safe to repeat.
void IdentifyIfAcrossBackends(JobStore::NewTasks& tasks,
                              const std::vector<const JobStore::Ended*>& followed,
                              const JobStore& store) {
  if (!tasks.pool || tasks.pool->config()->shared == store.is_shared()) return;
  for (std::size_t i = 0; i < followed.size(); ++i)
    tasks.requests[i].request_id = "on_end:" + followed[i]->task->id();
}

// A repeat's payload differs from the first if the task has been rerun meanwhile.
bool FollowUpExists(const absl::Status& made) {
  return made.ok() || ReasonOf(made) == Reason::kRequestIdReused;
}

}  // namespace

// A follow-up is the operator's own task, whoever's task it follows: its payload has that task's
// log, and the client must not cancel it.
Request FollowUpRequest(const Route& route, const JobStore::Ended& ended,
                        const BackendContext& context) {
  Request request = {
      .handler = route.config.on_end.handler,
      .payload = FollowUpPayload(ended, LargestFollowUpPayload(route.limits), context),
      .key = ended.task->request().key,
      .content_type = kJsonType};
  request.SetTrace(ended.task->request().trace());
  return request;
}

Deadline FollowUpMaker::Step(const Pools& pools) {
  Deadline due = kNever;
  for (const std::shared_ptr<const Route>& route : store_.ListOwing()) {
    Pace& pace = paces_[route.get()];
    const Deadline began = context_.clock.Now();
    const Next next = began < pace.paused_until
                          ? Next::kContinue
                          : MakeBatch(*route, pace, pools).value_or(Next::kPause);
    if (next == Next::kPause) {
      pace.full_keys.clear();
      pace.paused_until = context_.clock.After(Backoff(kFirstPause, kPollInterval, ++pace.pauses) +
                                               (kPausePerWork * (context_.clock.Now() - began)));
    }
    due = std::min(due, next == Next::kPoll ? After(kPollInterval, began) : pace.paused_until);
  }
  return due;
}

absl::StatusOr<FollowUpMaker::Next> FollowUpMaker::MakeBatch(const Route& route, Pace& pace,
                                                             const Pools& pools) {
  const FollowUpConfig& on_end = route.config.on_end;
  const std::int64_t limit = LargestFollowUpPayload(route.limits);
  ASSIGN_OR_RETURN(const std::vector<JobStore::Ended> batch,
                   store_.ReadOwing(route, pace.batch_size, pace.full_keys,
                                    on_end.states.contains(TaskState::kSucceeded) ? limit : 0));
  JobStore::NewTasks tasks = FindTarget(route, pools);
  std::vector<const JobStore::Ended*> followed;
  std::vector<std::int64_t> settled;
  for (const JobStore::Ended& ended : batch) {
    const bool is_wanted = on_end.states.contains(ended.task->state());
    (is_wanted ? tasks.followed : settled).push_back(ended.number);
    if (!is_wanted) continue;
    followed.push_back(&ended);
    tasks.requests.push_back(FollowUpRequest(route, ended, context_));
  }
  IdentifyIfAcrossBackends(tasks, followed, store_);
  ASSIGN_OR_RETURN(
      const JobStore::Made made,
      tasks.pool ? store_.Insert(std::move(tasks))
                 : JobStore::Made(followed.size(), PoolShutDown(route.follow_up->config.pool)));

  HandlerCounters::FollowUps& counters = route.counters->follow_ups();
  bool is_refused = false;
  bool is_pool_full = false;
  for (std::size_t i = 0; i < made.size(); ++i) {
    const TaskHandle& task = *followed[i]->task;
    const absl::Status& status = made[i].status();
    const bool is_lost = ReasonOf(status) == Reason::kPoolShutDown && !store_.is_shared();
    if (FollowUpExists(status) || is_lost) settled.push_back(followed[i]->number);
    if (is_lost) {
      ++counters.lost;
      ++lost_count_;
      LogLostFollowUp(task.id(), on_end.handler, task.request(), status);
    } else if (!FollowUpExists(status)) {
      ++counters.deferred;
      is_refused = true;
      is_pool_full |= ReasonOf(status) != Reason::kKeyFull;
      pace.full_keys.insert(task.request().key);
    }
  }
  RETURN_IF_ERROR(store_.CommitFollowUps(settled));
  counters.submitted += std::ranges::count_if(made, [](const auto& task) { return task.ok(); });
  counters.is_behind = !pace.full_keys.empty();

  const bool may_have_more = is_refused || std::ssize(batch) == pace.batch_size;
  pace.batch_size = std::clamp<std::int64_t>(
      2 * (is_refused ? std::ssize(settled) : pace.batch_size), 1, JobStore::kBatchCount);
  if (!settled.empty()) pace.pauses = 0;
  if (pace.full_keys.empty()) return batch.empty() ? Next::kPoll : Next::kContinue;
  return may_have_more && !is_pool_full ? Next::kContinue : Next::kPause;
}

}  // namespace threadmill::service
