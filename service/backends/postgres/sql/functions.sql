-- The functions of schema version 3. A caller's session parses their bodies, so they hold no
-- backslash, whose meaning depends on standard_conforming_strings.

-- name: create_functions

-- A channel belongs to the whole database, so each installation needs a name of its own.
CREATE FUNCTION threadmill_channel() RETURNS text LANGUAGE sql STABLE AS $$
  SELECT 'threadmill_' || 'threadmill_queue'::regclass::oid $$;

-- It ignores the shard and the version of `change`.
CREATE FUNCTION threadmill_add_counts(change threadmill_counts) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  change.shard := 0;
  change.version := 0;
  WHILE NOT pg_try_advisory_xact_lock(1953328747, change.shard) LOOP
    change.shard := change.shard + 1;
  END LOOP;
  UPDATE threadmill_counts SET version = version + 1,
    scheduled = scheduled + change.scheduled,
    queued = queued + change.queued,
    running = running + change.running,
    unfinished_size = unfinished_size + change.unfinished_size,
    departures = departures + change.departures,
    succeeded = succeeded + change.succeeded,
    succeeded_size = succeeded_size + change.succeeded_size,
    unsuccessful = unsuccessful + change.unsuccessful,
    unsuccessful_size = unsuccessful_size + change.unsuccessful_size,
    evicted = evicted + change.evicted,
    forked = forked + change.forked,
    long_forks = long_forks + change.long_forks
  WHERE ctid = (SELECT ctid FROM threadmill_counts
                WHERE pool = change.pool AND client = change.client AND shard = change.shard
                ORDER BY version DESC LIMIT 1);
  IF NOT FOUND THEN
    INSERT INTO threadmill_counts SELECT change.*;
  END IF;
END $$;

-- Brings the other tables into line with the queue and the results, after a change by hand. Replicas
-- may go on meanwhile.
CREATE FUNCTION threadmill_recount() RETURNS void LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  PERFORM pg_advisory_xact_lock(1953328746, 0);
  DELETE FROM threadmill_request_ids AS id
  WHERE NOT EXISTS (SELECT FROM threadmill_tasks WHERE number = id.number);
  DELETE FROM threadmill_attempts AS attempts
  WHERE NOT EXISTS (SELECT FROM threadmill_tasks WHERE number = attempts.number);
  DELETE FROM threadmill_forks AS fork
  WHERE NOT EXISTS (SELECT FROM threadmill_queue WHERE number = fork.number);
  PERFORM threadmill_add_counts(ROW(pool, client, 0, 0, sum(scheduled), sum(queued), sum(running),
    sum(unfinished_size), 0, sum(succeeded), sum(succeeded_size), sum(unsuccessful),
    sum(unsuccessful_size), sum(evicted), sum(forked), 0)::threadmill_counts)
  FROM (
    SELECT pool, client, (state = 'scheduled')::int AS scheduled, (state = 'queued')::int AS queued,
      (state = 'running' AND fork.number IS NULL)::int AS running,
      (state <= 'running')::int * size AS unfinished_size,
      (state = 'succeeded' AND NOT is_evicted)::int AS succeeded,
      (state = 'succeeded')::int * size AS succeeded_size,
      (state > 'succeeded' AND NOT is_evicted)::int AS unsuccessful,
      (state > 'succeeded')::int * size AS unsuccessful_size, is_evicted::int AS evicted,
      (fork.number IS NOT NULL)::int AS forked
    FROM threadmill_tasks AS task LEFT JOIN threadmill_forks AS fork USING (number)
    WHERE state <> 'submitted'
      AND (state <= 'running' OR NOT EXISTS (SELECT FROM threadmill_forks WHERE number = task.parent))
    UNION ALL
    SELECT pool, client, -scheduled, -queued, -running, -unfinished_size, -succeeded, -succeeded_size,
      -unsuccessful, -unsuccessful_size, -evicted, -forked
    FROM threadmill_counts) AS difference
  GROUP BY pool, client;
END $$;

-- Stores request ids, and gives the numbers of the tasks that got theirs. It leaves out an id that
-- an open transaction has taken, since threadmill_submit's caller may take long to commit.
CREATE FUNCTION threadmill_take_request_ids(numbers bigint[], ids bytea[], clients text[],
    fingerprints bytea[])
RETURNS bigint[] LANGUAGE plpgsql SET lock_timeout = '2ms' AS $$
DECLARE
  taken bigint[];
  half integer := cardinality(numbers) / 2;
BEGIN
  WITH inserted AS (
    INSERT INTO threadmill_request_ids (number, create_time, request_id, client, fingerprint)
    SELECT unnest(numbers), now(), unnest(ids), unnest(clients), unnest(fingerprints)
    ON CONFLICT DO NOTHING RETURNING number)
  SELECT array_agg(number) INTO taken FROM inserted;
  RETURN taken;
EXCEPTION WHEN lock_not_available THEN
  IF half = 0 THEN RETURN NULL; END IF;
  RETURN threadmill_take_request_ids(numbers[:half], ids[:half], clients[:half], fingerprints[:half])
      || threadmill_take_request_ids(numbers[half + 1:], ids[half + 1:], clients[half + 1:],
                                     fingerprints[half + 1:]);
END $$;

-- For applications: see docs/jobs.md. It reads the request ids only after a conflict, so SERIALIZABLE
-- callers with different ids do not abort one another.
CREATE FUNCTION threadmill_submit(pool text, handler text, payload bytea DEFAULT '',
    params jsonb DEFAULT NULL, request_id text DEFAULT NULL, key text DEFAULT NULL,
    priority integer DEFAULT 0, delay interval DEFAULT '0', traceparent text DEFAULT NULL,
    client text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET enable_seqscan = off
SET jit = off AS $$
#variable_conflict use_variable
DECLARE
  name_pattern text := '^[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}$';
  largest bigint := (SELECT value FROM threadmill_limits WHERE name = 'payload_size');
  id bytea := convert_to(coalesce(request_id, ''), 'UTF8');
  key_bytes bytea := convert_to(coalesce(nullif(client, ''), key, ''), 'UTF8');
  encoded_params bytea;
  task threadmill_request_ids;
  earlier threadmill_request_ids;
BEGIN
  payload := coalesce(payload, '');
  priority := coalesce(priority, 0);
  delay := coalesce(delay, '0');
  client := coalesce(client, '');
  IF (pool ~ name_pattern AND handler ~ name_pattern) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'pool and handler must be names';
  ELSIF client <> '' AND client !~ name_pattern THEN
    RAISE invalid_parameter_value USING MESSAGE = 'client must be a name';
  ELSIF length(id) > 256 OR length(key_bytes) > 256 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'request_id and key hold at most 256 bytes';
  ELSIF delay NOT BETWEEN '0' AND '366 days' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'delay must be from 0 to 366 days';
  ELSIF jsonb_typeof(params) <> 'object' THEN
    RAISE invalid_parameter_value USING MESSAGE = 'params must be a JSON object';
  ELSIF length(payload) > largest THEN
    RAISE invalid_parameter_value USING MESSAGE =
      format('payload is %s bytes, past limits.payload_size, %s', length(payload), largest);
  END IF;
  SELECT coalesce(string_agg(int4send(length(n)) || n || int4send(length(v)) || v, '' ORDER BY n), '')
  INTO encoded_params
  FROM jsonb_each_text(params) AS param (name, value),
    convert_to(param.name, 'UTF8') AS n, convert_to(param.value, 'UTF8') AS v;
  IF length(encoded_params) > 1 << 20 THEN
    RAISE invalid_parameter_value USING MESSAGE = 'params hold at most 1 MiB';
  END IF;

  task := ROW(nextval('threadmill_numbers'), clock_timestamp(), id, client, NULL);
  WHILE id <> '' LOOP
    task.fingerprint := sha256(sha256(payload) || sha256(encoded_params)
      || convert_to(format('0 0 %s %s %s', priority,
                           (extract(epoch FROM delay) * 1e9)::bigint, handler), 'UTF8')
      || CASE WHEN key_bytes = '' THEN '' ELSE ' '::bytea || key_bytes END);
    INSERT INTO threadmill_request_ids SELECT task.* ON CONFLICT DO NOTHING;
    EXIT WHEN FOUND;
    SELECT * INTO earlier FROM threadmill_request_ids AS ids
    WHERE ids.request_id = id AND ids.client = task.client;
    EXIT WHEN FOUND;  -- Otherwise that task has just been evicted.
  END LOOP;

  IF earlier.number IS NULL THEN
    INSERT INTO threadmill_queue (number, create_time, due_time, state, size, priority, pool, handler,
      client, has_follow_up, traceparent, key, request_id, params, payload)
    VALUES (task.number, task.create_time, task.create_time + delay, 'submitted',
      length(payload) + length(encoded_params) + length(id) + length(key_bytes), priority, pool, handler,
      client, NULL, coalesce(left(traceparent, 256), ''), key_bytes, id, encoded_params, payload);
    PERFORM pg_notify(threadmill_channel(), 'n');
  ELSIF earlier.fingerprint <> task.fingerprint THEN
    RAISE unique_violation USING MESSAGE = 'request_id belongs to a different request';
  ELSE
    task := earlier;
  END IF;
  RETURN 'pg-' || to_hex((extract(epoch FROM task.create_time) * 1e6)::bigint) || '-' || task.number;
END $$;

-- name: restrict_submit
-- Nobody may call the new function, but those who could call version 2's, which has no `client`.
DO $$
DECLARE
  arguments text := 'text, text, bytea, jsonb, text, text, integer, interval, text';
  earlier regprocedure := to_regprocedure(format('threadmill_submit(%s)', arguments));
  latest regprocedure := to_regprocedure(format('threadmill_submit(%s, text)', arguments));
  right_held record;
BEGIN
  EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', latest);
  IF earlier IS NULL THEN RETURN; END IF;
  FOR right_held IN SELECT (aclexplode(proacl)).* FROM pg_proc WHERE oid = earlier LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s %s', latest,
      CASE WHEN right_held.grantee = 0 THEN 'PUBLIC' ELSE right_held.grantee::regrole::text END,
      CASE WHEN right_held.is_grantable THEN 'WITH GRANT OPTION' END);
  END LOOP;
  EXECUTE format('DROP FUNCTION %s', earlier);
END $$;
