#include "service/jobs/ticks.h"

#include <utility>

#include "service/base/log.h"

namespace threadmill::service {
namespace {

// Returns whether RunSchedule has made a later task on this replica than the store knows of.
bool TakeOwnRun(const Schedule& schedule, JobStore::LastTick& last) {
  const std::optional<MadeTask> stored =
      std::exchange(last.run, Later(last.run, *schedule.state->own_run.Get()));
  return last.run && (!stored || stored->id != last.run->id);
}

}  // namespace

absl::StatusOr<absl::Duration> Tick(const Schedule& schedule, const std::shared_ptr<Pool>& pool,
                                    const std::shared_ptr<const Route>& route, JobStore& store) {
  const auto& [times, request, allows_overlap] = schedule.config;
  ASSIGN_OR_RETURN(JobStore::LastTick last, store.ReadLastTick(schedule));
  const std::optional<Timetable::Due> due = times.DueSince(last.time, last.now);
  const bool is_skipped = last.is_unfinished && !allows_overlap;
  absl::Status refusal;
  if (due && !is_skipped) {
    ASSIGN_OR_RETURN(const JobStore::Made made, store.Insert({pool, route, {request}}));
    refusal = made.front().status();
    if (refusal.ok()) last.task = *made.front();
  }
  const bool is_settled = due && refusal.ok();
  if (is_settled) last.time = due->latest;
  const bool has_changed = TakeOwnRun(schedule, last) || is_settled;
  RETURN_IF_ERROR(store.CommitTick(schedule, has_changed ? std::optional(last) : std::nullopt));

  ScheduleState state = *schedule.state->Get();
  const LogField name("schedule", schedule.name);
  if (!std::exchange(state.is_refused, !refusal.ok()) && !refusal.ok())
    Log(Level::kWarning, "tick refused", {name, {"error", MessageOf(refusal)}});
  if (is_settled) {
    if (due->earlier > 0) Log(Level::kWarning, "ticks missed", {name, {"count", due->earlier}});
    if (is_skipped) Log(Level::kWarning, "tick skipped", {name, {"unfinished", last.task->id}});
    state.missed += due->earlier;
    ++(is_skipped ? state.skipped : state.submitted);
  }
  state.times = times.text;
  state.last_tick = last.time;
  state.last_task = last.task;
  state.last_run = last.run;
  schedule.state->Set(std::move(state));
  return times.Next(last.now) - last.now;
}

}  // namespace threadmill::service
