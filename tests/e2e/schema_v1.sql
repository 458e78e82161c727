-- A pg_dump of schema version 1, with a task in each state, named by its request_id.
-- Every later version must open it, so it never changes.
CREATE FUNCTION threadmill_lock_pool(name text, OUT queued bigint, OUT pending bigint, OUT pending_bytes bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(1953328748, hashtext(name));
  SELECT coalesce(sum(tasks) FILTER (WHERE state = 2), 0), coalesce(sum(tasks), 0),
         coalesce(sum(bytes), 0)
  INTO queued, pending, pending_bytes FROM threadmill_tallies WHERE pool = name AND state < 4;
END $$;
CREATE FUNCTION threadmill_tally() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
  IF TG_OP = 'UPDATE' THEN
    INSERT INTO threadmill_tallies AS t
    SELECT pool, state, pg_backend_pid(), sum(sign), sum(sign * size)
    FROM (SELECT pool, state, size, 1 AS sign FROM new_rows UNION ALL
          SELECT pool, state, size, -1 FROM old_rows) AS changes
    GROUP BY pool, state HAVING sum(sign) <> 0 OR sum(sign * size) <> 0
    ON CONFLICT (pool, state, backend) DO UPDATE
    SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes;
  ELSIF TG_OP = 'TRUNCATE' THEN
    DELETE FROM threadmill_tallies;
  ELSE
    INSERT INTO threadmill_tallies AS t
    SELECT pool, state, pg_backend_pid(), TG_ARGV[0]::int * count(*), TG_ARGV[0]::int * sum(size)
    FROM changed_rows GROUP BY pool, state
    ON CONFLICT (pool, state, backend) DO UPDATE
    SET tasks = t.tasks + excluded.tasks, bytes = t.bytes + excluded.bytes;
  END IF;
  RETURN NULL;
END $$;
CREATE SEQUENCE threadmill_numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE threadmill_schema (
    version integer NOT NULL,
    oldest_reader integer NOT NULL
);
CREATE TABLE threadmill_tallies (
    pool text NOT NULL COLLATE pg_catalog."C",
    state smallint NOT NULL,
    backend integer NOT NULL,
    tasks bigint NOT NULL,
    bytes bigint NOT NULL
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
    log bytea
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000');
ALTER TABLE ONLY threadmill_tasks ALTER COLUMN payload SET STORAGE EXTERNAL;
ALTER TABLE ONLY threadmill_tasks ALTER COLUMN output SET STORAGE EXTERNAL;
INSERT INTO threadmill_schema VALUES (1, 1);
INSERT INTO threadmill_tallies VALUES ('default', 4, 20138, 1, 13);
INSERT INTO threadmill_tallies VALUES ('default', 5, 20138, 1, 4);
INSERT INTO threadmill_tallies VALUES ('default', 6, 20138, 1, 4);
INSERT INTO threadmill_tallies VALUES ('default', 7, 20141, 1, 0);
INSERT INTO threadmill_tallies VALUES ('default', 1, 20141, 1, 20);
INSERT INTO threadmill_tallies VALUES ('default', 3, 20138, 1, 16);
INSERT INTO threadmill_tallies VALUES ('default', 2, 20138, -4, -70);
INSERT INTO threadmill_tallies VALUES ('default', 8, 20148, 1, 0);
INSERT INTO threadmill_tallies VALUES ('default', 2, 20148, -1, -16);
INSERT INTO threadmill_tallies VALUES ('default', 2, 20141, 6, 100);
INSERT INTO threadmill_tasks VALUES (1, '2026-12-25 20:53:10.937573+00', '2026-12-25 20:53:10.945509+00', '2026-12-25 20:53:10.941648+00', '2026-12-25 20:53:10.945509+00', NULL, 0, 1, 1, 0, 0, 13, 0, 1, 4, 0, 2, false, 'default', 'default', '\x737563636565646564', '\x6ff9eecf629ad4bb091060eb4ddbae979d691f5ac89b6ead4d8a0dd823c5b693', '\x64656661756c742d7468726561642d31', '\x', '\x', NULL, NULL, '\x737563636565646564', '\x6c6f670a');
INSERT INTO threadmill_tasks VALUES (2, '2026-12-25 20:53:10.947962+00', '2026-12-25 20:53:10.951971+00', '2026-12-25 20:53:10.948789+00', '2026-12-25 20:53:10.951971+00', NULL, 0, 2, 1, 0, 0, 4, 3, 1, 5, 0, 2, false, 'default', 'default', '\x6661696c6564', '\xbb989fbdc54c145a7b72cace8eba9a49d00b873d83e0c39b6bcccb2ea3a0b5b4', '\x64656661756c742d7468726561642d31', '\x455849545f434f4445', '\x736820657869746564207769746820636f64652033', NULL, NULL, '\x', '\x6c6f670a');
INSERT INTO threadmill_tasks VALUES (3, '2026-12-25 20:53:10.953993+00', '2026-12-25 20:53:11.156277+00', '2026-12-25 20:53:10.955036+00', '2026-12-25 20:53:11.156277+00', NULL, 0, 3, 1, 200000, 0, 4, 0, 1, 6, 0, 2, false, 'default', 'default', '\x74696d65645f6f7574', '\x3ba0e589b2ad86b15da2a1dd78920065af5bc2ad2ebb31cb963a4dd2b518449d', '\x64656661756c742d7468726561642d31', '\x54494d454f5554', '\x69742072616e20666f72206d6f7265207468616e203230306d73', NULL, NULL, '\x', '\x6c6f670a');
INSERT INTO threadmill_tasks VALUES (4, '2026-12-25 20:53:11.158698+00', '2026-12-25 20:53:11.158698+00', NULL, '2026-12-25 20:53:11.16045+00', NULL, 0, 4, 0, 0, 0, 0, 0, 0, 7, 0, 2, true, 'default', 'default', '\x63616e63656c6c6564', '\xedfebbe31f6513b43daa5c44c559dc9cdd30a11dacf5397e4d0fa84056fdfb40', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO threadmill_tasks VALUES (5, '2026-12-25 20:53:11.162452+00', '2026-12-25 20:53:11.162452+00', NULL, NULL, '2026-12-25 21:53:11.162452+00', 0, 5, 0, 0, 0, 20, 0, 0, 1, 0, 2, false, 'default', 'default', '\x7363686564756c6564', '\x4298dc7bdb535135a0cde5530e90d09065ab28f4e6ad6fb623451936a77ba334', NULL, NULL, NULL, '\x00000001700000000121', '\x7363686564756c6564', NULL, NULL);
INSERT INTO threadmill_tasks VALUES (6, '2026-12-25 20:53:11.163897+00', '2026-12-25 20:53:11.163897+00', '2026-12-25 20:53:11.164598+00', NULL, '2026-12-25 20:53:41.921236+00', 0, 6, 1, 0, 0, 16, 0, 1, 3, 0, 2, false, 'default', 'default', '\x72756e6e696e67', '\x6e1897215aed26006264dd4cdc47d599ef27196f3878c50ca5649644e3fa5bcb', '\x64656661756c742d7468726561642d31', NULL, NULL, '\x00000001700000000121', '\x72756e6e696e67', NULL, '\x6c6f670a');
INSERT INTO threadmill_tasks VALUES (7, '2026-12-25 20:53:11.927652+00', '2026-12-25 20:53:11.947652+00', NULL, '2026-12-25 20:53:11.94878+00', NULL, 0, 7, 0, 0, 20000, 0, 0, 0, 8, 0, 2, false, 'default', 'default', '\x65787069726564', '\xf68c0ab823b4251e66b11563dc004ca2f40c74921d2d4d93a115c95556569785', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO threadmill_tasks VALUES (8, '2026-12-25 20:53:11.95157+00', '2026-12-25 20:53:11.95157+00', NULL, NULL, NULL, 0, 8, 0, 0, 0, 14, 0, 0, 2, 0, 2, false, 'default', 'default', '\x717565756564', '\xc49443da367df3ecb48295b0144e59a7ac3ea2da46aef7b69d5dbddc56611a35', NULL, NULL, NULL, '\x00000001700000000121', '\x717565756564', NULL, NULL);
SELECT pg_catalog.setval('threadmill_numbers', 8, true);
ALTER TABLE ONLY threadmill_schema
    ADD CONSTRAINT threadmill_schema_pkey PRIMARY KEY (version);
ALTER TABLE ONLY threadmill_tallies
    ADD CONSTRAINT threadmill_tallies_pkey PRIMARY KEY (pool, state, backend);
ALTER TABLE ONLY threadmill_tasks
    ADD CONSTRAINT threadmill_tasks_pkey PRIMARY KEY (number);
CREATE INDEX threadmill_alarms ON threadmill_tasks USING btree (alarm) WHERE (alarm IS NOT NULL);
CREATE INDEX threadmill_queue ON threadmill_tasks USING btree (pool, handler, rank, place) WHERE (state = 2);
CREATE UNIQUE INDEX threadmill_request_ids ON threadmill_tasks USING btree (request_id) WHERE (request_id IS NOT NULL);
CREATE INDEX threadmill_results ON threadmill_tasks USING btree (worth, end_time) WHERE (state >= 4);
CREATE TRIGGER deleted AFTER DELETE ON threadmill_tasks REFERENCING OLD TABLE AS changed_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally('-1');
CREATE TRIGGER inserted AFTER INSERT ON threadmill_tasks REFERENCING NEW TABLE AS changed_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally('1');
CREATE TRIGGER truncated AFTER TRUNCATE ON threadmill_tasks FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally();
CREATE TRIGGER updated AFTER UPDATE ON threadmill_tasks REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION threadmill_tally();
