-- Making, reading and moving tasks. An address is the ctid of a row that the transaction has locked.

-- name: task_columns
number, create_time, start_time, state, size, timeout, queue_timeout, priority, attempt_count,
pool, handler, client, rerun_of, traceparent, lineage, key, request_id, thread_name;

-- name: queue_columns
{task_columns}, due_time, expire_time, lease, lost_lease_count, is_cancelling, is_awaited, is_fair,
has_follow_up, worker_connection;

-- name: attempt_columns
log_end, progress, progress_message, failure_reason, failure_message, failure_code, history, children;

-- name: join_attempts
-- LIMIT keeps the planner to a look-up for each task.
LEFT JOIN LATERAL (
  SELECT {attempt_columns}, log FROM threadmill_attempts WHERE number = task.number LIMIT 1
) AS attempts ON true;

-- name: draw_numbers
SELECT nextval('threadmill_numbers') AS number FROM generate_series(1, @count);

-- name: read_request_ids
SELECT request_id, client, number, create_time, fingerprint FROM threadmill_request_ids
WHERE request_id = ANY (@request_ids);

-- name: take_request_ids
SELECT unnest(threadmill_take_request_ids(@numbers, @request_ids, @clients, @fingerprints)) AS number;

-- name: new_tasks
(SELECT unnest(@numbers) AS number, unnest(@delays) AS delay, unnest(@sizes) AS size,
   unnest(@timeouts) AS timeout, unnest(@queue_timeouts) AS queue_timeout,
   unnest(@priorities) AS priority, unnest(@is_awaited) AS is_awaited,
   unnest(@has_follow_up) AS has_follow_up, unnest(@handlers) AS handler, unnest(@clients) AS client,
   unnest(@rerun_ofs) AS rerun_of, unnest(@traceparents) AS traceparent, unnest(@keys) AS key,
   unnest(@request_ids) AS request_id, unnest(@content_types) AS content_type,
   unnest(@params) AS params, unnest(@payloads) AS payload,
   unnest(@parents) AS parent, unnest(@lineages) AS lineage
) AS given;

-- name: new_columns
number, size, timeout, queue_timeout, priority, is_awaited, has_follow_up, handler, client, rerun_of,
traceparent, key, request_id, content_type, params, payload, parent, lineage;

-- name: insert_tasks
-- The numbers were drawn under the pool's lock, so they serve as places and arrivals.
INSERT INTO threadmill_queue ({new_columns}, pool, is_fair, place, arrival, state, due_time, expire_time)
SELECT {new_columns}, @pool, @is_fair, number, CASE WHEN delay = '0' THEN number END,
  CASE WHEN delay = '0' THEN threadmill_state 'queued' ELSE 'scheduled' END, now() + delay,
  CASE WHEN delay = '0' THEN now() + nullif(queue_timeout, '0') END
FROM {new_tasks};

-- name: insert_claimed_tasks
WITH {new_lease}
INSERT INTO threadmill_queue ({new_columns}, pool, place, state, lease, start_time, attempt_count)
SELECT {new_columns}, @pool, number, 'running', (SELECT id FROM new_lease), now(), 1 FROM {new_tasks}
RETURNING ctid AS address, lease;

-- name: read_tasks
-- The output and log of a result above @largest bytes are left out.
SELECT {task_columns}, due_time, end_time, is_evicted, {attempt_columns}, lacks_result,
  CASE WHEN NOT lacks_result THEN output END AS output, CASE WHEN NOT lacks_result THEN log END AS log,
  chunk_attempt, chunks_end, was_rerun
FROM threadmill_tasks AS task {join_attempts}
  LEFT JOIN LATERAL (
    SELECT attempt AS chunk_attempt, first_byte + length(bytes) AS chunks_end FROM threadmill_chunks
    WHERE number = task.number AND task.state = 'running' ORDER BY attempt DESC, first_byte DESC LIMIT 1
  ) AS last_chunk ON true,
  LATERAL (SELECT end_time IS NOT NULL AND size > @largest AS lacks_result) AS sizing
WHERE number = ANY (@numbers);

-- name: read_request
SELECT {task_columns}, content_type, params, payload FROM threadmill_tasks
WHERE number = @number AND payload IS NOT NULL;

-- name: find_changed
-- A running task always counts as changed, since its log may have.
SELECT number FROM unnest(@numbers, @states, @attempt_counts) AS seen (number, state, attempt_count)
WHERE (SELECT task.state <> 'running' AND task.state::text = seen.state
         AND task.attempt_count = seen.attempt_count
       FROM threadmill_queue AS task WHERE task.number = seen.number) IS NOT TRUE;

-- name: lock_tasks
-- It waits for no lock. A task that another session has locked comes back with no address.
-- Large params are left out, so that a batch is small.
SELECT address, {queue_columns}, {attempt_columns}, log, length(params) > 16384 AS lacks_params,
  CASE WHEN length(params) <= 16384 THEN params END AS params
FROM unnest(@numbers) AS wanted, LATERAL (
  (SELECT * FROM (SELECT ctid AS address, {queue_columns}, params FROM threadmill_queue
                  WHERE number = wanted FOR UPDATE SKIP LOCKED) AS locked)
  UNION ALL
  (SELECT NULL, {queue_columns}, params FROM threadmill_queue WHERE number = wanted)
  LIMIT 1) AS task {join_attempts};

-- name: request_cancel
UPDATE threadmill_queue SET is_cancelling = true WHERE ctid = ANY (@addresses);

-- name: requeue_tasks
-- Makes tasks 'scheduled' or 'queued'. For 'queued', the transaction must hold the pool's lock.
UPDATE threadmill_queue AS task SET state = given.state, due_time = given.due_time, lease = NULL,
  arrival = CASE WHEN given.state = 'queued' THEN given.arrival END,
  place = CASE WHEN task.state = 'running' THEN task.place ELSE given.arrival END,
  expire_time = CASE WHEN given.state = 'queued' THEN given.due_time + nullif(task.queue_timeout, '0') END,
  start_time = given.start_time, attempt_count = given.attempt_count,
  lost_lease_count = given.lost_lease_count, is_fair = given.is_fair,
  has_follow_up = given.has_follow_up, thread_name = given.thread_name
FROM (SELECT *, nextval('threadmill_numbers') AS arrival FROM (
        SELECT unnest(@addresses) AS address, unnest(@states::threadmill_state[]) AS state,
          unnest(@due_times) AS due_time, unnest(@start_times) AS start_time,
          unnest(@attempt_counts) AS attempt_count, unnest(@lost_lease_counts) AS lost_lease_count,
          unnest(@is_fair) AS is_fair, unnest(@has_follow_up) AS has_follow_up,
          unnest(@thread_names) AS thread_name) AS moves
) AS given
WHERE task.ctid = given.address;

-- name: insert_results
INSERT INTO threadmill_results (number, create_time, timeout, queue_timeout, priority, lineage,
  parent, pool, handler, client, rerun_of, traceparent, key, request_id, content_type,
  start_time, end_time, size, attempt_count, state, eviction_class, owes_follow_up, thread_name, output,
  params, payload)
SELECT number, create_time, timeout, queue_timeout, priority, lineage,
  parent, pool, handler, client, rerun_of, traceparent, key, request_id, content_type,
  given.start_time, given.end_time, given.size, given.attempt_count, given.state,
  given.eviction_class, given.owes_follow_up, given.thread_name, given.output,
  CASE WHEN keeps_request OR owes_follow_up THEN params END, CASE WHEN keeps_request THEN payload END
FROM (SELECT unnest(@addresses) AS address, unnest(@start_times) AS start_time,
        unnest(@end_times) AS end_time, unnest(@sizes) AS size,
        unnest(@attempt_counts) AS attempt_count, unnest(@states::threadmill_state[]) AS state,
        unnest(@eviction_classes::threadmill_eviction_class[]) AS eviction_class,
        unnest(@owes_follow_up) AS owes_follow_up, unnest(@keeps_request) AS keeps_request,
        unnest(@thread_names) AS thread_name, unnest(@outputs) AS output
) AS given JOIN threadmill_queue AS task ON task.ctid = given.address;

-- name: delete_from_queue
DELETE FROM threadmill_queue WHERE ctid = ANY (@addresses);

-- name: store_attempts
INSERT INTO threadmill_attempts (number, {attempt_columns}, log)
SELECT unnest(@numbers), unnest(@log_ends), unnest(@progress), unnest(@progress_messages),
  unnest(@failure_reasons), unnest(@failure_messages), unnest(@failure_codes), unnest(@histories),
  unnest(@children), unnest(@logs)
ON CONFLICT (number) DO UPDATE SET ({attempt_columns}, log) = (
  excluded.log_end, excluded.progress, excluded.progress_message, excluded.failure_reason,
  excluded.failure_message, excluded.failure_code, excluded.history, excluded.children, excluded.log);

-- name: find_due
(SELECT number FROM threadmill_queue WHERE state = 'submitted' ORDER BY number LIMIT @most)
UNION ALL
(SELECT number FROM threadmill_queue WHERE state = 'scheduled' AND due_time <= now()
 ORDER BY due_time LIMIT @most)
UNION ALL
(SELECT number FROM threadmill_queue WHERE expire_time <= now() ORDER BY expire_time LIMIT @most);

-- name: read_next_due
SELECT now() AS transaction_time, least(
  (SELECT min(due_time) FROM threadmill_queue WHERE state = 'scheduled'),
  (SELECT min(expire_time) FROM threadmill_queue WHERE expire_time IS NOT NULL)) AS next_time;
