// The ticks of a durable pool's schedules. They go by the database's clock, and a tick's task is
// committed together with the note that the tick has been dealt with.
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/producer.h"

namespace threadmill::service::postgres {
namespace {

// A schedule that is new, or whose times have changed, owes no earlier tick. The minute is for
// replicas that differ during a deploy.
constexpr const char* kReadSchedule = R"(
WITH added AS (
  INSERT INTO threadmill_schedules SELECT @name, @times, now()
  WHERE NOT EXISTS (SELECT FROM threadmill_schedules WHERE name = @name)
), changed AS (
  UPDATE threadmill_schedules SET times = @times, last_tick = greatest(last_tick, now() - interval '1 minute')
  WHERE name = @name AND times <> @times
)
SELECT now(), statement_timestamp(), CASE WHEN times = @times THEN last_tick END,
  task_number, task_time,
  (SELECT state < {FIRST_FINAL} FROM threadmill_tasks WHERE number = task_number)
FROM (SELECT) AS one LEFT JOIN threadmill_schedules ON name = @name)";

constexpr const char* kNoteTick = R"(
UPDATE threadmill_schedules SET last_tick = @tick,
  task_number = coalesce(nullif(@number, 0), task_number),
  task_time = CASE WHEN @number = 0 THEN task_time ELSE @create_time END
WHERE name = @name)";

}  // namespace

absl::StatusOr<Deadline> Producer::Tick(const Schedule& schedule, Pool& pool,
                                        const RouteRef& route) {
  const auto& [times, request, allows_overlap] = schedule.config;
  ScheduleState& state = *schedule.state;
  connection_.BeginLocked(LockKind::kSchedules, state.name());
  ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kReadSchedule, {{"name", Text(state.name())},
                                                                    {"times", Text(times.text)}}));
  Row row = rows[0];
  const absl::Time began = *row.Time();
  const absl::Time now = *row.Time();
  // A task's creation time is its transaction's start, so a later tick needs a new transaction.
  if (times.Next(began) <= now) {
    RETURN_IF_ERROR(connection_.Commit());
    return Clock::now();
  }
  const Deadline next =
      After(absl::ToChronoNanoseconds(std::min(times.Next(now) - now, absl::Hours(1))));
  const absl::Time last_tick = row.Time().value_or(now);
  const TaskKey last = {.number = row.Integer(), .create_time = row.Time().value_or(now)};
  const bool is_skipped = row.Integer() != 0 && !allows_overlap;
  state.SetLast(last_tick, last.number == 0
                               ? std::nullopt
                               : std::optional(MadeTask{last.ToId(), last.create_time}));

  std::optional<Timetable::Due> due = times.DueSince(last_tick, now);
  std::optional<MadeTask> task;
  if (due && !is_skipped) {
    ASSIGN_OR_RETURN(const auto made,
                     InsertOwn({request}, pool, route, connection_, context_.budget));
    if (made.front().ok()) {
      task = *made.front();
    } else {
      state.OnRefused(made.front().status());
      due.reset();
    }
  }
  if (due) {
    const TaskKey key = task ? TaskKey::Parse(task->id).value_or(TaskKey()) : TaskKey();
    connection_.RunAfterNext(kNoteTick, {{"name", Text(state.name())},
                                         {"tick", Timestamp(due->latest)},
                                         {"number", Bigint(key.number)},
                                         {"create_time", Timestamp(key.create_time)}});
  }
  RETURN_IF_ERROR(connection_.Commit());
  if (due) state.OnTick(*due, task);
  if (task) context_.announce({.queued = {pool.name()}});
  return next;
}

}  // namespace threadmill::service::postgres
