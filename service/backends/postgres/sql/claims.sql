-- Claims and leases. Each replica keeps the queue's order in memory, and claims tasks by number. So
-- a claim does not pass the dead rows that a long transaction keeps vacuum from removing.

-- name: read_arrivals
SELECT arrival, number, place, priority, handler, key FROM threadmill_queue
WHERE pool = @pool AND arrival > @after ORDER BY arrival LIMIT @most;

-- name: read_oldest
-- No index has tasks by their due time, so it looks among those that arrived first.
SELECT min(arrival) AS arrival, min(due_time) AS due_time FROM (
  SELECT arrival, due_time FROM threadmill_queue WHERE pool = @pool AND arrival >= @from
  ORDER BY arrival LIMIT 64) AS earliest;

-- name: candidates
unnest(@numbers, @places) WITH ORDINALITY AS candidate (number, place, position);

-- name: if_still_queued
SELECT ctid AS address, due_time, expire_time, lost_lease_count, start_time, size, client
FROM threadmill_queue
WHERE number = candidate.number AND place = candidate.place AND state = 'queued'
  AND coalesce(expire_time > now(), true);

-- name: read_queued
SELECT position, task.* FROM {candidates}, LATERAL ({if_still_queued} LIMIT 1) AS task;

-- name: lock_queued
SELECT position, task.* FROM {candidates}, LATERAL ({if_still_queued} FOR UPDATE SKIP LOCKED) AS task
LIMIT @count;

-- name: new_lease
new_lease AS (
  INSERT INTO threadmill_leases (id, expire_time, pool, instance)
  VALUES (nextval('threadmill_numbers'), now() + @lease, @pool, @instance) RETURNING id);

-- name: claimed_columns
-- A NULL costs less to send than an empty value.
ctid AS address, number, create_time, due_time, start_time, lease, size, attempt_count, is_awaited,
has_follow_up, nullif(is_fair, false) AS is_fair,
nullif(lost_lease_count, 0) AS lost_lease_count, nullif(priority, 0) AS priority,
nullif(timeout, '0') AS timeout, nullif(queue_timeout, '0') AS queue_timeout,
nullif(rerun_of, '') AS rerun_of, nullif(traceparent, '') AS traceparent, nullif(key, '') AS key,
nullif(request_id, '') AS request_id, nullif(content_type, '') AS content_type,
nullif(params, '') AS params, nullif(lineage, '') AS lineage, nullif(client, '') AS client,
handler, payload;

-- name: claim_tasks
WITH {new_lease}
UPDATE threadmill_queue SET state = 'running', lease = (SELECT id FROM new_lease), arrival = NULL,
  expire_time = NULL, start_time = greatest(now(), due_time), attempt_count = attempt_count + 1,
  thread_name = '', worker_connection = CASE WHEN @is_remote THEN 0 END
WHERE ctid = ANY (@addresses)
RETURNING {claimed_columns};

-- name: resume_attempts
UPDATE threadmill_attempts SET progress = NULL, progress_message = '' WHERE number = ANY (@numbers)
RETURNING number, {attempt_columns}, log;

-- name: lock_claims
SELECT ctid AS address, number, lease, is_cancelling FROM threadmill_queue
WHERE number = ANY (@numbers) FOR UPDATE SKIP LOCKED;

-- name: lock_claims_at
-- It spares the look-up by number. An address that is out of date may now be another task's.
SELECT ctid AS address, number, lease, is_cancelling FROM threadmill_queue
WHERE ctid = ANY (@addresses) FOR UPDATE SKIP LOCKED;

-- name: read_claims
SELECT number, lease, is_cancelling FROM threadmill_queue WHERE number = ANY (@numbers);

-- name: name_threads
UPDATE threadmill_queue SET thread_name = given.thread_name
FROM (SELECT unnest(@addresses) AS address, unnest(@thread_names) AS thread_name) AS given
WHERE ctid = given.address;

-- name: count_running
-- The running tasks of @leases, and those of any lease after @after.
SELECT lease, key, count(*) FROM (
  SELECT lease, key FROM threadmill_queue WHERE pool = @pool AND lease = ANY (@leases)
  UNION ALL
  SELECT lease, key FROM threadmill_queue WHERE pool = @pool AND lease > @after) AS running
GROUP BY lease, key;

-- name: renew_leases
-- The rows are found by id alone. Only a lease that has expired can be locked.
UPDATE threadmill_leases SET expire_time = now() + @lease WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_leases WHERE id = ANY (@ids) AND (expire_time > now()) IS TRUE
  FOR UPDATE SKIP LOCKED))
RETURNING id;

-- name: end_leases
-- Gives the tasks of the leases that have expired, and deletes such leases once they have none.
WITH expired AS (
  SELECT ctid AS address, id, instance, expire_time,
    ARRAY(SELECT number FROM threadmill_queue WHERE pool = leases.pool AND lease = id) AS numbers
  FROM threadmill_leases AS leases WHERE expire_time <= now()
  ORDER BY expire_time LIMIT 4096 FOR UPDATE SKIP LOCKED
), deleted AS (
  DELETE FROM threadmill_leases WHERE ctid = ANY (ARRAY(SELECT address FROM expired WHERE numbers = '{}'))
)
SELECT id, instance, expire_time, unnest(numbers) AS number FROM expired LIMIT @most;
