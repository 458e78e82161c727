#include "service/postgres/exchange.h"

#include <utility>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

// Rows are found by `= ANY` and matched to their arguments by position: a join could be planned,
// while the table is small, as a scan of it. Each handler has its own stretch of the queue's index,
// so tasks that this replica cannot run cost it nothing.
constexpr const char* kExchange = R"(
WITH written AS (
  UPDATE threadmill_tasks SET (state, attempts, due_time, alarm, end_time, params, payload, size,
      worth, output, log, thread_name, failure_reason, failure_message, failure_code) = (
    SELECT next, attempts - put_back::int, now(),
      now() + CASE next WHEN 1 THEN $4[i] WHEN 2 THEN nullif(queue_timeout_us, 0) END
              * interval '1 microsecond',
      CASE WHEN next >= 4 THEN greatest(now(), start_time) END,
      CASE WHEN next < 4 THEN params END,
      CASE WHEN next < 4 THEN payload END,
      CASE WHEN next < 4 THEN size ELSE bytes END,
      CASE WHEN next >= 4 AND bytes > $11 THEN 0 ELSE worth END,
      $5[i], $6[i], $7[i],
      CASE WHEN put_back THEN failure_reason ELSE $8[i] END,
      CASE WHEN put_back THEN failure_message ELSE $9[i] END,
      CASE WHEN put_back THEN failure_code ELSE $10[i] END
    FROM (SELECT i, $3[i] = 2 AS put_back, length($5[i]) + length($6[i]) AS bytes,
                 CASE WHEN cancelled AND $3[i] < 4 THEN 7 ELSE $3[i] END AS next
          FROM (SELECT array_position($1, number) AS i OFFSET 0) AS found OFFSET 0) AS report)
  WHERE number = ANY ($1) AND state = 3 AND claim = $2[array_position($1, number)]
  RETURNING)" TASK_COLUMNS R"(
), claimed AS (
  UPDATE threadmill_tasks SET state = 3, claim = claim + 1, attempts = attempts + 1,
    start_time = greatest(now(), due_time), alarm = now() + $17, thread_name = NULL
  WHERE number = ANY (ARRAY(
    SELECT number FROM unnest($13) AS known, LATERAL (
      SELECT number, rank, place FROM threadmill_tasks
      WHERE state = 2 AND pool = $12 AND handler = known AND (rank, place) >= ($15, $16)
        AND (alarm IS NULL OR alarm > now())
      ORDER BY rank, place LIMIT $14 FOR UPDATE SKIP LOCKED) AS head
    ORDER BY rank, place LIMIT $14))
  RETURNING)" TASK_COLUMNS R"(, claim, rank, place, due_time, timeout_us, params, payload, log
)
SELECT * FROM claimed UNION ALL
SELECT *, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM written)";

}  // namespace

absl::StatusOr<Exchanged> Exchange(Connection& connection, std::span<const Report> reports,
                                   const Appetite& appetite, Duration lease,
                                   const Retention& retention) {
  const auto bytes = [reports](std::string Claim::Outcome::* field) {
    return Byteas(reports, [field](const Report& r) -> auto& { return r.outcome.*field; });
  };
  ASSIGN_OR_RETURN(
      const Rows rows,
      connection.Run(
          kExchange, Bigints(reports, [](const Report& r) { return r.claim->number(); }),
          Bigints(reports, [](const Report& r) { return r.claim->fence(); }),
          Bigints(reports, [](const Report& r) { return static_cast<int>(r.outcome.state); }),
          Bigints(reports, [](const Report& r) { return Microseconds(r.outcome.backoff); }),
          bytes(&Claim::Outcome::output), bytes(&Claim::Outcome::log),
          bytes(&Claim::Outcome::thread_name),
          Byteas(reports, [](const Report& r) { return r.outcome.failure.reason; }),
          Byteas(reports, [](const Report& r) { return Shortened(r.outcome.failure.message); }),
          Bigints(reports, [](const Report& r) { return r.outcome.failure.code; }),
          Bigint(retention.size), Text(appetite.pool), Texts(appetite.handlers),
          Bigint(appetite.count), Bigint(appetite.from.rank), Bigint(appetite.from.place),
          Interval(lease)));
  Exchanged exchanged;
  for (int i = 0; i < rows.size(); ++i) {
    Row row = rows[i];
    TaskRow task = TaskRow::Read(row);
    if (task.progress.state != TaskState::kRunning) {
      exchanged.written.push_back(std::move(task));
      continue;
    }
    const std::int64_t fence = row.Integer();
    const QueuePosition position = {.rank = row.Integer(), .place = row.Integer()};
    const Duration waited = absl::ToChronoMicroseconds(*task.progress.start_time - *row.Time());
    task.request.timeout = std::chrono::microseconds(row.Integer());
    task.request.params = DecodeParams(row.Bytes());
    task.request.payload = row.Bytes();
    task.log = row.Bytes();
    exchanged.claimed.push_back({std::move(task), fence, position, waited});
  }
  return exchanged;
}

}  // namespace threadmill::service::postgres
