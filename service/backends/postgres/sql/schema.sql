-- Schema version 3. All that comes from a client or a handler is bytea. Empty text, empty bytes
-- and a zero interval mean "none".

-- name: create_tables

-- Gives task numbers, arrivals and lease ids.
CREATE SEQUENCE IF NOT EXISTS threadmill_numbers;

-- A task from threadmill_submit is 'submitted' until a replica sees it. The API calls it SCHEDULED.
CREATE TYPE threadmill_state AS ENUM (
  'submitted', 'scheduled', 'queued', 'running',
  'succeeded', 'failed', 'timed_out', 'cancelled', 'expired');

-- The tasks that have not ended.
CREATE TABLE threadmill_queue (
  number bigint PRIMARY KEY,
  create_time timestamptz NOT NULL DEFAULT now(),
  due_time timestamptz NOT NULL DEFAULT now(),  -- When its next attempt could first start.
  expire_time timestamptz,                      -- When its queue_timeout ends.
  start_time timestamptz,                       -- Of its latest attempt.
  place bigint NOT NULL DEFAULT 0,              -- Its order in the queue, kept if it is put back.
  -- Drawn under the pool's lock each time that the task is queued. So a replica that has read up
  -- to one arrival has missed no earlier one.
  arrival bigint,
  lease bigint,                                 -- Under which it runs. 0 once it has forked.
  -- While it runs in a pool of remote workers: 0 until it may have been sent, and then the
  -- connection_number of the worker that thread_name names.
  worker_connection bigint,
  size bigint NOT NULL,                         -- Of its request, in bytes.
  timeout interval NOT NULL DEFAULT '0',
  queue_timeout interval NOT NULL DEFAULT '0',
  priority integer NOT NULL DEFAULT 0,
  attempt_count integer NOT NULL DEFAULT 0,
  lost_lease_count integer NOT NULL DEFAULT 0,
  state threadmill_state NOT NULL,
  is_cancelling boolean NOT NULL DEFAULT false,
  is_awaited boolean NOT NULL DEFAULT false,     -- By its parent, or by a caller that has no request_id.
  is_fair boolean NOT NULL DEFAULT false,        -- It counts against per_key.max_queued.
  has_follow_up boolean DEFAULT false,           -- For a replica that lacks its handler. Null is unknown.
  parent bigint,                                 -- The task that forked it.
  pool text COLLATE "C" NOT NULL,
  handler text COLLATE "C" NOT NULL,
  client text COLLATE "C" NOT NULL DEFAULT '',   -- A named client, whose name is also the key.
  rerun_of text NOT NULL DEFAULT '',
  traceparent text NOT NULL DEFAULT '',
  lineage text NOT NULL DEFAULT '',              -- As Lineage, in model/lineage.h.
  key bytea NOT NULL DEFAULT '',
  request_id bytea NOT NULL DEFAULT '',
  thread_name bytea NOT NULL DEFAULT '',
  content_type bytea NOT NULL DEFAULT '',
  params bytea NOT NULL DEFAULT '',
  payload bytea NOT NULL DEFAULT '',
  CONSTRAINT has_not_ended CHECK (state <= 'running'),
  CONSTRAINT only_queued_has_arrival CHECK ((state = 'queued') = (arrival IS NOT NULL)),
  CONSTRAINT only_queued_expires CHECK (state = 'queued' OR expire_time IS NULL),
  CONSTRAINT only_running_has_lease CHECK ((state = 'running') = (lease IS NOT NULL))
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE threadmill_queue ALTER payload SET STORAGE EXTERNAL;

-- No predicate here implies another, so a statement can use at most one of these indexes.
CREATE INDEX threadmill_queue_arrivals ON threadmill_queue (pool, arrival) WHERE arrival IS NOT NULL;
CREATE INDEX threadmill_queue_running ON threadmill_queue (pool, lease) WITH (deduplicate_items = off)
  WHERE lease IS NOT NULL;
CREATE INDEX threadmill_queue_delayed ON threadmill_queue (number) WHERE arrival IS NULL AND lease IS NULL;
CREATE INDEX threadmill_queue_submitted ON threadmill_queue (number) WHERE state = 'submitted';
CREATE INDEX threadmill_queue_due ON threadmill_queue (due_time) WHERE state = 'scheduled';
CREATE INDEX threadmill_queue_expiring ON threadmill_queue (expire_time) WHERE expire_time IS NOT NULL;
CREATE INDEX threadmill_queue_keys ON threadmill_queue (pool, key) WHERE state = 'queued' AND is_fair;

-- The tasks of one claim share a lease. A renewal writes only here, so it waits for no task's row.
CREATE TABLE threadmill_leases (
  id bigint PRIMARY KEY,
  expire_time timestamptz NOT NULL,
  pool text COLLATE "C" NOT NULL,
  instance text NOT NULL  -- Who holds it.
);
CREATE INDEX threadmill_leases_expiring ON threadmill_leases (expire_time);

-- As EvictionOrder, in model/limits.h. An 'evicted' task is kept only for its request_id.
CREATE TYPE threadmill_eviction_class AS ENUM (
  'too_large', 'delivered', 'undelivered', 'unsuccessful', 'evicted');

-- The tasks that have ended. A column that the queue also has means the same here, except `size`.
CREATE TABLE threadmill_results (
  number bigint PRIMARY KEY,
  create_time timestamptz NOT NULL DEFAULT now(),
  end_time timestamptz NOT NULL DEFAULT now(),
  start_time timestamptz,
  size bigint NOT NULL,  -- Of all that is retained of it, in bytes.
  timeout interval NOT NULL DEFAULT '0',
  queue_timeout interval NOT NULL DEFAULT '0',
  priority integer NOT NULL DEFAULT 0,
  attempt_count integer NOT NULL DEFAULT 0,
  state threadmill_state NOT NULL,
  eviction_class threadmill_eviction_class NOT NULL,
  owes_follow_up boolean NOT NULL DEFAULT false,
  was_rerun boolean NOT NULL DEFAULT false,
  keep_until timestamptz,  -- A call has yet to read it, so it is not evicted before this.
  parent bigint,
  pool text COLLATE "C" NOT NULL,
  handler text COLLATE "C" NOT NULL,
  client text COLLATE "C" NOT NULL DEFAULT '',
  rerun_of text NOT NULL DEFAULT '',
  traceparent text NOT NULL DEFAULT '',
  lineage text NOT NULL DEFAULT '',
  key bytea NOT NULL DEFAULT '',
  request_id bytea NOT NULL DEFAULT '',
  thread_name bytea NOT NULL DEFAULT '',
  content_type bytea NOT NULL DEFAULT '',
  params bytea,   -- Kept with the payload, or while a follow-up is owed.
  payload bytea,  -- Kept for a rerun.
  output bytea NOT NULL DEFAULT '',
  CONSTRAINT has_ended CHECK (state > 'running'),
  CONSTRAINT only_success_has_output CHECK (state = 'succeeded' OR output = ''),
  CONSTRAINT only_failure_keeps_payload CHECK (state <> 'succeeded' OR payload IS NULL)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE threadmill_results ALTER payload SET STORAGE EXTERNAL, ALTER output SET STORAGE EXTERNAL;

CREATE INDEX threadmill_results_eviction ON threadmill_results (eviction_class, client, end_time)
  WITH (deduplicate_items = off);
CREATE INDEX threadmill_results_unsuccessful ON threadmill_results (number) WHERE state <> 'succeeded';
CREATE INDEX threadmill_results_owing ON threadmill_results (handler, number) WHERE owes_follow_up;
CREATE INDEX threadmill_results_children ON threadmill_results (parent) WHERE parent IS NOT NULL;

-- The tasks that have forked, and have not ended. One replica at a time releases a fork's children.
CREATE TABLE threadmill_forks (
  number bigint PRIMARY KEY,
  lease_end timestamptz NOT NULL DEFAULT now(),  -- From then on, another replica may take it.
  owner text,                -- The replica. Null until one has taken it, and empty if that let it go.
  handlers text[] NOT NULL,  -- Of the tasks that have yet to be released.
  plan bytea NOT NULL        -- As ForkPlan, in model/fork_plan.h.
);
ALTER TABLE threadmill_forks ALTER plan SET STORAGE EXTERNAL;
CREATE INDEX threadmill_forks_free ON threadmill_forks (lease_end);

CREATE VIEW threadmill_tasks AS
SELECT number, create_time, due_time, start_time, NULL::timestamptz AS end_time, size, timeout,
  queue_timeout, priority, attempt_count, state, false AS is_evicted, parent, pool, handler, client,
  rerun_of, traceparent, key, request_id, thread_name, content_type, params, payload,
  ''::bytea AS output, lineage, false AS was_rerun
FROM threadmill_queue
UNION ALL
SELECT number, create_time, NULL::timestamptz, start_time, end_time, size, timeout,
  queue_timeout, priority, attempt_count, state, eviction_class = 'evicted', parent, pool, handler, client,
  rerun_of, traceparent, key, request_id, thread_name, content_type, params, payload,
  output, lineage, was_rerun
FROM threadmill_results;

-- What a task's attempts have left, ended or not. A task that succeeds at once in silence has no row.
CREATE TABLE threadmill_attempts (
  number bigint PRIMARY KEY,
  log_end bigint NOT NULL,  -- All the bytes that were ever logged.
  progress double precision,
  failure_code integer NOT NULL,
  failure_reason text NOT NULL,
  failure_message bytea NOT NULL,
  progress_message bytea NOT NULL,
  history bytea NOT NULL,  -- A line for each attempt, as in model/attempt_history.h.
  log bytea NOT NULL,
  children text NOT NULL DEFAULT '',  -- As Children, in model/task_output.h.
  CONSTRAINT log_is_a_tail CHECK (length(log) <= log_end)
);

CREATE TABLE threadmill_request_ids (
  number bigint NOT NULL,
  create_time timestamptz NOT NULL,
  request_id bytea CHECK (request_id <> ''),
  client text COLLATE "C" DEFAULT '',
  -- As Fingerprint, in model/request.h. Null, which only a migration writes, matches any request.
  fingerprint bytea,
  PRIMARY KEY (request_id, client)
);

-- Summed over its shards, what a pool holds for a client. It leaves out 'submitted' tasks, and the
-- results of children whose parent has not ended, to which retention does not apply. Each
-- transaction takes a shard that no other has, so none waits for another's commit. A shard has one
-- row. Its version is in the key, so a reader finds that row without passing the dead rows that
-- vacuum has left.
CREATE TABLE threadmill_counts (
  pool text COLLATE "C",
  client text COLLATE "C",
  shard integer,
  version bigint,
  scheduled bigint NOT NULL,
  queued bigint NOT NULL,
  running bigint NOT NULL,
  unfinished_size bigint NOT NULL,
  departures bigint NOT NULL,  -- From the state 'queued', ever.
  succeeded bigint NOT NULL,
  succeeded_size bigint NOT NULL,
  unsuccessful bigint NOT NULL,
  unsuccessful_size bigint NOT NULL,
  evicted bigint NOT NULL,
  forked bigint NOT NULL,  -- These are not among the running.
  long_forks bigint NOT NULL,  -- The forks that have ended after a long wait, ever.
  PRIMARY KEY (pool, client, shard, version)
);

-- The token bucket of a pool's `rate`, or of one key under `per_key.rate`.
CREATE TABLE threadmill_rates (
  pool text COLLATE "C",
  is_per_key boolean,
  key bytea,
  empty_time timestamptz NOT NULL,   -- When it last had no token.
  expire_time timestamptz NOT NULL,  -- When it is full again, and the row can go.
  PRIMARY KEY (pool, is_per_key, key),
  CONSTRAINT only_keys_have_names CHECK (is_per_key OR key = '')
);
CREATE INDEX threadmill_rates_expiring ON threadmill_rates (expire_time);

-- Until when a handler's backend has asked, by Retry-After, not to be called.
CREATE TABLE threadmill_holds (
  pool text COLLATE "C",
  handler text COLLATE "C",
  end_time timestamptz NOT NULL,
  PRIMARY KEY (pool, handler)
);

-- The last tick that each schedule has dealt with, and the last task that it made.
CREATE TABLE IF NOT EXISTS threadmill_schedules (
  name text COLLATE "C" PRIMARY KEY,
  times text NOT NULL,
  last_tick timestamptz NOT NULL,
  task_number bigint,
  task_time timestamptz
) WITH (fillfactor = 20);
-- The last task that RunSchedule made. Version 2 has the table without these.
ALTER TABLE threadmill_schedules ADD run_id text, ADD run_time timestamptz;

-- What each replica last said of itself: a threadmill.v1.Replica message. A crash may empty it.
CREATE UNLOGGED TABLE threadmill_replicas (
  instance text COLLATE "C" PRIMARY KEY,
  report_time timestamptz NOT NULL DEFAULT now(),
  report bytea NOT NULL
) WITH (fillfactor = 20);

-- What UpdatePool has set for all replicas. One that starts later takes only what overrides the file.
CREATE TABLE IF NOT EXISTS threadmill_settings (
  pool text COLLATE "C",
  setting text COLLATE "C",
  value bigint NOT NULL,
  overrides boolean NOT NULL,
  version bigint NOT NULL,
  PRIMARY KEY (pool, setting)
);

-- What the workers of each remote app have declared. A row is one version of the app.
CREATE TABLE threadmill_declarations (
  app text COLLATE "C",
  digest bytea,
  first_time timestamptz NOT NULL DEFAULT now(),  -- When a worker with it first connected.
  last_time timestamptz NOT NULL DEFAULT now(),   -- When one was last known to be connected.
  declaration bytea NOT NULL,
  PRIMARY KEY (app, digest)
);

-- For threadmill_submit: the `limits` of the replica that last loaded its configuration.
CREATE TABLE threadmill_limits (name text PRIMARY KEY, value bigint NOT NULL);
INSERT INTO threadmill_limits VALUES ('payload_size', 64 << 20);

-- The tasks that someone watches, and their output so far. A crash may empty these two.
CREATE UNLOGGED TABLE threadmill_watches (number bigint PRIMARY KEY, expire_time timestamptz NOT NULL);
CREATE UNLOGGED TABLE threadmill_chunks (
  number bigint REFERENCES threadmill_watches ON DELETE CASCADE,
  attempt integer,
  first_byte bigint,  -- Its offset in the attempt's output.
  bytes bytea NOT NULL,
  PRIMARY KEY (number, attempt, first_byte)
);
ALTER TABLE threadmill_chunks ALTER bytes SET STORAGE EXTERNAL;

INSERT INTO threadmill_schema (version, oldest_reader) VALUES (3, 3);
