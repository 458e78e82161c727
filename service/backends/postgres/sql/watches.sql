-- The output of running tasks, which is stored only while someone watches it.

-- name: renew_watches
-- The numbers are in order, so two replicas do not deadlock. It gives those that were not watched.
WITH renewed AS (
  INSERT INTO threadmill_watches (number, expire_time) SELECT unnest(@numbers), now() + interval '3s'
  ON CONFLICT (number) DO UPDATE SET expire_time = excluded.expire_time
)
SELECT unnest(@numbers) AS number EXCEPT SELECT number FROM threadmill_watches WHERE number = ANY (@numbers);

-- name: lock_watches
-- The lock keeps a watch from being deleted, and lets it be renewed.
SELECT number, attempt, first_byte
FROM (SELECT number FROM threadmill_watches WHERE number = ANY (@numbers) FOR KEY SHARE SKIP LOCKED) AS watch
  LEFT JOIN LATERAL (
    SELECT attempt, first_byte + length(bytes) AS first_byte FROM threadmill_chunks
    WHERE number = watch.number ORDER BY attempt DESC, first_byte DESC LIMIT 1) AS next_chunk ON true;

-- name: append_chunk
WITH earlier AS (DELETE FROM threadmill_chunks WHERE number = @number AND attempt < @attempt::int)
INSERT INTO threadmill_chunks (number, attempt, first_byte, bytes)
VALUES (@number, @attempt, @first_byte, @bytes) ON CONFLICT DO NOTHING;

-- name: read_chunk
SELECT substring(bytes FROM (@first_byte - first_byte + 1)::int) AS bytes FROM threadmill_chunks
WHERE number = @number AND attempt = @attempt AND first_byte <= @first_byte ORDER BY first_byte DESC LIMIT 1;

-- name: delete_expired_watches
DELETE FROM threadmill_watches WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_watches WHERE expire_time < now() ORDER BY number FOR UPDATE SKIP LOCKED));
