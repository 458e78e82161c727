-- The tasks that a filter selects, among those with numbers from @first to @last.

-- name: read_number_range
SELECT min(number) AS first, max(number) AS last FROM threadmill_tasks WHERE number BETWEEN @first AND @last;

-- name: read_request_id_range
SELECT min(number) AS first, max(number) AS last FROM threadmill_request_ids
WHERE request_id = @request_id AND number BETWEEN @first AND @last;

-- name: read_child_range
-- A task's children have higher numbers than it has, and end before it does.
SELECT min(number) AS first, max(number) AS last FROM (
  SELECT number FROM threadmill_results WHERE parent = @parent AND (number BETWEEN @first AND @last) IS TRUE
  UNION ALL
  SELECT number FROM threadmill_queue
  WHERE EXISTS (SELECT FROM threadmill_forks WHERE number = @parent)
    AND number BETWEEN greatest(@first, @parent) AND @last AND (parent = @parent) IS TRUE
) AS children;

-- name: selected
-- IS TRUE gives the planner no index to choose for the filter.
number BETWEEN @first AND @last AND (
  state = ANY ((SELECT @states::threadmill_state[])::threadmill_state[])
  AND (@pool = '' OR convert_to(pool, 'UTF8') = @pool)
  AND (@handler = '' OR convert_to(handler, 'UTF8') = @handler)
  AND (@client = '' OR convert_to(client, 'UTF8') = @client)
  AND (@key = '' OR key = @key)
  AND (@request_id = '' OR request_id = @request_id)
  AND (@reason = '' OR @reason = CASE state
         WHEN 'cancelled' THEN 'CANCELLED' WHEN 'expired' THEN 'QUEUE_TIMEOUT'
         ELSE (SELECT convert_to(failure_reason, 'UTF8') FROM threadmill_attempts WHERE number = task.number)
       END)
  AND (@parent_id = '' OR convert_to(split_part(lineage, ' ', 1), 'UTF8') = @parent_id)
  AND (NOT @lacks_parent OR parent IS NULL)
  AND (NOT @is_waiting_parent OR (SELECT true FROM threadmill_forks WHERE number = task.number))
  AND create_time > @created_after AND create_time < @created_before
  AND (@rerun_of = '' OR convert_to(rerun_of, 'UTF8') = @rerun_of)
  AND (@has_any_id OR (number, create_time) IN (SELECT * FROM unnest(@numbers, @create_times)))
) IS TRUE;

-- name: selected_delayed
-- Each of these five is for one index.
SELECT number FROM threadmill_queue AS task
WHERE 'scheduled' = ANY (@states) AND arrival IS NULL AND lease IS NULL AND {selected};

-- name: selected_queued
SELECT number FROM threadmill_queue AS task
WHERE 'queued' = ANY (@states) AND (SELECT queued > 0 FROM held) AND state = 'queued' AND {selected};

-- name: selected_running
SELECT number FROM (SELECT * FROM threadmill_queue WHERE lease IS NOT NULL OFFSET 0) AS task
WHERE 'running' = ANY (@states) AND {selected};

-- name: selected_succeeded
SELECT number FROM threadmill_results AS task
WHERE 'succeeded' = ANY (@states) AND (SELECT succeeded > 0 OR has_forks FROM held)
  AND state = 'succeeded' AND eviction_class <> 'evicted' AND {selected};

-- name: selected_unsuccessful
SELECT number FROM threadmill_results AS task
WHERE @states && '{failed,timed_out,cancelled,expired}'
  AND (SELECT unsuccessful > 0 OR has_forks FROM held)
  AND state <> 'succeeded' AND eviction_class <> 'evicted' AND {selected};

-- name: listed
-- No index has queued or ended tasks by pool, so the counts say whether they are worth looking for.
-- They are read in the same snapshot as the tasks, or a task that had just changed would be missed.
WITH held AS MATERIALIZED (
  SELECT sum(queued) AS queued, sum(succeeded) AS succeeded, sum(unsuccessful) AS unsuccessful,
    (SELECT min(number) FROM threadmill_forks) IS NOT NULL AS has_forks
  FROM ({read_counts}) AS counted)
SELECT {task_columns}, due_time, end_time, {attempt_columns}, log, was_rerun
FROM threadmill_tasks AS task {join_attempts};

-- name: list_oldest_first
{listed} WHERE number = ANY (ARRAY(
  ({selected_delayed} ORDER BY number LIMIT @most) UNION ALL
  ({selected_queued} ORDER BY number LIMIT @most) UNION ALL
  ({selected_running} ORDER BY number LIMIT @most) UNION ALL
  ({selected_succeeded} ORDER BY number LIMIT @most) UNION ALL
  ({selected_unsuccessful} ORDER BY number LIMIT @most)
  ORDER BY number LIMIT @most))
ORDER BY number;

-- name: list_newest_first
{listed} WHERE number = ANY (ARRAY(
  ({selected_delayed} ORDER BY number DESC LIMIT @most) UNION ALL
  ({selected_queued} ORDER BY number DESC LIMIT @most) UNION ALL
  ({selected_running} ORDER BY number DESC LIMIT @most) UNION ALL
  ({selected_succeeded} ORDER BY number DESC LIMIT @most) UNION ALL
  ({selected_unsuccessful} ORDER BY number DESC LIMIT @most)
  ORDER BY number DESC LIMIT @most))
ORDER BY number DESC;

-- name: find_unfinished
SELECT number, create_time FROM threadmill_queue AS task
WHERE {selected} AND NOT is_cancelling ORDER BY number;

-- name: discard_unstarted
-- Cancels tasks and keeps no result, unless someone waits for one or could ask for it again.
DELETE FROM threadmill_queue WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_queue AS task
  WHERE {selected} AND start_time IS NULL AND state <> 'submitted' AND request_id = ''
    AND NOT is_awaited AND NOT has_follow_up
  FOR UPDATE SKIP LOCKED))
RETURNING number, create_time, pool, handler, client, state, size;

-- name: not_yet_rerun
threadmill_results AS task
WHERE state <> 'succeeded' AND eviction_class <> 'evicted' AND NOT was_rerun AND {selected};

-- name: group_unsuccessful
SELECT handler, payload IS NOT NULL AS has_requests, count(*), min(number) AS first, max(number) AS last
FROM {not_yet_rerun} GROUP BY 1, 2 ORDER BY first;

-- name: read_unsuccessful
SELECT {task_columns}, end_time, content_type, params, payload
FROM (SELECT *, sum(size) OVER (ORDER BY number) - size AS size_before FROM (
        SELECT * FROM {not_yet_rerun} AND payload IS NOT NULL ORDER BY number LIMIT @count) AS oldest
) AS batch
WHERE size_before < @most_bytes ORDER BY number;
