-- Retention, follow-ups and ticks.

-- name: keep_results
UPDATE threadmill_results SET keep_until = now() + interval '30s' WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_results
  WHERE number = ANY (@numbers) AND (keep_until > now() + interval '20s') IS NOT TRUE
  FOR UPDATE SKIP LOCKED));

-- name: read_oldest_results
-- The limit of 7 days is for a task whose `on_end` no replica has any more. A child's result is kept
-- until its parent ends.
SELECT number, end_time, size, request_id <> '' AS has_request_id, keep_until > now() AS is_unread
FROM threadmill_results AS result
WHERE eviction_class = @eviction_class::threadmill_eviction_class AND client = @client
  AND end_time BETWEEN @from AND @until
  AND NOT (owes_follow_up AND end_time > now() - interval '7 days')
  AND (parent IS NULL OR (SELECT true FROM threadmill_forks WHERE number = result.parent) IS NULL)
ORDER BY end_time LIMIT @most;

-- name: lock_results
SELECT number, pool, client, state, eviction_class, size, request_id FROM threadmill_results
WHERE number = ANY (@numbers) FOR UPDATE SKIP LOCKED;

-- name: sum_locked
SELECT pool, client, state, eviction_class = 'evicted' AS is_evicted, count(*), sum(size)::bigint AS size
FROM locked GROUP BY 1, 2, 3, 4;

-- name: delete_results
WITH locked AS ({lock_results}), results AS (
  DELETE FROM threadmill_results WHERE number = ANY (ARRAY(SELECT number FROM locked))
), attempts AS (
  DELETE FROM threadmill_attempts WHERE number = ANY (ARRAY(SELECT number FROM locked))
), request_ids AS (
  DELETE FROM threadmill_request_ids
  WHERE request_id = ANY (ARRAY(SELECT request_id FROM locked WHERE request_id <> ''))
    AND (number IN (SELECT number FROM locked)) IS TRUE
) {sum_locked};

-- name: strip_results
-- Leaves what a repeat of the request is told.
WITH locked AS ({lock_results}), results AS (
  UPDATE threadmill_results SET eviction_class = 'evicted', size = 0, owes_follow_up = false,
    params = NULL, payload = NULL, output = ''
  WHERE number = ANY (ARRAY(SELECT number FROM locked))
), attempts AS (
  UPDATE threadmill_attempts SET log = '', log_end = 0, history = '', failure_message = ''
  WHERE number = ANY (ARRAY(SELECT number FROM locked))
) {sum_locked};

-- name: read_owing
SELECT {task_columns}, end_time, {attempt_columns}, log, params, length(output) AS output_size,
  CASE WHEN length(output) <= @largest_output THEN output END AS output
FROM (SELECT *, sum(size) OVER (ORDER BY number) - size AS size_before FROM (
        SELECT * FROM threadmill_results
        WHERE owes_follow_up AND handler = @handler AND key <> ALL (@skipped_keys)
        ORDER BY number LIMIT @count) AS oldest
) AS task {join_attempts}
WHERE size_before < @most_bytes ORDER BY number;

-- name: settle_follow_ups
UPDATE threadmill_results SET owes_follow_up = false, params = CASE WHEN payload IS NOT NULL THEN params END
WHERE number = ANY (@numbers);

-- name: mark_rerun
UPDATE threadmill_results SET was_rerun = true WHERE number = ANY (@numbers);

-- name: read_schedule
-- A schedule that is new, or whose times have changed, owes no earlier tick. The minute is for
-- replicas that differ during a deploy. now() is also the creation time of the tick's task.
WITH added AS (
  INSERT INTO threadmill_schedules (name, times, last_tick) SELECT @name, @times, now()
  WHERE NOT EXISTS (SELECT FROM threadmill_schedules WHERE name = @name)
), changed AS (
  UPDATE threadmill_schedules SET times = @times, last_tick = greatest(last_tick, now() - interval '1 minute')
  WHERE name = @name AND times <> @times
)
SELECT now() AS transaction_time, CASE WHEN times = @times THEN last_tick ELSE now() END AS last_tick,
  task_number AS number, task_time AS create_time, run_id, run_time,
  EXISTS (SELECT FROM threadmill_queue WHERE number = task_number) AS is_unfinished
FROM (SELECT) AS one LEFT JOIN threadmill_schedules ON name = @name;

-- name: store_tick
UPDATE threadmill_schedules SET last_tick = @tick, task_number = @number, task_time = @create_time
WHERE name = @name;

-- name: store_run
UPDATE threadmill_schedules SET run_id = @id, run_time = @create_time WHERE name = @name;
