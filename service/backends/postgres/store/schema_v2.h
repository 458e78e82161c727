// The step from schema version 1 to 2.
#pragma once

namespace threadmill::service::postgres {

inline constexpr const char* kVersion2 = R"(
-- A result that a call has yet to read is not evicted before this.
ALTER TABLE threadmill_tasks ADD keep_until timestamptz;

-- All the bytes that were ever logged; and the latest attempt's progress, in millionths.
ALTER TABLE threadmill_tasks ADD log_end bigint, ADD progress bigint, ADD progress_message bytea;

-- The replica that runs it; and its last attempts, a line each, as in attempt_history.h.
ALTER TABLE threadmill_tasks ADD instance text, ADD history bytea;

-- A task that ends without success keeps its request, and has worth 3. Worth 4 is an evicted task
-- that is kept only for its request_id; it is tallied under the pool '' and the state 0.
ALTER TABLE threadmill_tasks ADD rerun_of text, ADD was_rerun boolean;

-- The parent of its spans, as in the W3C header.
ALTER TABLE threadmill_tasks ADD traceparent text;

-- True until its follow-up has been made.
ALTER TABLE threadmill_tasks ADD owes_follow_up boolean;
CREATE INDEX threadmill_follow_ups ON threadmill_tasks (handler, (number + 0))
  WHERE owes_follow_up AND state >= 4;

-- The last tick that each schedule has dealt with, and the last task that it made.
CREATE TABLE threadmill_schedules (
  name text COLLATE "C" PRIMARY KEY,
  times text NOT NULL,
  last_tick timestamptz NOT NULL,
  task_number bigint,
  task_time timestamptz
) WITH (fillfactor = 20);

-- What UpdatePool has set for all replicas. One that starts later takes only what overrides the file.
CREATE TABLE threadmill_settings (
  pool text COLLATE "C",
  setting text COLLATE "C",
  value bigint NOT NULL,
  overrides boolean NOT NULL,
  version bigint NOT NULL,
  PRIMARY KEY (pool, setting)
);

-- A task from threadmill_submit is SCHEDULED with no alarm until a replica has checked it. Its
-- request_id waits in a column of its own, or a replica that met the same id would have to wait for
-- the caller's transaction.
ALTER TABLE threadmill_tasks ADD sql_request_id bytea;
CREATE UNIQUE INDEX threadmill_sql_request_ids ON threadmill_tasks (sql_request_id)
  WHERE sql_request_id IS NOT NULL;
CREATE INDEX threadmill_unchecked ON threadmill_tasks ((number + 0)) WHERE state = 1 AND alarm IS NULL;

CREATE FUNCTION threadmill_submit(pool text, handler text, payload bytea DEFAULT '',
    params jsonb DEFAULT NULL, request_id text DEFAULT NULL, key text DEFAULT NULL,
    priority integer DEFAULT 0, delay interval DEFAULT '0', traceparent text DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$
#variable_conflict use_variable
DECLARE
  id bytea := convert_to(nullif(request_id, ''), 'UTF8');
  key_bytes bytea := convert_to(nullif(key, ''), 'UTF8');
  encoded bytea;
  made record;
BEGIN
  IF (pool ~ '^\w[\w.-]{0,62}$' AND handler ~ '^\w[\w.-]{0,62}$') IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'pool and handler must be names';
  ELSIF length(id) > 256 OR length(key_bytes) > 256 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'request_id and key hold at most 256 bytes';
  ELSIF delay NOT BETWEEN '0' AND '366 days' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'delay must be from 0 to 366 days';
  ELSIF jsonb_typeof(params) <> 'object' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'params must be a JSON object';
  END IF;
  SELECT coalesce(string_agg(int4send(length(n)) || n || int4send(length(v)) || v, ''), '') INTO encoded
  FROM jsonb_each_text(params) AS p (name, value),
    convert_to(p.name, 'UTF8') AS n, convert_to(p.value, 'UTF8') AS v;
  LOOP
    IF id IS NOT NULL THEN
      SELECT t.number, t.create_time INTO made FROM (
        SELECT number, create_time FROM threadmill_tasks AS a WHERE a.request_id = id UNION ALL
        SELECT number, create_time FROM threadmill_tasks WHERE sql_request_id = id) AS t LIMIT 1;
      EXIT WHEN FOUND;
    END IF;
    INSERT INTO threadmill_tasks AS t (number, create_time, due_time, rank, place, state, size, pool,
      handler, sql_request_id, key, params, payload, traceparent)
    SELECT nextval('threadmill_numbers'), moment, moment + coalesce(delay, '0'),
      -coalesce(priority, 0)::bigint, 0, 1,
      coalesce(length(payload), 0) + length(encoded) + coalesce(length(id), 0) + coalesce(length(key_bytes), 0),
      pool, handler, id, key_bytes, encoded, coalesce(payload, ''), left(traceparent, 256)
    FROM clock_timestamp() AS moment
    ON CONFLICT (sql_request_id) WHERE sql_request_id IS NOT NULL DO NOTHING
    RETURNING t.number, t.create_time INTO made;
    EXIT WHEN FOUND;
  END LOOP;
  PERFORM pg_notify('threadmill', 'n');
  RETURN 'pg-' || to_hex((extract(epoch FROM made.create_time) * 1e6)::bigint) || '-' || made.number;
END $$;
REVOKE ALL ON FUNCTION threadmill_submit FROM PUBLIC;
DO $$ BEGIN
  EXECUTE format('ALTER FUNCTION threadmill_submit SET search_path = %I, pg_temp', current_schema());
END $$;

-- On expressions, so that the planner takes it for no other statement.
CREATE INDEX threadmill_listing ON threadmill_tasks ((state::text || ' ' || pool), (number + 0));

-- How many tasks have ever left the state, on balance in each statement.
ALTER TABLE threadmill_tallies ADD departures bigint NOT NULL DEFAULT 0;

-- In a fair pool a task's rank stands for its pool and key, and is below -2^32, where no priority
-- is. So each key has its own stretch of the queue's index.
ALTER TABLE threadmill_tasks ADD key bytea;
CREATE FUNCTION threadmill_key_rank(pool text, key bytea) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT ('x' || encode(substr(sha256(convert_to(pool, 'UTF8') || '\x00'::bytea || coalesce(key, '')),
                               1, 8), 'hex'))::bit(64)::bigint & 4611686018427387903
         | (-9223372036854775807 - 1) $$;
CREATE INDEX threadmill_running_keys ON threadmill_tasks (rank) WITH (deduplicate_items = off)
  WHERE state = 3 AND rank < -4294967296;

-- The order in which keys are served. Every statement that queues a fair pool's tasks adds a row for
-- each key and handler, and the claim that serves the key replaces them all with one. So each queued
-- task has a row, and no submitter waits for a claim.
CREATE TABLE threadmill_turns (
  rank bigint NOT NULL,
  -- None of the tasks that this row stands for has a lower place.
  place bigint NOT NULL,
  -- Keys are served in this order, and not before this time.
  turn timestamptz NOT NULL,
  -- Since when the first of those tasks could have started; null while the key is at its cap.
  since timestamptz,
  -- The state of the key's rate: when it last had no token.
  empty_at timestamptz,
  pool text COLLATE "C" NOT NULL,
  handler text COLLATE "C" NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX threadmill_turn_order ON threadmill_turns (pool, handler, turn);
CREATE INDEX threadmill_turn_keys ON threadmill_turns (rank) WITH (deduplicate_items = off);
CREATE INDEX threadmill_capped_keys ON threadmill_turns ((rank + 0)) WHERE since IS NULL;

-- The state of each pool's own rate.
CREATE TABLE threadmill_rates (pool text COLLATE "C" PRIMARY KEY, empty_at timestamptz NOT NULL)
  WITH (fillfactor = 20);

-- A key's queued tasks, up to `most`. Like threadmill_lock_pool, it sees what has just been committed.
CREATE FUNCTION threadmill_count_key(key_rank bigint, most bigint) RETURNS bigint
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
  RETURN (SELECT count(*) FROM (
    SELECT FROM (SELECT pool, handler, min(place) AS place FROM threadmill_turns
                 WHERE rank = key_rank GROUP BY pool, handler) AS lane, LATERAL (
      SELECT FROM threadmill_tasks t
      WHERE state = 2 AND t.pool = lane.pool AND t.handler = lane.handler AND rank = key_rank
        AND t.place >= lane.place LIMIT most) AS queued
    LIMIT most) AS counted);
END $$;

-- It finds the tallies and turns beside the tasks, whatever the caller's search path. The SET clause restores
-- that path afterwards.
CREATE OR REPLACE FUNCTION threadmill_tally() RETURNS trigger LANGUAGE plpgsql
SET search_path = pg_catalog AS $$
BEGIN
  PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA) || ', pg_temp', true);
  IF TG_OP = 'UPDATE' THEN
    INSERT INTO threadmill_tallies AS t
    SELECT pool, state, pg_backend_pid(), sum(sign), sum(sign * size), greatest(-sum(sign), 0)
    FROM (SELECT CASE WHEN worth = 4 THEN '' ELSE pool END AS pool,
            CASE WHEN worth = 4 THEN 0 ELSE state END AS state, size, 1 AS sign FROM new_rows UNION ALL
          SELECT CASE WHEN worth = 4 THEN '' ELSE pool END, CASE WHEN worth = 4 THEN 0 ELSE state END,
            size, -1 FROM old_rows) AS changes
    GROUP BY pool, state HAVING sum(sign) <> 0 OR sum(sign * size) <> 0
    ON CONFLICT (pool, state, backend) DO UPDATE
    SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes,
      departures = t.departures + excluded.departures;
    IF EXISTS (SELECT FROM new_rows WHERE state = 2 AND rank < -4294967296) THEN
      INSERT INTO threadmill_turns
      SELECT rank, min(place), clock_timestamp(), min(due_time), NULL, pool, handler FROM new_rows
      WHERE state = 2 AND rank < -4294967296 GROUP BY rank, pool, handler ORDER BY 2;
    END IF;
  ELSIF TG_OP = 'TRUNCATE' THEN
    DELETE FROM threadmill_tallies;
    DELETE FROM threadmill_turns;
  ELSE
    INSERT INTO threadmill_tallies AS t
    SELECT CASE WHEN worth = 4 THEN '' ELSE pool END, CASE WHEN worth = 4 THEN 0 ELSE state END,
      pg_backend_pid(), TG_ARGV[0]::int * count(*), TG_ARGV[0]::int * sum(size)
    FROM changed_rows GROUP BY 1, 2
    ON CONFLICT (pool, state, backend) DO UPDATE
    SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes;
    IF TG_OP = 'INSERT' AND EXISTS (SELECT FROM changed_rows WHERE rank < -4294967296) THEN
      INSERT INTO threadmill_turns
      SELECT rank, min(place), clock_timestamp(), min(due_time), NULL, pool, handler
      FROM changed_rows WHERE state = 2 AND rank < -4294967296 GROUP BY rank, pool, handler
      ORDER BY 2;
    END IF;
  END IF;
  RETURN NULL;
END $$;

-- Version 1's trigger may have counted another schema's tasks here.
DELETE FROM threadmill_tallies;
INSERT INTO threadmill_tallies
SELECT pool, state, 0, count(*), sum(size) FROM threadmill_tasks GROUP BY pool, state;

INSERT INTO threadmill_schema (version, oldest_reader) VALUES (2, 1))";

}  // namespace threadmill::service::postgres
