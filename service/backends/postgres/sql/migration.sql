-- From no tables, or from schema version 1 or 2, to version 3. store/schema.cc runs these in one
-- transaction, so an interrupted migration changes nothing.

-- name: find_schema
SELECT quote_ident(current_schema()) AS first_in_path,
  (SELECT relnamespace::regnamespace::text FROM pg_class
   WHERE oid = to_regclass('threadmill_schema')) AS with_tables;

-- name: set_search_path
SELECT set_config('search_path', @path, false);

-- name: read_version
SELECT max(version) AS version, max(oldest_reader) AS oldest_reader FROM threadmill_schema;

-- name: begin_migration
BEGIN;
SET LOCAL lock_timeout = '2s';
SET LOCAL enable_seqscan = on;
SET LOCAL enable_hashjoin = on;
SELECT pg_advisory_xact_lock(1953328748);
CREATE TABLE IF NOT EXISTS threadmill_schema (version integer PRIMARY KEY, oldest_reader integer NOT NULL);

-- name: set_aside_old_tables
-- Version 2 only added to version 1, so the columns and tables that version 1 lacks are added empty.
ALTER TABLE threadmill_tasks
  ADD IF NOT EXISTS keep_until timestamptz, ADD IF NOT EXISTS log_end bigint,
  ADD IF NOT EXISTS progress bigint, ADD IF NOT EXISTS progress_message bytea,
  ADD IF NOT EXISTS instance text, ADD IF NOT EXISTS history bytea, ADD IF NOT EXISTS rerun_of text,
  ADD IF NOT EXISTS was_rerun boolean, ADD IF NOT EXISTS traceparent text,
  ADD IF NOT EXISTS owes_follow_up boolean, ADD IF NOT EXISTS sql_request_id bytea,
  ADD IF NOT EXISTS key bytea;
CREATE TABLE IF NOT EXISTS threadmill_turns (rank bigint, empty_at timestamptz);
CREATE TABLE IF NOT EXISTS threadmill_rates (pool text PRIMARY KEY, empty_at timestamptz);

ALTER TABLE threadmill_tasks RENAME TO threadmill_old_tasks;
ALTER TABLE threadmill_rates RENAME TO threadmill_old_rates;
DROP INDEX threadmill_queue, threadmill_results, threadmill_request_ids;
ALTER INDEX threadmill_rates_pkey RENAME TO threadmill_old_rates_pkey;

-- name: move_old_tasks
-- An old state is its position in threadmill_state after 'submitted'. A rank below -2^32 stands for
-- a key in a fair pool, and any other is the negated priority. An alarm is when the task falls due,
-- expires or loses its lease; a scheduled task with no alarm came from threadmill_submit.
INSERT INTO threadmill_request_ids (number, create_time, request_id, fingerprint)
SELECT number, create_time, request_id, fingerprint FROM threadmill_old_tasks WHERE request_id IS NOT NULL;

INSERT INTO threadmill_request_ids (number, create_time, request_id)
SELECT number, create_time, sql_request_id FROM threadmill_old_tasks
WHERE request_id IS NULL AND sql_request_id IS NOT NULL ON CONFLICT DO NOTHING;

INSERT INTO threadmill_leases (id, expire_time, pool, instance)
SELECT number, alarm, pool, coalesce(instance, '') FROM threadmill_old_tasks WHERE state = 3;

-- A task from threadmill_submit whose request_id another task has taken must not run too.
INSERT INTO threadmill_queue (number, create_time, due_time, expire_time, start_time, place, arrival,
  lease, size, timeout, queue_timeout, priority, attempt_count, lost_lease_count, state,
  is_cancelling, is_awaited, is_fair, has_follow_up, pool, handler, rerun_of, traceparent, key,
  request_id, thread_name, params, payload)
SELECT number, create_time, CASE WHEN state = 1 THEN coalesce(alarm, due_time) ELSE due_time END,
  CASE WHEN state = 2 THEN alarm END, start_time, abs(place), CASE WHEN state = 2 THEN number END,
  CASE WHEN state = 3 THEN number END, size, timeout_us * interval '1 microsecond',
  queue_timeout_us * interval '1 microsecond', CASE WHEN rank < -4294967296 THEN 0 ELSE -rank END,
  attempts, lost_leases,
  (enum_range(NULL::threadmill_state))[CASE WHEN state = 1 AND alarm IS NULL THEN 1 ELSE state + 1 END],
  cancelled OR sql_request_id IS NOT NULL AND number <> (
    SELECT number FROM threadmill_request_ids WHERE request_id = old.sql_request_id),
  worth = 1, rank < -4294967296, CASE WHEN state > 1 OR alarm IS NOT NULL THEN owes_follow_up IS TRUE END,
  pool, handler, coalesce(rerun_of, ''),
  coalesce(traceparent, ''), coalesce(key, ''), coalesce(request_id, sql_request_id, ''),
  coalesce(thread_name, ''), coalesce(params, ''), coalesce(payload, '')
FROM threadmill_old_tasks AS old WHERE state <= 3 ORDER BY number;

-- An old worth is a position in threadmill_eviction_class. Version 1 had no class for failures.
INSERT INTO threadmill_results (number, create_time, end_time, start_time, size, timeout,
  queue_timeout, priority, attempt_count, state, eviction_class, owes_follow_up, was_rerun,
  keep_until, pool, handler, rerun_of, traceparent, key, request_id, thread_name, params, payload,
  output)
SELECT number, create_time, end_time, start_time, size, timeout_us * interval '1 microsecond',
  queue_timeout_us * interval '1 microsecond', CASE WHEN rank < -4294967296 THEN 0 ELSE -rank END,
  attempts, (enum_range(NULL::threadmill_state))[state + 1],
  (enum_range(NULL::threadmill_eviction_class))[
    CASE WHEN state > 4 AND worth IN (1, 2) THEN 4 ELSE worth + 1 END],
  owes_follow_up IS TRUE, was_rerun IS TRUE, keep_until, pool, handler, coalesce(rerun_of, ''),
  coalesce(traceparent, ''), coalesce(key, ''), coalesce(request_id, sql_request_id, ''),
  coalesce(thread_name, ''), params, CASE WHEN state > 4 THEN payload END,
  CASE WHEN state = 4 THEN coalesce(output, '') ELSE '' END
FROM threadmill_old_tasks WHERE state > 3 ORDER BY number;

INSERT INTO threadmill_attempts (number, log_end, progress, failure_code, failure_reason,
  failure_message, progress_message, history, log)
SELECT number, greatest(log_end, length(log), 0), CASE WHEN progress >= 0 THEN progress / 1e6 END,
  failure_code, coalesce(encode(failure_reason, 'escape'), ''), coalesce(failure_message, ''),
  coalesce(progress_message, ''), coalesce(history, ''), coalesce(log, '')
FROM threadmill_old_tasks
WHERE log <> '' OR progress >= 0 OR failure_reason <> '' OR history <> '';

-- The rates themselves are not stored, so a bucket is kept for longer than the slowest takes to fill.
INSERT INTO threadmill_rates (pool, is_per_key, key, empty_time, expire_time)
SELECT pool, false, ''::bytea, empty_at, timestamptz 'infinity' FROM threadmill_old_rates
UNION ALL
SELECT pool, true, coalesce(key, ''), max(empty_at), max(empty_at) + interval '30 days'
FROM (SELECT rank, max(empty_at) AS empty_at FROM threadmill_turns GROUP BY rank) AS turns
  JOIN threadmill_old_tasks USING (rank)
WHERE empty_at > now() - interval '30 days' GROUP BY 1, 3;

DROP TABLE threadmill_old_tasks, threadmill_old_rates, threadmill_turns, threadmill_tallies;
DROP FUNCTION IF EXISTS threadmill_tally, threadmill_lock_pool, threadmill_count_key, threadmill_key_rank;
SELECT threadmill_recount();
