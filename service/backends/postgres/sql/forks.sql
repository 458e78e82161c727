-- Forks. A child's end writes nothing here: the fork's owner hears of it, or finds it by polling.

-- name: store_forks
WITH given AS (
  SELECT unnest(@addresses) AS address, unnest(@start_times) AS start_time,
    unnest(@thread_names) AS thread_name, unnest(@handlers) AS handlers, unnest(@plans) AS plan
), parents AS (
  UPDATE threadmill_queue AS task SET lease = 0, worker_connection = NULL,
    start_time = given.start_time, thread_name = given.thread_name
  FROM given WHERE task.ctid = given.address RETURNING number, handlers, plan
)
INSERT INTO threadmill_forks (number, handlers, plan)
SELECT number, string_to_array(handlers, ' '), plan FROM parents;

-- name: take_forks
-- Any replica can cancel a fork, whatever its handlers.
UPDATE threadmill_forks AS fork SET owner = @owner, lease_end = now() + @lease
FROM (SELECT ctid AS address, owner IS NOT NULL AS was_owned FROM threadmill_forks AS free
      WHERE lease_end <= now() AND owner IS DISTINCT FROM @owner AND (
        handlers <@ @handlers
        OR (SELECT is_cancelling FROM threadmill_queue WHERE number = free.number) IS NOT FALSE)
      ORDER BY lease_end LIMIT @most FOR UPDATE SKIP LOCKED) AS taken
WHERE fork.ctid = taken.address
RETURNING number, plan, was_owned;

-- name: renew_forks
UPDATE threadmill_forks SET lease_end = now() + @lease
WHERE number = ANY (@numbers) AND owner = @owner RETURNING number;

-- name: give_up_forks
UPDATE threadmill_forks SET owner = '', lease_end = now() WHERE owner = @owner;

-- name: lock_forks
-- It fences a replica that has lost them.
SELECT number FROM threadmill_forks WHERE number = ANY (@numbers) AND owner = @owner FOR UPDATE;

-- name: release_handlers
UPDATE threadmill_forks SET handlers = ARRAY(
  SELECT unnest(handlers) EXCEPT
  SELECT handler FROM unnest(@numbers, @handlers) AS done (parent, handler) WHERE parent = number)
WHERE number = ANY (@numbers);

-- name: relatives
(SELECT number, create_time, NULL::timestamptz AS end_time, state, parent, lineage, client,
   is_cancelling, lease = 0 AS has_forked, 0 AS output_size
 FROM threadmill_queue
 UNION ALL
 SELECT number, create_time, end_time, state, parent, lineage, client, false,
   state <> 'succeeded' AND (SELECT children <> '' FROM threadmill_attempts WHERE number = result.number),
   length(output)
 FROM threadmill_results AS result) AS task;

-- name: read_relatives
SELECT * FROM {relatives} WHERE number = ANY (@numbers) ORDER BY end_time;

-- name: read_children
SELECT * FROM {relatives} WHERE number = ANY (ARRAY(
  SELECT number FROM threadmill_results WHERE parent = ANY (@parents)
  UNION ALL
  SELECT number FROM threadmill_queue WHERE number > @first AND (parent = ANY (@parents)) IS TRUE))
ORDER BY end_time;

-- name: read_outcomes
-- Of a payload it gives only the plan, whose size is the sixth word of the lineage.
SELECT number, create_time, state, queue_timeout, output, failure_reason, failure_message, failure_code,
  substring(payload FOR split_part(lineage, ' ', 6)::int) AS payload
FROM threadmill_results AS task LEFT JOIN LATERAL (
  SELECT failure_reason, failure_message, failure_code FROM threadmill_attempts
  WHERE number = task.number AND task.state <> 'succeeded' LIMIT 1
) AS attempts ON true
WHERE number = ANY (@numbers);

-- name: show_children
UPDATE threadmill_attempts SET children = given.children, progress = given.progress,
  progress_message = given.message
FROM (SELECT unnest(@numbers) AS parent, unnest(@children) AS children, unnest(@progress) AS progress,
        unnest(@messages) AS message) AS given
WHERE number = given.parent AND (SELECT owner FROM threadmill_forks WHERE number = given.parent) = @owner;

-- name: lock_parents
SELECT FROM threadmill_queue WHERE number = ANY (@numbers) FOR UPDATE;

-- name: store_rerun_plan
UPDATE threadmill_queue SET payload = @plan || substring(payload FROM @old_plan_size::int + 1),
  lineage = @lineage
WHERE ctid = @address RETURNING ctid AS address;

-- name: delete_forks
-- Gives the results of their children, to which retention applies from now on.
WITH deleted AS (DELETE FROM threadmill_forks WHERE number = ANY (@numbers))
SELECT pool, client, state, count(*), sum(size)::bigint AS size FROM threadmill_results
WHERE parent = ANY (@numbers) GROUP BY pool, client, state;
