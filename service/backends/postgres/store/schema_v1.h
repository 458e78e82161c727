// The tables of schema version 1.
#pragma once

namespace threadmill::service::postgres {

inline constexpr const char* kVersion1 = R"(
CREATE SEQUENCE threadmill_numbers;

CREATE TABLE threadmill_tasks (
  number bigint PRIMARY KEY,
  create_time timestamptz NOT NULL DEFAULT now(),
  -- When its next attempt could first have started.
  due_time timestamptz NOT NULL DEFAULT now(),
  start_time timestamptz,
  end_time timestamptz,
  -- When time alone moves it on: it falls due, expires in the queue, or loses its lease.
  alarm timestamptz,
  -- The queue is ordered by these two. A negative place makes it last in, first out.
  rank bigint NOT NULL DEFAULT 0,
  place bigint NOT NULL,
  -- Counts claims, and so fences the writes of a replica that has lost its lease.
  claim bigint NOT NULL DEFAULT 0,
  timeout_us bigint NOT NULL DEFAULT 0,
  queue_timeout_us bigint NOT NULL DEFAULT 0,
  -- The bytes of its request, and then of its result.
  size bigint NOT NULL DEFAULT 0,
  failure_code bigint NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  -- As on the wire: 1 SCHEDULED, 2 QUEUED, 3 RUNNING, 4 SUCCEEDED, 5 FAILED, 6 TIMED_OUT,
  -- 7 CANCELLED, 8 EXPIRED.
  state smallint NOT NULL,
  lost_leases smallint NOT NULL DEFAULT 0,
  -- Lower is evicted first: 0 too large to retain, 1 waited for with no request_id, 2 the rest.
  worth smallint NOT NULL DEFAULT 2,
  cancelled boolean NOT NULL DEFAULT false,
  pool text COLLATE "C" NOT NULL,
  handler text COLLATE "C" NOT NULL,
  request_id bytea,
  fingerprint bytea,
  thread_name bytea,
  failure_reason bytea,
  failure_message bytea,
  params bytea,
  payload bytea,
  output bytea,
  log bytea
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE threadmill_tasks ALTER payload SET STORAGE EXTERNAL, ALTER output SET STORAGE EXTERNAL;

CREATE INDEX threadmill_queue ON threadmill_tasks (pool, handler, rank, place) WHERE state = 2;
CREATE INDEX threadmill_alarms ON threadmill_tasks (alarm) WHERE alarm IS NOT NULL;
CREATE INDEX threadmill_results ON threadmill_tasks (worth, end_time) WHERE state >= 4;
CREATE UNIQUE INDEX threadmill_request_ids ON threadmill_tasks (request_id)
  WHERE request_id IS NOT NULL;

-- Summed over backends, how many tasks are in each state. Each session writes rows of its own, so
-- none waits for another's commit.
CREATE TABLE threadmill_tallies (
  pool text COLLATE "C",
  state smallint,
  backend integer,
  tasks bigint NOT NULL,
  bytes bigint NOT NULL,
  PRIMARY KEY (pool, state, backend)
) WITH (fillfactor = 20);

CREATE FUNCTION threadmill_tally() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER inserted AFTER INSERT ON threadmill_tasks
  REFERENCING NEW TABLE AS changed_rows EXECUTE FUNCTION threadmill_tally(1);
CREATE TRIGGER deleted AFTER DELETE ON threadmill_tasks
  REFERENCING OLD TABLE AS changed_rows EXECUTE FUNCTION threadmill_tally('-1');
CREATE TRIGGER updated AFTER UPDATE ON threadmill_tasks
  REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows EXECUTE FUNCTION threadmill_tally();
CREATE TRIGGER truncated AFTER TRUNCATE ON threadmill_tasks EXECUTE FUNCTION threadmill_tally();

-- Makes admissions to a pool take turns, and says what it holds. As a volatile function it sees
-- what was committed while it waited, which the statement that calls it does not.
CREATE FUNCTION threadmill_lock_pool(
    name text, OUT queued bigint, OUT pending bigint, OUT pending_bytes bigint)
LANGUAGE plpgsql VOLATILE AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(1953328748, hashtext(name));
  SELECT coalesce(sum(tasks) FILTER (WHERE state = 2), 0), coalesce(sum(tasks), 0),
         coalesce(sum(bytes), 0)
  INTO queued, pending, pending_bytes FROM threadmill_tallies WHERE pool = name AND state < 4;
END $$;

INSERT INTO threadmill_schema (version, oldest_reader) VALUES (1, 1))";

}  // namespace threadmill::service::postgres
