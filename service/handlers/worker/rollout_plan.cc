#include "service/handlers/worker/rollout_plan.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <ranges>
#include <tuple>
#include <vector>

namespace threadmill::service {
namespace {

using WorkerGroup = std::vector<const WorkerState*>;

// Each worker is in one of the groups from `stopping` on.
struct WorkerCensus {
  WorkerGroup serving;  // The last three together.
  WorkerGroup stopping, useless, on_trial, kept, current, outdated;
};

bool IsKeptForOldTasks(const WorkerVersions& versions, const WorkerState& worker, Deadline now) {
  const WorkerVersion& own = *worker.version;
  return !worker.wants_recycling && std::ranges::count(versions.adopted(), worker.version) > 0 &&
         !versions.CanServe(*versions.newest(), own) &&
         (own.waiting > 0 || worker.borrower == &own || now < worker.kept_until);
}

WorkerCensus TakeCensus(const WorkerVersions& versions, std::span<const WorkerState* const> workers,
                        Deadline now) {
  WorkerCensus census;
  const WorkerVersion* const newest = versions.newest();
  const auto serve_in = [&census](WorkerGroup& group, const WorkerState* worker) {
    group.push_back(worker);
    census.serving.push_back(worker);
  };
  for (const WorkerState* worker : workers) {
    if (worker->is_stopping) {
      census.stopping.push_back(worker);
    } else if (worker->version.get() == versions.on_trial()) {
      census.on_trial.push_back(worker);
    } else if (worker->IsUpToDate(newest, versions.rollout())) {
      serve_in(census.current, worker);
    } else if (IsKeptForOldTasks(versions, *worker, now)) {
      serve_in(census.kept, worker);
    } else if (newest != nullptr && versions.CanServe(*worker->version, *newest) &&
               worker->phase != WorkerState::Phase::kAbsent) {
      serve_in(census.outdated, worker);
    } else {
      census.useless.push_back(worker);
    }
  }
  return census;
}

// An idle worker goes before a busy one, and the least recently used first. But workers are
// recycled oldest first, busy or not, so that none is passed over for ever.
RolloutStep StopLeastUseful(const WorkerGroup& group) {
  const auto rank = [](const WorkerState* worker) {
    const bool is_busy = worker->borrower != nullptr;
    return std::tuple(is_busy ? WorkerState::Phase::kReady : worker->phase,
                      is_busy && !worker->wants_recycling,
                      worker->wants_recycling ? worker->serial : -1);
  };
  return {.action = RolloutStep::Action::kStop,
          .worker = std::ranges::min(std::views::reverse(group), {}, rank)};
}

RolloutStep StartWorkerOf(VersionRef version) {
  return {.action = RolloutStep::Action::kStart, .version = std::move(version)};
}

// An attempt for which no worker is free or loading gets a new one. If there is no room, an idle
// worker that no other attempt needs makes way.
std::optional<RolloutStep> PlanForWaitingAttempts(const WorkerVersions& versions,
                                                  const WorkerCensus& census, bool has_room) {
  // The version whose workers are started for the tasks of that one.
  const auto provider_of = [&versions](const VersionRef& task) -> const VersionRef& {
    return versions.CanServe(*versions.newest(), *task) ? versions.adopted().back() : task;
  };
  const auto count_spare = [&](const VersionRef& task) {
    const VersionRef& provider = provider_of(task);
    std::int64_t spare = std::ranges::count_if(census.serving, [&](const WorkerState* worker) {
      return worker->borrower == nullptr && versions.CanServe(*worker->version, *provider);
    });
    for (const VersionRef& each : versions.adopted()) {
      if (provider_of(each) == provider) spare -= each->waiting;
    }
    return spare;
  };
  for (const VersionRef& version : versions.adopted()) {
    if (version->waiting == 0 || count_spare(version) >= 0) continue;
    if (has_room) return StartWorkerOf(provider_of(version));
    if (!std::ranges::all_of(census.stopping, &WorkerState::borrower)) break;  // Room is coming.
    WorkerGroup spare = census.serving;
    std::erase_if(spare, [&](const WorkerState* worker) {
      return worker->borrower != nullptr || count_spare(worker->version) <= 0 ||
             versions.CanServe(*worker->version, *provider_of(version));
    });
    if (!spare.empty()) return StopLeastUseful(spare);
  }
  return std::nullopt;
}

}  // namespace

bool WorkerState::IsUpToDate(const WorkerVersion* wanted, const Rollout* rollout) const {
  return version.get() == wanted && !wants_recycling &&
         (rollout == nullptr || rollout->version != version || serial >= rollout->first_serial);
}

RolloutStep PlanRollout(const WorkerVersions& versions, int threads,
                        std::span<const WorkerState* const> workers, Deadline now) {
  const WorkerCensus census = TakeCensus(versions, workers, now);
  if (!census.useless.empty()) return StopLeastUseful(census.useless);
  if (versions.adopted().empty()) return {};
  const Rollout* const rollout = versions.rollout();
  const bool is_trial = versions.on_trial() != nullptr;
  const VersionRef& target = rollout != nullptr ? rollout->version : versions.adopted().back();
  // Even without threads, a rollout shows that one worker can start, and an attempt gets a worker.
  int attempts = static_cast<int>(std::ranges::count_if(workers, &WorkerState::borrower));
  for (const VersionRef& version : versions.adopted()) attempts += version->waiting;
  const int wanted = std::max({threads, attempts, rollout != nullptr && !is_trial ? 1 : 0});
  const int surge = target->config.surge;
  const bool has_room = std::ssize(workers) < std::max(wanted + surge, 1);

  if (std::ssize(census.current) > wanted) return StopLeastUseful(census.current);
  const std::int64_t available = std::ssize(census.kept) + std::ssize(census.outdated) +
                                 std::ranges::count_if(census.current, &WorkerState::was_ready);
  if (!census.outdated.empty() && available > wanted - (surge == 0 ? 1 : 0)) {
    return StopLeastUseful(census.outdated);
  }

  if (is_trial && census.on_trial.empty()) {
    if (has_room) return StartWorkerOf(target);
    if (census.stopping.empty()) return StopLeastUseful(census.serving);
  }
  if (const auto step = PlanForWaitingAttempts(versions, census, has_room)) return *step;
  if (has_room && std::ssize(census.current) + std::ssize(census.kept) < wanted) {
    return StartWorkerOf(versions.adopted().back());
  }

  const auto is_new = [rollout](const WorkerState* worker) {
    return worker->was_ready && worker->serial >= rollout->first_serial &&
           worker->version == rollout->version;
  };
  if (rollout != nullptr && !is_trial && std::ranges::count_if(census.serving, is_new) >= wanted) {
    return {.action = RolloutStep::Action::kFinishRollout};
  }
  RolloutStep wait;
  for (const WorkerState* worker : census.kept) {
    if (worker->kept_until > now) wait.until = std::min(wait.until, worker->kept_until);
  }
  return wait;
}

// A limit of 1 is there to keep tasks apart, so it always holds.
std::int64_t ExactTaskLimit(const WorkerVersion& version, std::int64_t served) {
  // Waiting this long for a successor is worth keeping `max_tasks` exact.
  constexpr std::chrono::milliseconds kQuickLoad(100);
  const std::int64_t limit = version.config.max_tasks;
  if (limit == 0 || (limit > 1 && version.load_time >= kQuickLoad)) return 0;
  return std::max(limit, served + 1);  // It may have passed the limit while loads were slow.
}

// A worker that fails a task after using over half of what `memory_limit` left it has probably met
// that limit. Like one that asks to retire with an error, it would fail the next task too, so it
// does not serve until its successor is ready.
Recycling PlanRecycling(const WorkerConfig& config, const WorkerRecord& record, MemoryUse memory,
                        std::int64_t baseline_data) {
  using When = Recycling::When;
  const std::int64_t limit = config.program.memory_limit;
  const bool is_at_limit =
      record.has_failed && limit > 0 && memory.largest_data > (baseline_data + limit) / 2;
  const bool is_used_up = config.max_tasks > 0 && record.served >= config.max_tasks;
  const char* cause = nullptr;
  if (config.max_memory > 0 && memory.resident > config.max_memory) cause = "max_memory";
  if (is_at_limit) cause = "memory_limit";
  if (record.asks_to_retire) cause = "it asked";
  if (is_at_limit || record.retires_with_error || (is_used_up && record.task_limit > 0)) {
    return {When::kAtOnce, cause};
  }
  return {cause != nullptr || is_used_up ? When::kOnceSuccessorIsReady : When::kNever, cause};
}

}  // namespace threadmill::service
