# A Prometheus rule file as it stands, for a scrape job named threadmill. The chart swaps that
# job's matcher for its release's, so every selector must have it, spelled the same way.
#
# `increase` misses what a counter counted before its first scrape, such as the ticks and leases that
# a replica finds lost as it starts. So an alert on single events has three terms: the counter rose;
# or it is above zero and was not last seen with this value; or it is above zero in a new process.
groups:
  - name: threadmill
    rules:
      - alert: ThreadmillDown
        expr: up{job="threadmill"} == 0 or absent(up{job="threadmill"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot be scraped, or there is none.
          description: >-
            Read the pod's events and its last log lines. Exit code 2 is a bad configuration, and
            the log names the key. OOMKilled calls for more memory or a lower memory_limit.

      - alert: ThreadmillPoolNotRunning
        expr: threadmill_pool_run_state{job="threadmill",state="running"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.instance }} is shut down and refuses tasks.
          description: >-
            A pool that was shut down stays so. Restart the replica once the pool's tasks have
            ended, and cancel any that hang.

      - alert: ThreadmillDatabaseDown
        expr: threadmill_store_up{job="threadmill"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot use its database, so its shared pools refuse or hold tasks.'
          description: >-
            The log line "database is unavailable" gives the cause. Stored tasks are safe, and the
            replica recovers by itself once the database answers.

      - alert: ThreadmillJournalFailing
        expr: |
          threadmill_journal_up{job="threadmill"} == 0
          or increase(threadmill_journal_errors_total{job="threadmill"}[5m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot write to its data_dir, so it refuses tasks that must be stored.'
          description: >-
            The log lines "journal is unavailable" and "file not stored" give the cause. Make room on
            the disk, or enlarge it. Lowering retention.disk_size helps only with the second line. Stored
            tasks wait, and the server recovers by itself.

      - alert: ThreadmillOrphanedTasks
        expr: threadmill_journal_orphaned_tasks{job="threadmill"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has stored tasks whose handler is not in a local pool.'
          description: >-
            The log line "stored tasks have no handler" names one such handler. Put the handler back,
            or cancel its tasks.

      - alert: ThreadmillPoolSaturated
        expr: |
          threadmill_pool_active_threads{job="threadmill"} >= threadmill_pool_max_size{job="threadmill"}
          and (
            threadmill_pool_queue_depth{job="threadmill"} > 0
            or threadmill_pool_queue_capacity{job="threadmill"} == 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.instance }} has had no thread to spare for 15 minutes.
          description: >-
            Add replicas, or raise max_size if there is CPU and memory for it. If no tasks are
            ending, they hang: give the handler a timeout. If other replicas are idle, clients are
            not using round_robin.

      # Workers at any replica serve a shared pool's queue. The delay leaves an autoscaler time to start one.
      - alert: ThreadmillNoWorkerConnected
        expr: |
          max by (namespace, job, pool, app) (
            threadmill_remote_workers{job="threadmill"} == 0
            and on (namespace, job, instance, pool) (
              threadmill_pool_queue_depth{job="threadmill"} > 0
              unless threadmill_pool_paused{job="threadmill"} == 1
            )
            unless on (namespace, job, pool) (
              threadmill_remote_workers{job="threadmill"} > 0
              and on (namespace, job, instance, pool) threadmill_pool_durable{job="threadmill"} == 1
            )
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Tasks wait in pool {{ $labels.pool }}, and no worker of app {{ $labels.app }} is connected.
          description: >-
            If there is no worker pod, read the events of its ScaledObject. If a pod is Pending, no
            node has room for it. Otherwise the worker's log says why it cannot load or connect:
            check its address, token and certificates, and the network policy.

      - alert: ThreadmillRemoteWorkersSaturated
        expr: |
          sum by (namespace, job, pool, app) (threadmill_remote_worker_running_tasks{job="threadmill"})
          >= (sum by (namespace, job, pool, app) (threadmill_remote_worker_slots{job="threadmill"}) > 0)
          and on (namespace, job, pool) threadmill_pool_queue_depth{job="threadmill"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The workers of app {{ $labels.app }} have had no slot to spare for 15 minutes.
          description: >-
            Add workers, or raise their autoscaler's maxReplicas. More replicas of the server will
            not help. If no tasks are ending, they hang: give the app a timeout.

      - alert: ThreadmillPoolPaused
        expr: |
          threadmill_pool_queue_depth{job="threadmill"} > 0
          and threadmill_pool_paused{job="threadmill"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.instance }} is paused, with tasks queued.
          description: The log line "pool updated" says when it was paused.
          command: threadmill pool update {{ $labels.pool }} --resume

      - alert: ThreadmillQueueStalled
        expr: |
          threadmill_pool_queue_depth{job="threadmill"} > 0
          and threadmill_pool_active_threads{job="threadmill"} == 0
          and rate(threadmill_pool_completed_tasks_total{job="threadmill"}[5m]) == 0
          unless threadmill_pool_paused{job="threadmill"} == 1
          unless threadmill_pool_rate_limit{job="threadmill"} < 1 / 240
          unless ignoring (handler) threadmill_handler_held{job="threadmill"} == 1
          unless on (namespace, job, instance, pool) threadmill_remote_workers{job="threadmill"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.instance }} has tasks queued and starts none.
          description: >-
            If it is durable, check that the replica reaches the database, and has ready workers and
            the handlers that the queued tasks name. For a remote app, check that the connected
            workers have those handlers, and are not all draining.

      - alert: ThreadmillQueueWaitHigh
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, pool, le) (
            rate(threadmill_task_queue_seconds_bucket{job="threadmill"}[5m])
          )) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One task in twenty waits over 30 seconds for a thread of pool {{ $labels.pool }}.
          description: >-
            If the pool is below max_size, it is waiting for its queue to fill: set growth to
            threads_first. Otherwise add replicas, or give slow handlers a pool of their own. For a
            remote app, add workers, or keep one running so that tasks do not wait for it to start.

      - alert: ThreadmillRejectingTasks
        expr: |
          sum by (namespace, job, pool) (
            rate(threadmill_pool_rejected_tasks_total{job="threadmill"}[5m])
          ) > 0
          unless sum by (namespace, job, pool) (
            rate(threadmill_pool_shed_tasks_total{job="threadmill"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Submissions keep finding pool {{ $labels.pool }} full or stopped.
          description: >-
            For bursts, raise queue_capacity. For steady load, add replicas or raise max_size. Under
            the block and caller_runs policies these tasks are slowed, not lost.

      - alert: ThreadmillSheddingTasks
        expr: |
          sum by (namespace, job, pool, reason) (
            rate(threadmill_pool_shed_tasks_total{job="threadmill"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} keeps refusing tasks with {{ $labels.reason }}.
          description: >-
            QUEUE_DELAY means more load than the pool can start within max_queue_delay: add
            replicas, or raise its limits. KEY_FULL means that one key sends more than its share.

      - alert: ThreadmillBacklogAtLimit
        expr: |
          max by (namespace, job, pool) (
            threadmill_pool_oldest_queued_seconds{job="threadmill"} > 900
            and (
              threadmill_pool_rate_limit{job="threadmill"}
              or threadmill_pool_max_running{job="threadmill"}
            )
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tasks have waited over 15 minutes in pool {{ $labels.pool }}, which has a rate or a cap.
          description: >-
            More threads will not help. Raise rate or max_running if the backend allows it, or set
            max_queue_delay so that callers are refused instead.

      - alert: ThreadmillHandlerHeld
        expr: |
          max by (namespace, job, pool, handler) (
            threadmill_handler_held{job="threadmill"} == 1
            unless threadmill_breaker_open{job="threadmill"} == 1
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The backend of handler {{ $labels.handler }} keeps asking for a pause.
          description: >-
            It answers 429 or 503 with Retry-After, and the tasks wait. Set the pool's rate to the
            backend's quota.

      - alert: ThreadmillRefusingCalls
        expr: |
          sum by (namespace, job) (rate(grpc_server_handled_total{job="threadmill",grpc_service="threadmill.v1.ExecutorService",grpc_code=~"ResourceExhausted|Unavailable|Internal"}[5m]))
          / sum by (namespace, job) (rate(grpc_server_handled_total{job="threadmill",grpc_service="threadmill.v1.ExecutorService"}[5m]))
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} turns away more than 5% of its calls.'
          description: >-
            With no pool rejecting, ResourceExhausted means that limits.pending_size or
            pending_count is reached: add memory or replicas. Unavailable means that a pool is shut
            down or the database is out of reach.

      # A task that fails as INVALID_INPUT is its caller's fault, and counts on neither side.
      - alert: ThreadmillTasksFailing
        expr: |
          sum by (namespace, job, pool, handler) (
            rate(threadmill_tasks_total{job="threadmill",state=~"failed|timed_out"}[5m])
            or -rate(threadmill_attempts_total{job="threadmill",reason="INVALID_INPUT"}[5m])
          ) / (sum by (namespace, job, pool, handler) (
            rate(threadmill_tasks_total{job="threadmill",state=~"succeeded|failed|timed_out"}[5m])
            or -rate(threadmill_attempts_total{job="threadmill",reason="INVALID_INPUT"}[5m])
          ) > 0.001)
          > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of handler {{ $labels.handler }}'s tasks fail or time out.
          description: >-
            Find them with `threadmill task list --state failed`, and read their errors and logs
            with `threadmill task get`. Look for a new image, bad input, or too low a timeout or
            memory_limit.

      # A series that is less than an hour old counts whole.
      - alert: ThreadmillRetriesWaiting
        expr: |
          (
            sum by (namespace, job, pool, handler) (
              threadmill_attempts_total{job="threadmill",reason!~"NONE|INVALID_INPUT"} unless threadmill_attempts_total{job="threadmill"} offset 1h
              or increase(threadmill_attempts_total{job="threadmill",reason!~"NONE|INVALID_INPUT"}[1h])
            ) >= 10
          ) > 0.05 * sum by (namespace, job, pool, handler) (
            threadmill_attempts_total{job="threadmill"} unless threadmill_attempts_total{job="threadmill"} offset 1h
            or increase(threadmill_attempts_total{job="threadmill"}[1h])
          )
          and on (namespace, job, pool) threadmill_pool_scheduled_tasks{job="threadmill"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }}'s attempts have been failing, and tasks wait to be retried.
          description: >-
            The log line "attempt failed" gives the cause. Once that is mended, the command spares
            the tasks the rest of their back-off.
          command: threadmill task wake --pool {{ $labels.pool }} --handler {{ $labels.handler }}

      - alert: ThreadmillBreakerOpen
        expr: threadmill_breaker_open{job="threadmill"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The backend of handler {{ $labels.handler }} is failing, and {{ $labels.instance }} holds its tasks.
          description: >-
            The log line "breaker opened" gives the cause. The tasks go on by themselves once a
            probe succeeds, and the command sends one now.
          command: threadmill task wake --pool {{ $labels.pool }} --handler {{ $labels.handler }}

      - alert: ThreadmillLeasesLost
        expr: |
          sum by (namespace, job, pool, handler) (
            increase(threadmill_leases_lost_total{job="threadmill"}[10m]) > 0
            or threadmill_leases_lost_total{job="threadmill"} > 0
              unless threadmill_leases_lost_total{job="threadmill"}
              == last_over_time(threadmill_leases_lost_total{job="threadmill"}[1d] offset 10m)
            or threadmill_leases_lost_total{job="threadmill"} > 0
              and on (namespace, job, instance) time() - process_start_time_seconds{job="threadmill"} < 600
          )
        labels: {severity: warning}
        annotations:
          summary: A replica died or lost the database while it ran tasks of handler {{ $labels.handler }}.
          description: >-
            They are run again by themselves. The log line "lease expired" names each, and the
            replica: look for an OOM kill, an eviction, or too short a drain_timeout.

      - alert: ThreadmillTicksNotRun
        expr: |
          sum by (namespace, job, schedule, result) (
            increase(threadmill_schedule_ticks_total{job="threadmill",result=~"missed|skipped"}[15m]) > 0
            or threadmill_schedule_ticks_total{job="threadmill",result=~"missed|skipped"} > 0
              unless threadmill_schedule_ticks_total{job="threadmill",result=~"missed|skipped"}
              == last_over_time(threadmill_schedule_ticks_total{job="threadmill",result=~"missed|skipped"}[1d] offset 15m)
            or threadmill_schedule_ticks_total{job="threadmill",result=~"missed|skipped"} > 0
              and on (namespace, job, instance) time() - process_start_time_seconds{job="threadmill"} < 900
          )
        labels: {severity: warning}
        annotations:
          summary: A tick of schedule {{ $labels.schedule }} was {{ $labels.result }}.
          description: >-
            Skipped means that its last task had not ended: give the handler a timeout, or set
            overlap to allow. Missed means that no replica was up, or that the pool was full.

      - alert: ThreadmillScheduleRefused
        expr: threadmill_schedule_refused{job="threadmill"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The task of schedule {{ $labels.schedule }} is due, and its pool refuses it.
          description: It is submitted as soon as the pool has room. The log gives the refusal.

      - alert: ThreadmillFollowUpsLost
        expr: |
          sum by (namespace, job, pool, handler) (
            increase(threadmill_follow_ups_total{job="threadmill",result="lost"}[15m]) > 0
            or threadmill_follow_ups_total{job="threadmill",result="lost"} > 0
              unless threadmill_follow_ups_total{job="threadmill",result="lost"}
              == last_over_time(threadmill_follow_ups_total{job="threadmill",result="lost"}[1d] offset 15m)
            or threadmill_follow_ups_total{job="threadmill",result="lost"} > 0
              and on (namespace, job, instance) time() - process_start_time_seconds{job="threadmill"} < 900
          )
        labels: {severity: warning}
        annotations:
          summary: Tasks of handler {{ $labels.handler }} ended without their follow-up.
          description: >-
            The follow-up's pool was shut down, or its database stayed away. The log names each
            task. With both pools durable, a follow-up waits instead.

      - alert: ThreadmillFollowUpsWaiting
        expr: |
          sum by (namespace, job, pool, handler) (
            rate(threadmill_follow_ups_total{job="threadmill",result="deferred"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The follow-ups of handler {{ $labels.handler }} keep being refused.
          description: >-
            They are tried again by themselves. Resume or enlarge the pool that runs them, or mend
            its backend.

      - alert: ThreadmillRolloutFailed
        expr: threadmill_worker_rollout_failed{job="threadmill"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: New workers of handler {{ $labels.handler }} cannot start on {{ $labels.instance }}.
          description: >-
            The old ones serve, but one that dies cannot be replaced. The log line "rollout stopped"
            has what the new one printed. Mend or restore the code, and run the command.
          command: threadmill worker restart {{ $labels.handler }}

      - alert: ThreadmillNoWorkerReady
        expr: |
          threadmill_workers_ready{job="threadmill"} == 0
          and ignoring (handler) threadmill_pool_size{job="threadmill"} > 0
          unless on (namespace, job, pool) threadmill_remote_workers{job="threadmill"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }} has no ready worker on {{ $labels.instance }}.
          description: >-
            The log line "a worker cannot start" has what it printed. Mend the code, and run the
            command.
          command: threadmill worker restart {{ $labels.handler }}

      - alert: ThreadmillWorkersCrashing
        expr: |
          sum by (namespace, job, pool, handler) (
            increase(threadmill_worker_deaths_total{job="threadmill"}[10m])
          ) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Handler {{ $labels.handler }}'s workers keep dying.
          description: >-
            The server's log says how each died. If they die while loading, check the command,
            start_timeout and memory_limit. If they grow until they die, set max_memory.

      - alert: ThreadmillReloadFailed
        expr: threadmill_config_last_reload_successful{job="threadmill"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refused its new configuration, and runs on the old one.'
          description: >-
            The log line "configuration not reloaded" gives the cause. Mend the file or roll it
            back soon: a replica that restarts cannot start on an invalid one.
