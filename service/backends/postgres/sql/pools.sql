-- What the replicas of a pool share besides its tasks.

-- name: read_counts
-- The shards of @counted_pool, or of every pool if that is empty. It steps backwards from one
-- shard's row to the next one's.
WITH RECURSIVE shards AS (
  (SELECT * FROM threadmill_counts
   WHERE pool BETWEEN @counted_pool AND coalesce(nullif(@counted_pool, ''), '~')
   ORDER BY pool DESC, client DESC, shard DESC, version DESC LIMIT 1)
  UNION ALL
  SELECT previous.* FROM shards, LATERAL (
    SELECT * FROM threadmill_counts
    WHERE (pool, client, shard) < (shards.pool, shards.client, shards.shard) AND pool >= @counted_pool
    ORDER BY pool DESC, client DESC, shard DESC, version DESC LIMIT 1) AS previous
)
SELECT * FROM shards;

-- name: add_counts
SELECT threadmill_add_counts(ROW(@pool, @client, 0, 0, @scheduled, @queued, @running, @unfinished_size,
  @departures, @succeeded, @succeeded_size, @unsuccessful, @unsuccessful_size, @evicted, @forked,
  @long_forks)::threadmill_counts);

-- name: count_queued_by_key
SELECT wanted AS key, (
  SELECT count(*) FROM (SELECT FROM threadmill_queue
                        WHERE pool = @pool AND key = wanted AND state = 'queued' AND is_fair
                        LIMIT @most) AS queued)
FROM unnest(@keys) AS wanted;

-- name: read_rates
SELECT key, empty_time FROM threadmill_rates
WHERE pool = @pool AND is_per_key = @is_per_key AND key = ANY (@keys);

-- name: store_rates
INSERT INTO threadmill_rates (pool, is_per_key, key, empty_time, expire_time)
SELECT @pool, @is_per_key, unnest(@keys), unnest(@empty_times), unnest(@expire_times)
ON CONFLICT (pool, is_per_key, key) DO UPDATE
SET empty_time = excluded.empty_time, expire_time = excluded.expire_time;

-- name: delete_full_rates
DELETE FROM threadmill_rates WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_rates WHERE expire_time < now() LIMIT 10000 FOR UPDATE SKIP LOCKED));

-- name: store_hold
INSERT INTO threadmill_holds AS stored (pool, handler, end_time)
VALUES (@pool, @handler, clock_timestamp() + @span)
ON CONFLICT (pool, handler) DO UPDATE SET end_time = greatest(stored.end_time, excluded.end_time);

-- name: read_holds
SELECT handler, end_time, clock_timestamp() AS clock_time FROM threadmill_holds
WHERE pool = @pool AND end_time > now();

-- name: store_settings
INSERT INTO threadmill_settings AS stored (pool, setting, value, overrides, version)
SELECT @pool, unnest(@settings), unnest(@values), unnest(@overrides), 1 ORDER BY 2
ON CONFLICT (pool, setting) DO UPDATE
SET value = excluded.value, overrides = excluded.overrides, version = stored.version + 1
RETURNING setting, value, overrides, version;

-- name: read_settings
SELECT setting, value, overrides, version FROM threadmill_settings WHERE pool = @pool;

-- name: store_payload_size
UPDATE threadmill_limits SET value = @size WHERE name = 'payload_size' AND value <> @size;
