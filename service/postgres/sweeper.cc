#include "service/postgres/sweeper.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "service/base/status.h"
#include "service/postgres/task_row.h"

namespace threadmill::service::postgres {
namespace {

// Rows for one statement, which keeps its transaction short.
constexpr std::int64_t kMostRows = 2000;
// Alarms this close together share a statement.
constexpr std::chrono::milliseconds kSweepSpacing(5);
// No result is evicted sooner, so that a waiter on another replica gets to read it.
constexpr std::chrono::seconds kGrace(3);
constexpr std::chrono::minutes kFoldInterval(1);

// A task that kills its replica takes its neighbours' leases with it. So after a second loss each
// waits a random part of a lease, and they do not all die together a third time.
constexpr const char* kSoundAlarms = R"(
UPDATE threadmill_tasks SET (state, due_time, alarm, place, end_time, attempts, lost_leases,
    params, payload, size, failure_reason, failure_message, failure_code) = (
  SELECT next, alarm,
    CASE WHEN next = 2 THEN alarm + nullif(queue_timeout_us, 0) * interval '1 microsecond'
         WHEN next = 1 THEN now() + random() * $2 END,
    CASE WHEN state = 1 THEN nextval('threadmill_numbers') * CASE WHEN place < 0 THEN -1 ELSE 1 END
         ELSE place END,
    CASE WHEN next >= 4 THEN now() END,
    attempts - (state = 3)::int, lost_leases + (state = 3)::int,
    CASE WHEN next < 4 THEN params END,
    CASE WHEN next < 4 THEN payload END,
    CASE WHEN next < 4 THEN size ELSE coalesce(length(log), 0) END,
    CASE WHEN next = 5 THEN 'LEASE_LOST' ELSE failure_reason END,
    CASE WHEN next = 5 THEN 'three times, the replica that ran it died or lost the database'
         ELSE failure_message END,
    CASE WHEN next = 5 THEN 0 ELSE failure_code END
  FROM (SELECT CASE WHEN state = 1 THEN 2
                    WHEN state = 2 THEN 8
                    WHEN cancelled THEN 7
                    WHEN lost_leases = 0 THEN 2
                    WHEN lost_leases = 1 THEN 1
                    ELSE 5 END AS next) AS step)
WHERE number = ANY (ARRAY(
  SELECT number FROM threadmill_tasks WHERE alarm <= now()
  ORDER BY alarm LIMIT $1 FOR UPDATE SKIP LOCKED))
RETURNING)" TASK_COLUMNS;

constexpr const char* kNextAlarm = R"(
SELECT alarm, now() FROM threadmill_tasks WHERE alarm <= now() + $1 ORDER BY alarm LIMIT 1)";

constexpr const char* kReadBacklog = R"(
SELECT pool, sum(tasks) FILTER (WHERE state = 2)::bigint, sum(tasks) FILTER (WHERE state = 1)::bigint
FROM threadmill_tallies GROUP BY pool)";

// Replicas that run it at the same time choose the same rows, so together they evict no more.
constexpr const char* kEvict = R"(
WITH excess AS (
  SELECT sum(tasks) - $2 AS tasks, sum(bytes) - $3 AS bytes FROM threadmill_tallies WHERE state >= 4
), least_worth AS (
  SELECT number, end_time, count(*) OVER so_far AS n, sum(size) OVER so_far - size AS before
  FROM (SELECT number, worth, end_time, size FROM threadmill_tasks WHERE state >= 4
        ORDER BY worth, end_time
        LIMIT (SELECT CASE WHEN bytes > 0 THEN $1 ELSE least(greatest(tasks, 0), $1) END
               FROM excess)) AS results
  WINDOW so_far AS (ORDER BY worth, end_time ROWS UNBOUNDED PRECEDING)
), evicted AS (
  DELETE FROM threadmill_tasks WHERE number = ANY (ARRAY(
    SELECT number FROM threadmill_tasks WHERE number = ANY (ARRAY(
      SELECT number FROM least_worth, excess
      WHERE (n <= excess.tasks OR before < excess.bytes) AND end_time < now() - $5
      UNION ALL
      SELECT number FROM generate_series(0, 2) AS level, LATERAL (
        SELECT number FROM threadmill_tasks
        WHERE state >= 4 AND worth = level AND end_time < now() - greatest($4, $5)
        ORDER BY end_time LIMIT $1) AS old))
    FOR UPDATE SKIP LOCKED))
  RETURNING 1
)
SELECT count(*) FROM evicted)";

// Takes over the tallies of sessions that have ended.
constexpr const char* kFoldTallies = R"(
WITH orphans AS (
  DELETE FROM threadmill_tallies WHERE (pool, state, backend) IN (
    SELECT pool, state, backend FROM threadmill_tallies
    WHERE backend NOT IN (SELECT pid FROM pg_stat_activity) FOR UPDATE SKIP LOCKED)
  RETURNING pool, state, tasks, bytes
)
INSERT INTO threadmill_tallies AS t
SELECT pool, state, pg_backend_pid(), sum(tasks), sum(bytes) FROM orphans GROUP BY pool, state
ON CONFLICT (pool, state, backend) DO UPDATE
SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes)";

}  // namespace

void Sweeper::SweepBy(Deadline time) {
  const Lock lock(mutex_);
  if (time >= next_sweep_) return;
  next_sweep_ = time;
  Ring();
}

Deadline Sweeper::Step() {
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    const Deadline due =
        std::max(std::min(next_sweep_, next_housekeeping_), After(kSweepSpacing, last_sweep_));
    if (now < due) return due;
    next_sweep_ = kNever;
  }
  last_sweep_ = now;
  absl::Status done = SoundAlarms();
  if (done.ok() && now >= next_housekeeping_) done = KeepHouse();
  if (!done.ok()) {
    next_housekeeping_ = After(kPollInterval);
    evict_from_ = After(kGrace + kPollInterval);  // Waiters were cut off too.
  }
  return now;
}

absl::Status Sweeper::SoundAlarms() {
  ASSIGN_OR_RETURN(const Rows rows,
                   connection_.Run(kSoundAlarms, Bigint(kMostRows), Interval(lease_)));
  const std::shared_ptr<const Layout> layout = control_.layout();
  std::set<std::string> queued;
  for (int i = 0; i < rows.size(); ++i) {
    Row row = rows[i];
    const TaskRow task = TaskRow::Read(row);
    if (task.progress.state == TaskState::kQueued) queued.insert(task.pool);
    if (!IsFinal(task.progress.state)) continue;
    CountEnd(*layout, task);
    hints_.Ended(task.key.number);
  }
  for (const std::string& pool : queued) hints_.Queued(pool);

  ASSIGN_OR_RETURN(const Rows next, connection_.Run(kNextAlarm, Interval(kPollInterval)));
  if (next.size() > 0) {
    Row row = next[0];
    const absl::Time alarm = *row.Time();
    SweepBy(After(absl::ToChronoMicroseconds(alarm - *row.Time())));
  }
  return absl::OkStatus();
}

absl::Status Sweeper::KeepHouse() {
  next_housekeeping_ = After(kPollInterval);
  RETURN_IF_ERROR(ReadBacklog());
  if (Clock::now() >= evict_from_) {
    RETURN_IF_ERROR(Evict());
  }
  if (Clock::now() < next_fold_) return absl::OkStatus();
  next_fold_ = After(kFoldInterval);
  return connection_.Run(kFoldTallies).status();
}

absl::Status Sweeper::ReadBacklog() {
  ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kReadBacklog));
  std::map<std::string, std::pair<std::int64_t, std::int64_t>> backlogs;
  for (int i = 0; i < rows.size(); ++i) {
    Row row = rows[i];
    auto& [queued, scheduled] = backlogs[row.Bytes()];
    queued = row.Integer();
    scheduled = row.Integer();
  }
  for (const std::shared_ptr<Pool>& pool : control_.All()) {
    const auto [queued, scheduled] = backlogs[pool->name()];
    if (pool->durable()) pool->SetBacklog(queued, scheduled);
  }
  return absl::OkStatus();
}

absl::Status Sweeper::Evict() {
  const Retention retention = control_.layout()->config.retention;
  ASSIGN_OR_RETURN(const Rows rows, connection_.Run(kEvict, Bigint(kMostRows),
                                                    Bigint(retention.count), Bigint(retention.size),
                                                    Interval(retention.age), Interval(kGrace)));
  const std::int64_t evicted = rows[0].Integer();
  evictions_ += evicted;
  if (evicted >= kMostRows) next_housekeeping_ = Clock::now();
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
