-- A pg_dump of schema version 2: a paused fair pool with a failed task that owes its follow-up, a
-- queued one, and one from SQL. Every later version must open it, so it never changes.
CREATE FUNCTION threadmill_count_key(key_rank bigint, most bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
  RETURN (SELECT count(*) FROM (
    SELECT FROM (SELECT pool, handler, min(place) AS place FROM threadmill_turns
                 WHERE rank = key_rank GROUP BY pool, handler) AS lane, LATERAL (
      SELECT FROM threadmill_tasks t
      WHERE state = 2 AND t.pool = lane.pool AND t.handler = lane.handler AND rank = key_rank
        AND t.place >= lane.place LIMIT most) AS queued
    LIMIT most) AS counted);
END $$;
CREATE FUNCTION threadmill_key_rank(pool text, key bytea) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
  SELECT ('x' || encode(substr(sha256(convert_to(pool, 'UTF8') || '\x00'::bytea || coalesce(key, '')),
                               1, 8), 'hex'))::bit(64)::bigint & 4611686018427387903
         | (-9223372036854775807 - 1) $$;
CREATE FUNCTION threadmill_lock_pool(name text, OUT queued bigint, OUT pending bigint, OUT pending_bytes bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(1953328748, hashtext(name));
  SELECT coalesce(sum(tasks) FILTER (WHERE state = 2), 0), coalesce(sum(tasks), 0),
         coalesce(sum(bytes), 0)
  INTO queued, pending, pending_bytes FROM threadmill_tallies WHERE pool = name AND state < 4;
END $$;
CREATE FUNCTION threadmill_submit(pool text, handler text, payload bytea DEFAULT '\x'::bytea, params jsonb DEFAULT NULL::jsonb, request_id text DEFAULT NULL::text, key text DEFAULT NULL::text, priority integer DEFAULT 0, delay interval DEFAULT '00:00:00'::interval, traceparent text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'SCHEMA_NAME', 'pg_temp'
    AS $_$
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
END $_$;
CREATE FUNCTION threadmill_tally() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog'
    AS $$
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
CREATE SEQUENCE threadmill_numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE threadmill_rates (
    pool text NOT NULL COLLATE pg_catalog."C",
    empty_at timestamp with time zone NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE threadmill_schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    times text NOT NULL,
    last_tick timestamp with time zone NOT NULL,
    task_number bigint,
    task_time timestamp with time zone
)
WITH (fillfactor='20');
CREATE TABLE threadmill_schema (
    version integer NOT NULL,
    oldest_reader integer NOT NULL
);
CREATE TABLE threadmill_settings (
    pool text NOT NULL COLLATE pg_catalog."C",
    setting text NOT NULL COLLATE pg_catalog."C",
    value bigint NOT NULL,
    overrides boolean NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE threadmill_tallies (
    pool text NOT NULL COLLATE pg_catalog."C",
    state smallint NOT NULL,
    backend integer NOT NULL,
    tasks bigint NOT NULL,
    bytes bigint NOT NULL,
    departures bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE threadmill_tasks (
    number bigint NOT NULL,
    create_time timestamp with time zone DEFAULT now() NOT NULL,
    due_time timestamp with time zone DEFAULT now() NOT NULL,
    start_time timestamp with time zone,
    end_time timestamp with time zone,
    alarm timestamp with time zone,
    rank bigint DEFAULT 0 NOT NULL,
    place bigint NOT NULL,
    claim bigint DEFAULT 0 NOT NULL,
    timeout_us bigint DEFAULT 0 NOT NULL,
    queue_timeout_us bigint DEFAULT 0 NOT NULL,
    size bigint DEFAULT 0 NOT NULL,
    failure_code bigint DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    state smallint NOT NULL,
    lost_leases smallint DEFAULT 0 NOT NULL,
    worth smallint DEFAULT 2 NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    pool text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C",
    request_id bytea,
    fingerprint bytea,
    thread_name bytea,
    failure_reason bytea,
    failure_message bytea,
    params bytea,
    payload bytea,
    output bytea,
    log bytea,
    keep_until timestamp with time zone,
    log_end bigint,
    progress bigint,
    progress_message bytea,
    instance text,
    history bytea,
    rerun_of text,
    was_rerun boolean,
    traceparent text,
    owes_follow_up boolean,
    sql_request_id bytea,
    key bytea
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');
ALTER TABLE ONLY threadmill_tasks ALTER COLUMN payload SET STORAGE EXTERNAL;
ALTER TABLE ONLY threadmill_tasks ALTER COLUMN output SET STORAGE EXTERNAL;
CREATE TABLE threadmill_turns (
    rank bigint NOT NULL,
    place bigint NOT NULL,
    turn timestamp with time zone NOT NULL,
    since timestamp with time zone,
    empty_at timestamp with time zone,
    pool text NOT NULL COLLATE pg_catalog."C",
    handler text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');
INSERT INTO threadmill_schedules VALUES ('leap', '0 0 29 2 * UTC', '2026-12-29 02:55:59.900651+00', NULL, NULL);
INSERT INTO threadmill_schema VALUES (1, 1);
INSERT INTO threadmill_schema VALUES (2, 1);
INSERT INTO threadmill_settings VALUES ('default', 'paused', 1, true, 1);
INSERT INTO threadmill_tallies VALUES ('default', 2, 27994, -1, -13, 1);
INSERT INTO threadmill_tallies VALUES ('default', 3, 27994, 0, 0, 1);
INSERT INTO threadmill_tallies VALUES ('default', 5, 27994, 1, 13, 0);
INSERT INTO threadmill_tallies VALUES ('default', 2, 27991, 2, 20, 0);
INSERT INTO threadmill_tallies VALUES ('default', 1, 28015, 1, 8, 0);
INSERT INTO threadmill_tasks VALUES (1, '2026-12-29 02:55:59.916788+00', '2026-12-29 02:55:59.927673+00', '2026-12-29 02:55:59.921606+00', '2026-12-29 02:55:59.927673+00', NULL, -9222242569571968667, 1, 1, 0, 0, 13, 1, 1, 5, 0, 3, false, 'default', 'default', '\x6661696c6564', '\x2d90b0cac4a92ed3c64f7523d3d64fc243115fc62d67d41a249ffe2e2add832b', '\x64656661756c742d7468726561642d31', '\x455849545f434f4445', '\x66616c736520657869746564207769746820636f64652031', '\x', '\x6661696c6564', '\x', '\x', NULL, 0, -1, '\x', 'e61777481ca348ec', NULL, NULL, NULL, NULL, true, NULL, '\x61');
INSERT INTO threadmill_tasks VALUES (2, '2026-12-29 02:55:59.940565+00', '2026-12-29 02:55:59.940565+00', NULL, NULL, NULL, -6760028698521651032, 2, 0, 0, 0, 7, 0, 0, 2, 0, 2, false, 'default', 'default', NULL, NULL, NULL, NULL, NULL, '\x', '\x717565756564', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL, '\x62');
INSERT INTO threadmill_tasks VALUES (3, '2026-12-29 02:56:00.226564+00', '2026-12-29 02:56:00.226564+00', NULL, NULL, NULL, 0, 0, 0, 0, 0, 8, 0, 0, 1, 0, 2, false, 'default', 'default', NULL, NULL, NULL, NULL, NULL, '\x', '\x66726f6d2073716c', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO threadmill_turns VALUES (-6760028698521651032, 2, '2026-12-29 02:55:59.941121+00', '2026-12-29 02:55:59.940565+00', NULL, 'default', 'default');
SELECT pg_catalog.setval('threadmill_numbers', 3, true);
ALTER TABLE ONLY threadmill_rates
    ADD CONSTRAINT threadmill_rates_pkey PRIMARY KEY (pool);
ALTER TABLE ONLY threadmill_schedules
    ADD CONSTRAINT threadmill_schedules_pkey PRIMARY KEY (name);
ALTER TABLE ONLY threadmill_schema
    ADD CONSTRAINT threadmill_schema_pkey PRIMARY KEY (version);
ALTER TABLE ONLY threadmill_settings
    ADD CONSTRAINT threadmill_settings_pkey PRIMARY KEY (pool, setting);
ALTER TABLE ONLY threadmill_tallies
    ADD CONSTRAINT threadmill_tallies_pkey PRIMARY KEY (pool, state, backend);
ALTER TABLE ONLY threadmill_tasks
    ADD CONSTRAINT threadmill_tasks_pkey PRIMARY KEY (number);
CREATE INDEX threadmill_alarms ON threadmill_tasks USING btree (alarm) WHERE (alarm IS NOT NULL);
CREATE INDEX threadmill_capped_keys ON threadmill_turns USING btree (((rank + 0))) WHERE (since IS NULL);
CREATE INDEX threadmill_follow_ups ON threadmill_tasks USING btree (handler, ((number + 0))) WHERE (owes_follow_up AND (state >= 4));
CREATE INDEX threadmill_listing ON threadmill_tasks USING btree (((((state)::text || ' '::text) || pool)), ((number + 0)));
CREATE INDEX threadmill_queue ON threadmill_tasks USING btree (pool, handler, rank, place) WHERE (state = 2);
CREATE UNIQUE INDEX threadmill_request_ids ON threadmill_tasks USING btree (request_id) WHERE (request_id IS NOT NULL);
CREATE INDEX threadmill_results ON threadmill_tasks USING btree (worth, end_time) WHERE (state >= 4);
CREATE INDEX threadmill_running_keys ON threadmill_tasks USING btree (rank) WITH (deduplicate_items=off) WHERE ((state = 3) AND (rank < '-4294967296'::bigint));
CREATE UNIQUE INDEX threadmill_sql_request_ids ON threadmill_tasks USING btree (sql_request_id) WHERE (sql_request_id IS NOT NULL);
CREATE INDEX threadmill_turn_keys ON threadmill_turns USING btree (rank) WITH (deduplicate_items=off);
CREATE INDEX threadmill_turn_order ON threadmill_turns USING btree (pool, handler, turn);
CREATE INDEX threadmill_unchecked ON threadmill_tasks USING btree (((number + 0))) WHERE ((state = 1) AND (alarm IS NULL));
CREATE TRIGGER deleted AFTER DELETE ON threadmill_tasks REFERENCING OLD TABLE AS changed_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally('-1');
CREATE TRIGGER inserted AFTER INSERT ON threadmill_tasks REFERENCING NEW TABLE AS changed_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally('1');
CREATE TRIGGER truncated AFTER TRUNCATE ON threadmill_tasks FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally();
CREATE TRIGGER updated AFTER UPDATE ON threadmill_tasks REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally();
REVOKE ALL ON FUNCTION threadmill_submit(pool text, handler text, payload bytea, params jsonb, request_id text, key text, priority integer, delay interval, traceparent text) FROM PUBLIC;
