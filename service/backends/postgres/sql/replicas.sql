-- What the replicas tell one another of themselves.

-- name: store_report
INSERT INTO threadmill_replicas (instance, report) VALUES (@instance, @report)
ON CONFLICT (instance) DO UPDATE SET report = excluded.report, report_time = now();

-- name: delete_old_reports
DELETE FROM threadmill_replicas WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM threadmill_replicas WHERE report_time < now() - interval '30s'
  ORDER BY instance FOR UPDATE SKIP LOCKED));

-- name: read_other_reports
SELECT report, report_time, clock_timestamp() AS clock_time FROM threadmill_replicas
WHERE instance <> @instance AND report_time >= now() - interval '30s' ORDER BY instance;
