#include "service/backends/postgres/upkeep/sweeper.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "service/backends/postgres/upkeep/eviction.h"
#include "service/backends/postgres/upkeep/sql_submissions.h"
#include "service/execution/task_log.h"

namespace threadmill::service::postgres {
namespace {

// Rows for one statement, which keeps its transaction short.
constexpr std::int64_t kMostRows = 2000;
// Alarms this close together share a statement.
constexpr std::chrono::milliseconds kSweepSpacing(5);
constexpr std::chrono::minutes kFoldInterval(1);

// A task that crashes its replica also loses the leases of the tasks that ran beside it. So after a
// second loss each waits a random part of a lease, and they do not run side by side again.
constexpr const char* kAdvanceDueTasks = R"(
WITH due AS MATERIALIZED (
  SELECT number, state FROM threadmill_tasks WHERE alarm <= now()
  ORDER BY alarm LIMIT @most FOR UPDATE SKIP LOCKED
)
UPDATE threadmill_tasks SET (state, due_time, alarm, place, end_time, attempts, lost_leases,
    size, worth, failure_reason, failure_message, failure_code, history) = (
  SELECT next, alarm,
    CASE WHEN next = {QUEUED} THEN alarm + nullif(queue_timeout_us, 0) * interval '1 microsecond'
         WHEN next = {SCHEDULED} THEN now() + random() * @lease END,
    CASE WHEN state = {SCHEDULED}
         THEN nextval('threadmill_numbers') * CASE WHEN place < 0 THEN -1 ELSE 1 END
         ELSE place END,
    CASE WHEN next >= {FIRST_FINAL} THEN now() END,
    attempts - (state = {RUNNING})::int, lost_leases + (state = {RUNNING})::int,
    size + CASE WHEN next < {FIRST_FINAL} THEN 0 ELSE coalesce(length(log), 0) END,
    CASE WHEN next < {FIRST_FINAL} THEN worth ELSE {UNSUCCESSFUL} END,
    CASE WHEN next = {FAILED} THEN 'LEASE_LOST' ELSE failure_reason END,
    CASE WHEN next = {FAILED}
         THEN 'three times, the replica that ran it died or lost the database'
         ELSE failure_message END,
    CASE WHEN next = {FAILED} THEN 0 ELSE failure_code END,
    CASE WHEN state = {RUNNING} THEN coalesce(history, '') || convert_to(format(
      E'0 %s %s %s LEASE_LOST 0 %s\n', (extract(epoch FROM start_time) * 1e6)::bigint,
      (extract(epoch FROM alarm) * 1e6)::bigint, instance,
      encode('its replica died or lost the database', 'base64')), 'UTF8') ELSE history END
  FROM (SELECT CASE WHEN state = {SCHEDULED} THEN {QUEUED}
                    WHEN state = {QUEUED} THEN {EXPIRED}
                    WHEN cancelled THEN {CANCELLED}
                    WHEN lost_leases = 0 THEN {QUEUED}
                    WHEN lost_leases = 1 THEN {SCHEDULED}
                    ELSE {FAILED} END AS next) AS step)
WHERE number = ANY (ARRAY(SELECT number FROM due))
RETURNING {TASK_COLUMNS}, number IN (SELECT number FROM due WHERE state = {RUNNING}))";

constexpr const char* kNextAlarm = R"(
SELECT alarm, now() FROM threadmill_tasks WHERE alarm <= now() + @horizon
ORDER BY alarm LIMIT 1)";

// Takes over the tallies of sessions that have ended.
constexpr const char* kFoldTallies = R"(
WITH orphans AS (
  DELETE FROM threadmill_tallies WHERE (pool, state, backend) IN (
    SELECT pool, state, backend FROM threadmill_tallies
    WHERE backend NOT IN (SELECT pid FROM pg_stat_activity) FOR UPDATE SKIP LOCKED)
  RETURNING pool, state, tasks, bytes, departures
)
INSERT INTO threadmill_tallies AS t
SELECT pool, state, pg_backend_pid(), sum(tasks), sum(bytes), sum(departures)
FROM orphans GROUP BY pool, state
ON CONFLICT (pool, state, backend) DO UPDATE
SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes,
  departures = t.departures + excluded.departures)";

}  // namespace

void Sweeper::SweepBy(Deadline time) {
  const Lock lock(mutex_);
  if (time >= next_sweep_) return;
  next_sweep_ = time;
  Wake();
}

Deadline Sweeper::Step() {
  if (context_.replica.Get()->pools.empty()) return kNever;  // The retention is not yet known.
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    const Deadline due =
        std::max(std::min(next_sweep_, next_maintenance_), After(kSweepSpacing, last_sweep_));
    if (now < due) return due;
    next_sweep_ = kNever;
  }
  last_sweep_ = now;
  absl::Status done = AdvanceDueTasks();
  const bool polls = now >= next_maintenance_;
  if (done.ok()) CheckFromSql(polls).IgnoreError();  // The next poll tries again.
  if (done.ok() && polls) done = Maintain();
  if (!done.ok()) {
    next_maintenance_ = After(kPollInterval);
    evict_from_ = After(kShortestRetention + kPollInterval);  // Waiters were cut off too.
  }
  return now;
}

absl::Status Sweeper::AdvanceDueTasks() {
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kAdvanceDueTasks, {{"most", Bigint(kMostRows)},
                                                      {"lease", Interval(context_.config.lease)}}));
  std::vector<TaskRow> changed;
  for (Row row : rows) {
    const TaskRow& task = changed.emplace_back(TaskRow::Read(row));
    if (row.Integer() == 0) continue;
    LogExpiredLease(task.key.ToId(), task.request, task.snapshot.output.history->back().instance);
    const auto counters = context_.replica.Get()->CountersOf(task);
    if (counters) ++counters->failed_attempts(FailureReason::kLeaseLost);
  }
  context_.AnnounceChanged(std::move(changed));

  ASSIGN_OR_RETURN(const Rows next,
                   connection_.Run(kNextAlarm, {{"horizon", Interval(kPollInterval)}}));
  for (Row row : next) {
    const absl::Time alarm = *row.Time();
    SweepBy(After(absl::ToChronoMicroseconds(alarm - *row.Time())));
  }
  return absl::OkStatus();
}

absl::Status Sweeper::CheckFromSql(bool polls) {
  const bool is_due = has_submissions_.exchange(false) || polls;
  if (!is_due || std::ranges::none_of(context_.replica.Get()->pools, &Pool::is_running))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool has_more, CheckSubmissions(connection_, context_));
  if (has_more) OnSubmittedFromSql();
  return polls ? FailStrays(connection_, context_) : absl::OkStatus();
}

absl::Status Sweeper::Maintain() {
  next_maintenance_ = After(kPollInterval);
  if (Clock::now() >= evict_from_) RETURN_IF_ERROR(Evict());
  if (Clock::now() < next_fold_) return absl::OkStatus();
  next_fold_ = After(kFoldInterval);
  return connection_.Run(kFoldTallies).status();
}

absl::Status Sweeper::Evict() {
  ASSIGN_OR_RETURN(const Evicted evicted,
                   EvictSome(connection_, context_.replica.Get()->retention));
  evictions_ += evicted.results;
  if (evicted.has_more) next_maintenance_ = Clock::now();
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
