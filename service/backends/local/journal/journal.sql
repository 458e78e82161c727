-- The journal's tables and statements. A statement runs from its "name:" line to the next.
-- Times are nanoseconds since 1970, and durations are nanoseconds. Whatever comes from a client or a
-- handler is a BLOB. A change to the tables needs a new kFormatVersion, and a migration.

-- name: create
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
-- "TMil", and the format's version.
PRAGMA application_id = 1414359404;
PRAGMA user_version = 1;

-- One row.
CREATE TABLE journal (
  id BLOB NOT NULL,
  -- The process that opened it last.
  instance BLOB NOT NULL,
  -- Raised to find out whether the disk can be written.
  probes INTEGER NOT NULL
) STRICT;

-- A task's id is its instance, a dash and its number.
CREATE TABLE tasks (
  number INTEGER PRIMARY KEY,
  instance BLOB NOT NULL,
  -- 1 scheduled, 2 queued, 3 running, 4 succeeded, 5 failed, 6 timed out, 7 cancelled, 8 expired,
  -- 9 discarded, 10 returned.
  state INTEGER NOT NULL CHECK (state BETWEEN 1 AND 10),
  owes_follow_up INTEGER NOT NULL DEFAULT 0,
  pool BLOB NOT NULL,
  handler BLOB NOT NULL,
  -- The named client whose task it is, or empty.
  client BLOB NOT NULL,
  request_id BLOB NOT NULL,
  fingerprint BLOB NOT NULL,
  create_time INTEGER NOT NULL,
  end_time INTEGER CHECK ((end_time IS NOT NULL) = (state >= 4)),
  -- What an ended task counts for against retention.disk_size.
  size INTEGER NOT NULL DEFAULT 0,
  -- Only what retention.request_id_age keeps is left.
  is_evicted INTEGER NOT NULL DEFAULT 0,
  was_rerun INTEGER NOT NULL DEFAULT 0,
  -- The sizes of files/NUMBER.payload and files/NUMBER.output, or 0 if the bytes are in this row.
  payload_file_size INTEGER NOT NULL,
  output_file_size INTEGER NOT NULL DEFAULT 0,
  -- As Lineage, in model/lineage.h.
  lineage BLOB NOT NULL,

  key BLOB NOT NULL,
  content_type BLOB NOT NULL,
  params BLOB NOT NULL,
  priority INTEGER NOT NULL,
  timeout INTEGER NOT NULL,
  queue_timeout INTEGER NOT NULL,
  delay INTEGER NOT NULL,
  wait INTEGER NOT NULL,
  cancel_on_leave INTEGER NOT NULL,
  is_streamed INTEGER NOT NULL,
  -- The handler is given the payload's file, not its bytes.
  is_upload INTEGER NOT NULL,
  rerun_of BLOB NOT NULL,
  traceparent BLOB NOT NULL,

  -- NULL if the task has never been scheduled.
  due_time INTEGER,
  is_cancelling INTEGER NOT NULL DEFAULT 0,
  -- The attempts that count against retry.max_attempts, and all that began.
  attempt_count INTEGER NOT NULL DEFAULT 0,
  start_count INTEGER NOT NULL DEFAULT 0,
  start_time INTEGER,
  thread_name BLOB,
  failure_reason BLOB,
  failure_code INTEGER,
  failure_message BLOB,
  progress REAL,
  progress_message BLOB,
  history BLOB,
  -- As Children, in model/task_output.h. NULL unless the task has forked.
  children BLOB,
  log_end INTEGER NOT NULL DEFAULT 0,
  log BLOB,
  payload BLOB,
  output BLOB
) STRICT;

-- As ForkPlan, in model/fork_plan.h: the fork of a running task, or the rerun of one that forked and
-- did not succeed. It is apart from the task's row, which each change writes whole.
CREATE TABLE plans (number INTEGER PRIMARY KEY, plan BLOB NOT NULL) STRICT;
CREATE TRIGGER delete_plan AFTER DELETE ON tasks WHEN old.children IS NOT NULL
BEGIN DELETE FROM plans WHERE number = old.number; END;
CREATE TRIGGER evict_plan AFTER UPDATE OF is_evicted ON tasks WHEN old.children IS NOT NULL
BEGIN DELETE FROM plans WHERE number = old.number; END;

CREATE TABLE schedules (
  name BLOB PRIMARY KEY,
  times BLOB NOT NULL,
  last_tick INTEGER NOT NULL,
  last_task_id BLOB,
  last_task_time INTEGER,
  last_run_id BLOB,  -- Of RunSchedule.
  last_run_time INTEGER
) STRICT, WITHOUT ROWID;
COMMIT;

-- name: use_write_ahead_log
PRAGMA journal_mode = WAL;

-- name: set_up_writer
-- The log is checkpointed at 8 MiB, and cut back to 16 MiB after a larger transaction.
PRAGMA synchronous = FULL;
PRAGMA secure_delete = OFF;
PRAGMA wal_autocheckpoint = 2048;
PRAGMA journal_size_limit = 16777216;
PRAGMA cache_size = -16384;

-- name: read_format
SELECT application_id, user_version FROM pragma_application_id, pragma_user_version;

-- name: insert_journal
INSERT INTO journal VALUES (@id, @id, 0);

-- name: read_journal
SELECT id, instance FROM journal;

-- name: write_instance
UPDATE journal SET instance = @instance, probes = probes + 1;

-- name: begin
BEGIN IMMEDIATE;

-- name: commit
COMMIT;

-- name: rollback
ROLLBACK;

-- name: insert_task
INSERT INTO tasks (
  number, instance, state, pool, handler, client, request_id, fingerprint, create_time, payload_file_size,
  key, content_type, params, priority, timeout, queue_timeout, delay, wait, cancel_on_leave,
  is_streamed, is_upload, rerun_of, traceparent, lineage, due_time, payload)
VALUES (
  @number, @instance, @state, @pool, @handler, @client, @request_id, @fingerprint, @create_time,
  @payload_file_size, @key, @content_type, @params, @priority, @timeout, @queue_timeout, @delay,
  @wait, @cancel_on_leave, @is_streamed, @is_upload, @rerun_of, @traceparent, @lineage,
  @due_time, @payload);

-- name: update_task
-- A task that has succeeded needs its payload no more.
UPDATE tasks SET
  state = @state, owes_follow_up = @owes_follow_up, pool = @pool, end_time = @end_time, size = @size,
  output_file_size = @output_file_size, due_time = @due_time, is_cancelling = @is_cancelling,
  attempt_count = @attempt_count, start_count = @start_count, start_time = @start_time,
  thread_name = @thread_name, failure_reason = @failure_reason, failure_code = @failure_code,
  failure_message = @failure_message, progress = @progress, progress_message = @progress_message,
  history = @history, children = nullif(@children, x''), log_end = @log_end, log = @log, output = @output,
  payload = iif(@state = 4, NULL, payload),
  payload_file_size = iif(@state = 4, 0, payload_file_size)
WHERE number = @number;

-- name: write_plan
REPLACE INTO plans VALUES (@number, @plan);

-- name: delete_plan
DELETE FROM plans WHERE number = @number;

-- name: settle_follow_up
UPDATE tasks SET owes_follow_up = 0 WHERE number = @number;

-- name: mark_rerun
UPDATE tasks SET was_rerun = 1 WHERE number = @number;

-- name: evict_task
UPDATE tasks SET
  is_evicted = 1, size = 0, payload_file_size = 0, output_file_size = 0, params = x'',
  failure_reason = NULL, failure_message = NULL, progress = NULL, progress_message = NULL,
  history = NULL, log_end = 0, log = NULL, payload = NULL, output = NULL
WHERE number = @number;

-- name: delete_task
DELETE FROM tasks WHERE number = @number;

-- name: summary_columns
number, instance, state, owes_follow_up, pool, handler, client, request_id, fingerprint, create_time,
end_time, size, is_evicted, was_rerun, payload_file_size, output_file_size, lineage, length(output),
children IS NOT NULL

-- name: task_columns
{summary_columns}, key, content_type,
params, priority, timeout, queue_timeout, delay, wait, cancel_on_leave,
is_streamed, is_upload, rerun_of, traceparent, due_time, is_cancelling, attempt_count, start_count,
start_time, thread_name, failure_reason, failure_code, failure_message, progress, progress_message,
history, children, log_end, log

-- name: plan_of_task
iif(children IS NULL, NULL, (SELECT plan FROM plans WHERE number = tasks.number))

-- name: list_results
SELECT {summary_columns} FROM tasks WHERE state >= 4 AND NOT owes_follow_up;

-- name: list_unfinished
SELECT {task_columns}, payload, {plan_of_task}, output FROM tasks
WHERE state < 4 OR owes_follow_up ORDER BY number;

-- name: read_task
SELECT {task_columns}, iif(@with_payload, payload, NULL), iif(@with_payload, {plan_of_task}, NULL),
  iif(@with_output, output, NULL)
FROM tasks WHERE number = @number;

-- name: write_tick
INSERT INTO schedules VALUES (@name, @times, @last_tick, @last_task_id, @last_task_time,
  @last_run_id, @last_run_time)
ON CONFLICT DO UPDATE SET times = excluded.times, last_tick = excluded.last_tick,
  last_task_id = excluded.last_task_id, last_task_time = excluded.last_task_time,
  last_run_id = iif(@last_run_time IS NULL, last_run_id, @last_run_id),
  last_run_time = coalesce(@last_run_time, last_run_time);

-- name: list_ticks
SELECT name, times, last_tick, last_task_id, last_task_time, last_run_id, last_run_time FROM schedules;

-- name: delete_tick
DELETE FROM schedules WHERE name = @name;

-- name: count_free_pages
PRAGMA freelist_count;

-- name: release_free_pages
PRAGMA incremental_vacuum(1024);

-- name: empty_write_ahead_log
-- It does not wait long for a backup that is reading.
PRAGMA busy_timeout = 20;
PRAGMA wal_checkpoint(TRUNCATE);

-- name: wait_for_locks
PRAGMA busy_timeout = 2000;

-- name: copy_into
VACUUM INTO CAST(@path AS TEXT);

-- name: count_tasks
SELECT count(*) FROM tasks WHERE NOT is_evicted;

-- name: count_unfinished
SELECT count(*) FROM tasks WHERE state < 4 OR owes_follow_up;

-- name: list_files
SELECT number, payload_file_size, output_file_size FROM tasks
WHERE payload_file_size > 0 OR output_file_size > 0;
