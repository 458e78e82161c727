// The tables, and how a database comes to have them.
#include <array>

#include "absl/strings/numbers.h"
#include "service/backends/postgres/connection.h"
#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service::postgres {
namespace {

constexpr const char* kVersion1 = R"(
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

constexpr const char* kVersion2 = R"(
-- A result that a call has yet to read is not evicted before this.
ALTER TABLE threadmill_tasks ADD keep_until timestamptz;

-- All the bytes that were ever logged; and the latest attempt's progress, in millionths.
ALTER TABLE threadmill_tasks ADD log_end bigint, ADD progress bigint, ADD progress_message bytea;

-- The replica that runs it; and its last attempts, a line each, as in attempt_history.h.
ALTER TABLE threadmill_tasks ADD instance text, ADD history bytea;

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
  PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
  IF TG_OP = 'UPDATE' THEN
    INSERT INTO threadmill_tallies AS t
    SELECT pool, state, pg_backend_pid(), sum(sign), sum(sign * size), greatest(-sum(sign), 0)
    FROM (SELECT pool, state, size, 1 AS sign FROM new_rows UNION ALL
          SELECT pool, state, size, -1 FROM old_rows) AS changes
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
    SELECT pool, state, pg_backend_pid(), TG_ARGV[0]::int * count(*), TG_ARGV[0]::int * sum(size)
    FROM changed_rows GROUP BY pool, state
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

// A step may have to read every task.
constexpr std::chrono::minutes kLongestStep(10);

// A released step never changes. A new one only adds, and ends by recording its version and the
// oldest version that can still work with the result.
constexpr std::array kSteps = {kVersion1, kVersion2};
constexpr int kVersion = kSteps.size();

absl::StatusOr<int> ReadVersion(Connection& connection) {
  ASSIGN_OR_RETURN(const Rows rows, connection.Script(R"(
      SELECT coalesce(max(version), 0), coalesce(max(oldest_reader), 0) FROM threadmill_schema)"));
  Row row = rows[0];
  int version = 0;
  int oldest_reader = 0;
  if (absl::SimpleAtoi(row.Bytes(), &version) && absl::SimpleAtoi(row.Bytes(), &oldest_reader) &&
      oldest_reader <= kVersion) {
    return version;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the database has schema version ", version, ", and this program knows version ",
                   kVersion, "; upgrade it to one that knows version ", oldest_reader));
}

// A search path in the URL is how installations are kept apart, so only its first schema counts.
// With none, the tables stay wherever the role's own path finds them.
absl::Status ChooseSchema(Connection& connection, const std::string& search_path) {
  const std::string set_path = absl::StrCat("SELECT set_config('search_path', ",
                                            connection.Literal(search_path), ", false);");
  ASSIGN_OR_RETURN(const Rows rows, connection.Script((search_path.empty() ? "" : set_path) + R"(
      SELECT quote_ident(current_schema()),
        (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('threadmill_schema')))"));
  Row row = rows[0];
  const std::string first = row.Bytes();
  const std::string found = row.Bytes();
  if (first.empty()) {
    return absl::UnavailableError("no schema of the search path exists, or the role may use none");
  }
  if (!search_path.empty() && !found.empty() && found != first) {
    Log(Level::kWarning, "ignoring the tasks of a later schema in the search path",
        {{"schema", found}});
  }
  const std::string& schema = search_path.empty() && !found.empty() ? found : first;
  return connection.Script("SET search_path = " + schema).status();
}

}  // namespace

absl::Status Migrate(Connection& connection, const std::string& search_path) {
  RETURN_IF_ERROR(ChooseSchema(connection, search_path));

  // With nothing to do it takes no lock, and needs no right to create tables.
  ASSIGN_OR_RETURN(const Rows table, connection.Script("SELECT to_regclass('threadmill_schema')"));
  if (!table[0].Bytes().empty()) {
    ASSIGN_OR_RETURN(const int version, ReadVersion(connection));
    if (version >= kVersion) return absl::OkStatus();
  }
  RETURN_IF_ERROR(connection
                      .Script(R"(
      BEGIN;
      SET LOCAL lock_timeout = '2s';
      SET LOCAL enable_seqscan = on;
      SELECT pg_advisory_xact_lock(1953328748);
      CREATE TABLE IF NOT EXISTS threadmill_schema (
        version integer PRIMARY KEY, oldest_reader integer NOT NULL))")
                      .status());
  ASSIGN_OR_RETURN(int version, ReadVersion(connection));
  for (; version < kVersion; ++version) {
    RETURN_IF_ERROR(connection.Script(kSteps.at(version), kLongestStep).status());
  }
  return connection.Script("COMMIT").status();
}

}  // namespace threadmill::service::postgres
