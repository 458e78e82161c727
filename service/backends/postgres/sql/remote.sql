-- Remote workers: which of them holds a running task, and what their apps have declared.

-- name: record_holders
-- IS TRUE keeps the planner from the index of running tasks.
UPDATE threadmill_queue AS task SET thread_name = given.worker, worker_connection = given.connection
FROM (SELECT unnest(@numbers) AS number, unnest(@leases) AS lease, unnest(@workers) AS worker,
        unnest(@connections) AS connection) AS given,
  LATERAL (SELECT ctid AS address FROM threadmill_queue
           WHERE number = given.number AND (lease = given.lease) IS TRUE
           FOR UPDATE SKIP LOCKED) AS locked
WHERE task.ctid = locked.address
RETURNING task.number;

-- name: lock_held
-- The tasks that a worker was given on its earlier connections. It waits for their locks, since the
-- worker is told to stop any attempt that this does not find.
SELECT ctid AS address, number, handler FROM threadmill_queue
WHERE pool = @pool AND lease IS NOT NULL AND thread_name = @worker
  AND worker_connection BETWEEN 1 AND @connection - 1
FOR UPDATE;

-- name: take_over_tasks
WITH {new_lease}
UPDATE threadmill_queue SET lease = (SELECT id FROM new_lease), worker_connection = @connection
WHERE ctid = ANY (@addresses)
RETURNING {claimed_columns}, is_cancelling;

-- name: save_declaration
INSERT INTO threadmill_declarations (app, digest, declaration) VALUES (@app, @digest, @declaration)
ON CONFLICT (app, digest) DO UPDATE SET last_time = now();

-- name: delete_declaration
DELETE FROM threadmill_declarations WHERE app = @app AND digest = @digest;

-- name: read_declarations
SELECT digest, last_time, now() AS transaction_time,
  CASE WHEN digest <> ALL (@known) THEN declaration END AS declaration
FROM threadmill_declarations WHERE app = @app ORDER BY first_time, digest;
