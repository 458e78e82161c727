-- Sessions, transactions and hints.

-- name: configure_session
-- A queue's size changes faster than its statistics, so every statement is written for one plan,
-- and the planner is left no other. A role's own time-outs would cut statements and idle sessions
-- short; those set here free the locks of a client that has stopped. Some servers lack some of
-- these settings, and do without.
SET statement_timeout = 0;
SET default_transaction_isolation = 'read committed';
DO $$ DECLARE setting text[]; BEGIN
  FOREACH setting SLICE 1 IN ARRAY '{
      {plan_cache_mode, force_generic_plan}, {enable_seqscan, off}, {enable_bitmapscan, off},
      {enable_hashjoin, off}, {enable_mergejoin, off}, {enable_memoize, off}, {jit, off},
      {max_parallel_workers_per_gather, 0},
      {lock_timeout, 0}, {transaction_timeout, 0}, {idle_session_timeout, 0},
      {idle_in_transaction_session_timeout, 2s}, {client_connection_check_interval, 1s},
      {tcp_user_timeout, 10s}, {tcp_keepalives_idle, 10s}}'::text[] LOOP
    BEGIN
      PERFORM set_config(setting[1], setting[2], false);
    EXCEPTION WHEN OTHERS THEN
    END;
  END LOOP;
END $$;

-- name: read_process
SELECT pg_backend_pid() AS process;

-- name: hold_process
-- The open transaction keeps a pooler from lending this server process to another client.
BEGIN;
{read_process};

-- name: end_previous_session
-- Each session of a connection holds the advisory lock @session_key. A session that waits for a
-- standby is left alone: ending it would make its commit visible, though a fail-over could lose that.
SELECT wait_event = 'SyncRep' AS awaits_standby,
  CASE WHEN wait_event IS DISTINCT FROM 'SyncRep' THEN pg_terminate_backend(pid) END
FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND classid::bigint << 32 | objid::bigint = @session_key;

-- name: lock_session
SELECT pg_advisory_lock(@session_key);

-- name: end_stalled_sessions
-- No time-out ends the transaction of a replica that froze half-way through a message.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE usename = current_user AND datname = current_database() AND application_name LIKE 'threadmill %'
  AND wait_event IN ('ClientRead', 'ClientWrite') AND query_start < now() - interval '1 minute'
  AND xact_start IS NOT NULL;

-- name: begin
BEGIN;

-- name: commit
COMMIT;

-- name: read_clock
SELECT now() AS transaction_time, clock_timestamp() AS clock_time;

-- name: lock_key
@kind::int, hashtext(current_schema() || ' ' || @name);

-- name: lock
SELECT pg_advisory_xact_lock({lock_key});

-- name: try_lock
SELECT pg_try_advisory_xact_lock({lock_key}) AS is_locked;

-- name: listen
DO $$ BEGIN EXECUTE format('LISTEN %I', threadmill_channel()); END $$;

-- name: notify
SELECT pg_notify(threadmill_channel(), payload) FROM unnest(@payloads) AS payload;
