#include "service/backends/postgres/claiming/write_and_claim.h"

#include <ranges>
#include <utility>

#include "absl/strings/str_replace.h"
#include "service/backends/postgres/store/attempt_history.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

// Rows are found by `= ANY`, and matched to their arguments by `width_bucket`, which is a binary
// search: a join could be planned, while the table is small, as a scan of it. Each handler has its
// own stretch of the queue's index, so tasks that this replica cannot run cost it nothing. It waits
// for no lock: a report whose row another session holds comes back as the task that still runs,
// with no fence.
constexpr const char* kWriteAndClaim = R"(
WITH written AS (
  UPDATE threadmill_tasks SET (state, attempts, due_time, alarm, end_time, params, payload, size,
      worth, output, log, thread_name, failure_reason, failure_message, failure_code,
      log_end, progress, progress_message, history) = (
    SELECT next, attempts - @uncounted[i], now(),
      now() + CASE next WHEN {SCHEDULED} THEN @retry_delays[i]
                        WHEN {QUEUED} THEN nullif(queue_timeout_us, 0) END
              * interval '1 microsecond',
      CASE WHEN next >= {FIRST_FINAL} THEN greatest(now(), start_time) END,
      CASE WHEN keeps_request OR owes_follow_up THEN params END,
      CASE WHEN keeps_request THEN payload END,
      CASE WHEN next < {FIRST_FINAL} THEN size WHEN keeps_request THEN size + bytes ELSE bytes END,
      CASE WHEN next >= {FIRST_FINAL} AND bytes > @retention_size THEN {TOO_LARGE}
           WHEN next > {SUCCEEDED} THEN {UNSUCCESSFUL} ELSE worth END,
      new_output, new_log, @thread_names[i],
      CASE WHEN put_back THEN failure_reason ELSE @reasons[i] END,
      CASE WHEN put_back THEN failure_message ELSE @messages[i] END,
      CASE WHEN put_back THEN failure_code ELSE @codes[i] END,
      @log_ends[i], @progress[i], @progress_messages[i], nullif(@histories[i], '')
    FROM (SELECT *, @states[i] = {QUEUED} AS put_back,
                 coalesce(length(new_output), 0) + coalesce(length(new_log), 0) AS bytes,
                 CASE WHEN cancelled AND @states[i] < {FIRST_FINAL} THEN {CANCELLED}
                      ELSE @states[i] END AS next
          FROM (SELECT i, @outputs[i] AS new_output, @logs[i] AS new_log
                FROM (SELECT width_bucket(number, @numbers) AS i) AS place OFFSET 0) AS found OFFSET 0) AS report,
      LATERAL (SELECT next < {FIRST_FINAL} OR next > {SUCCEEDED} AND size + bytes <= @retention_size
               AS keeps_request) AS kept)
  WHERE number = ANY (ARRAY(
    SELECT number FROM threadmill_tasks WHERE number = ANY (@numbers) AND state = {RUNNING}
      AND claim = @fences[width_bucket(number, @numbers)]
    FOR UPDATE SKIP LOCKED))
  RETURNING {TASK_COLUMNS}
), claimed AS (
  UPDATE threadmill_tasks SET state = {RUNNING}, claim = claim + 1, attempts = attempts + 1,
    start_time = greatest(now(), due_time), alarm = now() + @lease, thread_name = NULL,
    progress = NULL, instance = @instance
  WHERE number = ANY (ARRAY({TO_CLAIM}))
  RETURNING {TASK_COLUMNS}, claim, rank, place, due_time, log, {REQUEST_COLUMNS}
)
SELECT * FROM claimed UNION ALL
SELECT *, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM written UNION ALL
SELECT {TASK_COLUMNS}, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM threadmill_tasks
WHERE number = ANY (ARRAY(SELECT unnest(@numbers) EXCEPT SELECT number FROM written))
  AND state = {RUNNING} AND claim = @fences[width_bucket(number, @numbers)])";

// A task that has lost a lease is never claimed ahead, where one that crashes replicas would take
// many others with it each time. Nor are those behind it, or it would never get a thread.
constexpr const char* kFirstInQueue = R"(
    SELECT number FROM (
      SELECT number, row_number() OVER so_far AS n, max(lost_leases) OVER so_far AS most_lost
      FROM unnest(@handlers, @counts) AS known (name, most), LATERAL (
        SELECT number, rank, place, lost_leases FROM threadmill_tasks
        WHERE state = {QUEUED} AND pool = @pool AND handler = name
          AND (rank, place) >= (@from_rank, @from_place) AND (alarm IS NULL OR alarm > now())
        ORDER BY rank, place LIMIT most FOR UPDATE SKIP LOCKED) AS head
      WINDOW so_far AS (ORDER BY rank, place ROWS UNBOUNDED PRECEDING)) AS queued
    WHERE n <= CASE WHEN most_lost = 0 THEN @count ELSE @count - @ahead END)";

// `IS TRUE` keeps the planner to the numbers.
constexpr const char* kChosen = R"(
    SELECT number FROM threadmill_tasks
    WHERE number = ANY (@chosen) AND (state = {QUEUED}) IS TRUE FOR UPDATE SKIP LOCKED)";

const char* StatementFor(const ClaimRequest& wanted) {
  static const std::string kInOrder =
      absl::StrReplaceAll(kWriteAndClaim, {{"{TO_CLAIM}", kFirstInQueue}});
  static const std::string kByNumber =
      absl::StrReplaceAll(kWriteAndClaim, {{"{TO_CLAIM}", kChosen}});
  return (wanted.chosen ? kByNumber : kInOrder).c_str();
}

}  // namespace

absl::StatusOr<WrittenAndClaimed> WriteAndClaim(Connection& connection,
                                                std::span<const Report> reports,
                                                const ClaimRequest& wanted, Duration lease,
                                                const Retention& retention) {
  const auto reason = [](const Report& r) {
    return r.outcome.failure ? r.outcome.failure->ReasonName() : "";
  };
  const auto message = [](const Report& r) {
    return r.outcome.failure ? Shortened(r.outcome.failure->message) : "";
  };
  const auto code = [](const Report& r) { return r.outcome.failure ? r.outcome.failure->code : 0; };
  const auto retry_delay = [](const Report& r) { return Microseconds(r.outcome.retry_delay); };
  const absl::StatusOr<Rows> rows = connection.Run(
      StatementFor(wanted),
      {{"numbers", Bigints(reports, [](auto& r) { return r.claim->number(); })},
       {"fences", Bigints(reports, [](auto& r) { return r.claim->fence(); })},
       {"states", Bigints(reports, [](auto& r) { return static_cast<int>(r.outcome.state); })},
       {"retry_delays", Bigints(reports, retry_delay)},
       {"outputs", SparseByteas(reports, [](auto& r) -> auto& { return r.output; })},
       {"logs", SparseByteas(reports, [](auto& r) -> auto& { return r.log.bytes; })},
       {"log_ends", Bigints(reports, [](auto& r) { return r.log.end; })},
       {"progress",
        Bigints(reports, [](auto& r) { return TaskRow::Millionths(r.extent.progress); })},
       {"progress_messages",
        SparseByteas(reports,
                     [](auto& r) { return r.extent.progress ? r.extent.progress->message : ""; })},
       {"histories",
        SparseByteas(reports, [](auto& r) { return EncodeHistory(r.extent.history); })},
       {"uncounted", Bigints(reports, [](auto& r) { return r.outcome.counts ? 0 : 1; })},
       {"instance", Text(wanted.instance)},
       {"thread_names", Byteas(reports, [](auto& r) { return r.claim->thread_name(); })},
       {"reasons", SparseByteas(reports, reason)},
       {"messages", SparseByteas(reports, message)},
       {"codes", Bigints(reports, code)},
       {"retention_size", Bigint(retention.size)},
       {"pool", Text(wanted.pool)},
       {"handlers", Texts(std::views::keys(wanted.handlers))},
       {"counts", Bigints(std::views::values(wanted.handlers))},
       {"count", Bigint(wanted.count)},
       {"ahead", Bigint(wanted.ahead)},
       {"chosen", Bigints(wanted.chosen.value_or(std::vector<std::int64_t>()))},
       {"from_rank", Bigint(wanted.from.rank)},
       {"from_place", Bigint(wanted.from.place)},
       {"lease", Interval(lease)}});
  RETURN_IF_ERROR(rows.status());
  WrittenAndClaimed result;
  for (Row row : *rows) {
    TaskRow task = TaskRow::Read(row);
    if (task.snapshot.state != TaskState::kRunning) {
      result.written.push_back(std::move(task));
      continue;
    }
    const std::int64_t fence = row.Integer();
    if (fence == 0) {
      result.locked.insert(task.key.number);
      continue;
    }
    const QueuePosition position = {.rank = row.Integer(), .place = row.Integer()};
    const Duration waited = absl::ToChronoMicroseconds(*task.snapshot.start_time - *row.Time());
    task.log = row.Bytes();
    task.ReadRequest(row);
    result.claimed.push_back({{std::move(task), fence, waited, position.rank}, position});
  }
  return result;
}

}  // namespace threadmill::service::postgres
