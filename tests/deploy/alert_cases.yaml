# For `promtool test rules`. Each case has look-alikes that must stay quiet, and lists all that
# fires: nothing a little too early, and then one alert.
rule_files: [../../deploy/helm/threadmill/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy replica raises nothing
    interval: 1m
    input_series:
      - &up {series: 'up{job="threadmill",instance="a"}', values: 1x30}
    promql_expr_test:
      - {expr: &firing 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: a replica stays down, and another only restarts
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="threadmill",instance="b"}', values: 0x30}
      - {series: 'up{job="threadmill",instance="c"}', values: 1 1 1 0 0 0 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillDown",alertstate="firing",severity="critical",job="threadmill",instance="b"}'}

  - name: there is no replica
    interval: 1m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillDown",alertstate="firing",severity="critical",job="threadmill"}'}

  - name: a pool stays shut down
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_run_state{job="threadmill",instance="a",pool="off",state="running"}', values: 0x30}
      - {series: 'threadmill_pool_run_state{job="threadmill",instance="a",pool="on",state="running"}', values: 1x30}
      - {series: 'threadmill_pool_run_state{job="threadmill",instance="a",pool="on",state="stop"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillPoolNotRunning",alertstate="firing",severity="critical",job="threadmill",instance="a",pool="off",state="running"}'}

  - name: every thread is busy, with tasks waiting or no queue to wait in
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="full"}', values: 4x30}
      - {series: 'threadmill_pool_max_size{job="threadmill",instance="a",pool="full"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="full"}', values: 7x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="handoff"}', values: 4x30}
      - {series: 'threadmill_pool_max_size{job="threadmill",instance="a",pool="handoff"}', values: 4x30}
      - {series: 'threadmill_pool_queue_capacity{job="threadmill",instance="a",pool="handoff"}', values: 0x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="coping"}', values: 4x30}
      - {series: 'threadmill_pool_max_size{job="threadmill",instance="a",pool="coping"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="coping"}', values: 0x30}
      - {series: 'threadmill_pool_queue_capacity{job="threadmill",instance="a",pool="coping"}', values: 9x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="growing"}', values: 3x30}
      - {series: 'threadmill_pool_max_size{job="threadmill",instance="a",pool="growing"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="growing"}', values: 7x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillPoolSaturated",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="full"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillPoolSaturated",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="handoff"}'}

  - name: a queue does not move
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="paused"}', values: 3x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="paused"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="paused"}', values: 9x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="idle"}', values: 0x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="idle"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="idle"}', values: 9x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="quick"}', values: 3x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="quick"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="quick"}', values: 0+9x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="slow"}', values: 3x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="slow"}', values: 1x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="slow"}', values: 9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillQueueStalled",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="paused"}'}

  - name: a tenth of the tasks wait long in one pool, and a hundredth in another
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="slow",le="30"}', values: 0+90x30}
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="slow",le="60"}', values: 0+100x30}
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="slow",le="+Inf"}', values: 0+100x30}
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="fast",le="30"}', values: 0+99x30}
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="fast",le="60"}', values: 0+100x30}
      - {series: 'threadmill_task_queue_seconds_bucket{job="threadmill",pool="fast",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillQueueWaitHigh",alertstate="firing",severity="warning",job="threadmill",pool="slow"}'}

  - name: rejections go on in one pool, and were one burst in another
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_rejected_tasks_total{job="threadmill",instance="a",pool="steady"}', values: 0+1x30}
      - {series: 'threadmill_pool_rejected_tasks_total{job="threadmill",instance="a",pool="burst"}', values: 0 500x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRejectingTasks",alertstate="firing",severity="warning",job="threadmill",pool="steady"}'}

  - name: a tenth of the calls are turned away in one namespace, and are only mistaken in another
    interval: 1m
    input_series:
      - *up
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="full",grpc_service="threadmill.v1.ExecutorService",grpc_code="OK"}', values: 0+90x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="full",grpc_service="threadmill.v1.ExecutorService",grpc_code="ResourceExhausted"}', values: 0+5x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="full",grpc_service="threadmill.v1.ExecutorService",grpc_code="Unavailable"}', values: 0+5x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="fine",grpc_service="threadmill.v1.ExecutorService",grpc_code="OK"}', values: 0+50x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="fine",grpc_service="threadmill.v1.ExecutorService",grpc_code="NotFound"}', values: 0+49x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="fine",grpc_service="threadmill.v1.ExecutorService",grpc_code="Unavailable"}', values: 0+1x30}
      - {series: 'grpc_server_handled_total{job="threadmill",namespace="full",grpc_service="grpc.health.v1.Health",grpc_code="OK"}', values: 0+999x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRefusingCalls",alertstate="firing",severity="warning",job="threadmill",namespace="full"}'}

  - name: one handler fails or times out often, and others are often cancelled or given bad input
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="bad",state="succeeded"}', values: 0+92x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="bad",state="failed"}', values: 0+4x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="bad",state="timed_out"}', values: 0+4x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="good",state="succeeded"}', values: 0+99x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="good",state="failed"}', values: 0+1x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="good",state="cancelled"}', values: 0+50x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="misused",state="succeeded"}', values: 0+9x30}
      - {series: 'threadmill_tasks_total{job="threadmill",pool="p",handler="misused",state="failed"}', values: 0+50x30}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="misused",reason="INVALID_INPUT"}', values: 0+50x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillTasksFailing",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="bad"}'}

  - name: one handler's workers keep dying, and another's died together once
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_worker_deaths_total{job="threadmill",pool="p",handler="bad"}', values: 0+5x30}
      - {series: 'threadmill_worker_deaths_total{job="threadmill",pool="q",handler="once"}', values: 0 0 8x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillWorkersCrashing",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="bad"}'}

  - name: a failed reload is left on one replica, and mended on another
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_config_last_reload_successful{job="threadmill",instance="a"}', values: 0x30}
      - {series: 'threadmill_config_last_reload_successful{job="threadmill",instance="b"}', values: 0 0 0 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillReloadFailed",alertstate="firing",severity="warning",job="threadmill",instance="a"}'}

  - name: one replica stays cut off from the database, and another sees it restart
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_store_up{job="threadmill",instance="a"}', values: 0x30}
      - {series: 'threadmill_store_up{job="threadmill",instance="b"}', values: 1 0 0 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillDatabaseDown",alertstate="firing",severity="critical",job="threadmill",instance="a"}'}

  - name: one journal is down, one fails now and then, and one failed long ago
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_journal_up{job="threadmill",instance="a"}', values: 0x30}
      - {series: 'threadmill_journal_up{job="threadmill",instance="b"}', values: 1x30}
      - {series: 'threadmill_journal_errors_total{job="threadmill",instance="b"}', values: 0+1x30}
      - {series: 'threadmill_journal_errors_total{job="threadmill",instance="c"}', values: 7x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillJournalFailing",alertstate="firing",severity="critical",job="threadmill",instance="a"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillJournalFailing",alertstate="firing",severity="critical",job="threadmill",instance="b"}'}

  - name: stored tasks wait for a handler that was removed
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_journal_orphaned_tasks{job="threadmill",instance="a"}', values: 3x30}
      - {series: 'threadmill_journal_orphaned_tasks{job="threadmill",instance="b"}', values: 3 3 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillOrphanedTasks",alertstate="firing",severity="warning",job="threadmill",instance="a"}'}

  - name: a pool sheds load, which is not reported as a full pool too
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_rejected_tasks_total{job="threadmill",pool="p"}', values: 0+5x30}
      - {series: 'threadmill_pool_shed_tasks_total{job="threadmill",pool="p",reason="QUEUE_DELAY"}', values: 0+5x30}
      - {series: 'threadmill_pool_shed_tasks_total{job="threadmill",pool="p",reason="KEY_FULL"}', values: 0 9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillSheddingTasks",alertstate="firing",severity="warning",job="threadmill",pool="p",reason="QUEUE_DELAY"}'}

  - name: a backlog ages behind a slow rate, which is no stall
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_oldest_queued_seconds{job="threadmill",instance="a",pool="slow"}', values: 0+60x30}
      - {series: 'threadmill_pool_rate_limit{job="threadmill",instance="a",pool="slow"}', values: 0.001x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="slow"}', values: 7x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="slow"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="slow"}', values: 1x30}
      - {series: 'threadmill_pool_oldest_queued_seconds{job="threadmill",instance="a",pool="free"}', values: 0+60x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillBacklogAtLimit",alertstate="firing",severity="warning",job="threadmill",pool="slow"}'}

  - name: one backend keeps asking for a pause, which is no stall, and another asked once
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_handler_held{job="threadmill",instance="a",pool="p",handler="busy"}', values: 1x30}
      - {series: 'threadmill_handler_held{job="threadmill",instance="a",pool="p",handler="once"}', values: 0 1 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="p"}', values: 7x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="p"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="p"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillHandlerHeld",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="busy"}'}

  - name: a paused pool has tasks, which is no stall, and another has none
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_pool_paused{job="threadmill",instance="a",pool="p"}', values: 1x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="p"}', values: 3x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="p"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="p"}', values: 1x30}
      - {series: 'threadmill_pool_paused{job="threadmill",pool="idle"}', values: 1x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",pool="idle"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillPoolPaused",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p"}'}

  - name: a burst of attempts failed and waits, and another handler has a few retries among many
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="mail",reason="HTTP_STATUS"}', values: 0 160x30}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="mail",reason="NONE"}', values: 50x30}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="fine",reason="HTTP_STATUS"}', values: 0+20x30}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="fine",reason="NONE"}', values: 0+2000x30}
      - {series: 'threadmill_pool_scheduled_tasks{job="threadmill",pool="p"}', values: 0 160x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRetriesWaiting",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="mail"}'}

  - name: a breaker stays open, which is not reported as a pause too, and another closes
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_breaker_open{job="threadmill",instance="a",pool="p",handler="down"}', values: 1x30}
      - {series: 'threadmill_handler_held{job="threadmill",instance="a",pool="p",handler="down"}', values: 1x30}
      - {series: 'threadmill_breaker_open{job="threadmill",instance="a",pool="p",handler="blip"}', values: 1 1 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillBreakerOpen",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p",handler="down"}'}

  - name: a lease is lost
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_leases_lost_total{job="threadmill",pool="p",handler="h"}', values: 0 0 0 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillLeasesLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}

  - name: a failed rollout is left, and another is mended
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_worker_rollout_failed{job="threadmill",instance="a",pool="p",handler="left"}', values: 1x30}
      - {series: 'threadmill_worker_rollout_failed{job="threadmill",instance="a",pool="p",handler="mended"}', values: 1 1 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRolloutFailed",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p",handler="left"}'}

  - name: no worker is ready, in a pool with threads and in one that has shrunk to none
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_workers_ready{job="threadmill",instance="a",pool="p",handler="h"}', values: 0x30}
      - {series: 'threadmill_pool_size{job="threadmill",instance="a",pool="p"}', values: 2x30}
      - {series: 'threadmill_workers_ready{job="threadmill",pool="idle",handler="i"}', values: 0x30}
      - {series: 'threadmill_pool_size{job="threadmill",pool="idle"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillNoWorkerReady",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p",handler="h"}'}

  - name: a tick is skipped
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",schedule="s",result="submitted"}', values: 0+1x30}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",schedule="s",result="skipped"}', values: 0 0 0 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillTicksNotRun",alertstate="firing",severity="warning",job="threadmill",schedule="s",result="skipped"}'}

  - name: a schedule's task stays refused
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_schedule_refused{job="threadmill",schedule="s"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillScheduleRefused",alertstate="firing",severity="warning",job="threadmill",schedule="s"}'}

  - name: a follow-up is lost
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_follow_ups_total{job="threadmill",pool="p",handler="h",result="submitted"}', values: 0+9x30}
      - {series: 'threadmill_follow_ups_total{job="threadmill",pool="p",handler="h",result="lost"}', values: 0 0 0 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillFollowUpsLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}

  - name: follow-ups keep being refused
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_follow_ups_total{job="threadmill",pool="p",handler="h",result="deferred"}', values: 0+9x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillFollowUpsWaiting",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}

  - name: a new replica counts losses before its first scrape
    interval: 1m
    input_series:
      - {series: 'up{job="threadmill",instance="a"}', values: 1x120}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",instance="a",schedule="s",result="missed"}', values: _x30 2x60}
      - {series: 'threadmill_leases_lost_total{job="threadmill",instance="a",pool="p",handler="h"}', values: _x30 2x60}
      - {series: 'threadmill_follow_ups_total{job="threadmill",instance="a",pool="p",handler="h",result="lost"}', values: _x30 2x60}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",instance="a",schedule="fine",result="missed"}', values: _x30 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillTicksNotRun",alertstate="firing",severity="warning",job="threadmill",schedule="s",result="missed"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillLeasesLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillFollowUpsLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}
      - {expr: *firing, eval_time: 46m, exp_samples: []}

  - name: a replica comes back from an outage, and counts as many losses as it had before
    interval: 1m
    input_series:
      - {series: 'up{job="threadmill",instance="a"}', values: 1x120}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",instance="a",schedule="s",result="missed"}', values: 0 2x29 _x29 2x60}
      - {series: 'threadmill_leases_lost_total{job="threadmill",instance="a",pool="p",handler="h"}', values: 0 2x29 _x29 2x60}
      - {series: 'threadmill_follow_ups_total{job="threadmill",instance="a",pool="p",handler="h",result="lost"}', values: 0 2x29 _x29 2x60}
      - {series: 'process_start_time_seconds{job="threadmill",instance="a"}', values: 0x30 _x29 3590x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillTicksNotRun",alertstate="firing",severity="warning",job="threadmill",schedule="s",result="missed"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillLeasesLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillFollowUpsLost",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}
      - {expr: *firing, eval_time: 76m, exp_samples: []}

  - name: old losses stay quiet after a gap in scraping, and one in the gap does not
    interval: 1m
    input_series:
      - {series: 'up{job="threadmill",instance="a"}', values: 1x120}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",instance="a",schedule="s",result="missed"}', values: 0 2x29 _x29 2x60}
      - {series: 'threadmill_leases_lost_total{job="threadmill",instance="a",pool="p",handler="h"}', values: 0 2x29 _x29 2x60}
      - {series: 'threadmill_follow_ups_total{job="threadmill",instance="a",pool="p",handler="h",result="lost"}', values: 0 2x29 _x29 2x60}
      - {series: 'threadmill_schedule_ticks_total{job="threadmill",instance="a",schedule="gap",result="missed"}', values: 0x30 _x29 1x60}
      - {series: 'process_start_time_seconds{job="threadmill",instance="a"}', values: 0x30 _x29 0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 59m, exp_samples: []}
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillTicksNotRun",alertstate="firing",severity="warning",job="threadmill",schedule="gap",result="missed"}'}
      - {expr: *firing, eval_time: 76m, exp_samples: []}

  - name: a new replica's attempts fail before its first scrape
    interval: 1m
    input_series:
      - {series: 'up{job="threadmill",instance="a"}', values: 1x120}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="h",reason="HTTP_STATUS"}', values: _x30 160x90}
      - {series: 'threadmill_attempts_total{job="threadmill",pool="p",handler="h",reason="NONE"}', values: _x30 0x90}
      - {series: 'threadmill_pool_scheduled_tasks{job="threadmill",pool="p"}', values: _x30 160x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 31m, exp_samples: []}
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRetriesWaiting",alertstate="firing",severity="warning",job="threadmill",pool="p",handler="h"}'}
      - {expr: *firing, eval_time: 91m, exp_samples: []}

  - name: tasks wait for a remote worker, which is no stall, while other apps are idle or get a worker in time
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="left",app="left"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="left"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="a",pool="left"}', values: 0x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="left"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="left"}', values: 9x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="idle",app="idle"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="idle"}', values: 0x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="starting",app="starting"}', values: 0x8 1x20}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="starting"}', values: 3x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillNoWorkerConnected",alertstate="firing",severity="warning",job="threadmill",pool="left",app="left"}'}

  - name: a worker at another replica serves a durable queue, but not a local one
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="served",app="served"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="served"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="a",pool="served"}', values: 1x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="served"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="served"}', values: 9x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="b",pool="served",app="served"}', values: 1x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="b",pool="served"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="b",pool="served"}', values: 1x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="left",app="left"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="left"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="a",pool="left"}', values: 1x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="b",pool="left",app="left"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="b",pool="left"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="b",pool="left"}', values: 1x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="local",app="local"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="local"}', values: 3x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="a",pool="local"}', values: 0x30}
      - {series: 'threadmill_remote_workers{job="threadmill",instance="b",pool="local",app="local"}', values: 1x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="b",pool="local"}', values: 0x30}
      - {series: 'threadmill_pool_durable{job="threadmill",instance="b",pool="local"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillNoWorkerConnected",alertstate="firing",severity="warning",job="threadmill",pool="left",app="left"}'}
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillNoWorkerConnected",alertstate="firing",severity="warning",job="threadmill",pool="local",app="local"}'}

  - name: a paused pool has no remote worker, which is reported only as a pause
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="p",app="p"}', values: 0x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="p"}', values: 3x30}
      - {series: 'threadmill_pool_paused{job="threadmill",instance="a",pool="p"}', values: 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillPoolPaused",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p"}'}

  - name: a remote worker is connected and starts nothing, which is a stall that no restart by the server can cure
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_remote_workers{job="threadmill",instance="a",pool="p",app="p"}', values: 1x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="p"}', values: 3x30}
      - {series: 'threadmill_pool_active_threads{job="threadmill",instance="a",pool="p"}', values: 0x30}
      - {series: 'threadmill_pool_completed_tasks_total{job="threadmill",instance="a",pool="p"}', values: 9x30}
      - {series: 'threadmill_pool_size{job="threadmill",instance="a",pool="p"}', values: 1x30}
      - {series: 'threadmill_workers_ready{job="threadmill",instance="a",pool="p",handler="p"}', values: 0x30}
      - {series: 'threadmill_remote_worker_running_tasks{job="threadmill",instance="a",pool="p",app="p",host="a"}', values: 0x30}
      - {series: 'threadmill_remote_worker_slots{job="threadmill",instance="a",pool="p",app="p",host="a"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillQueueStalled",alertstate="firing",severity="warning",job="threadmill",instance="a",pool="p"}'}

  - name: every slot of one app's workers is busy, and other apps have a slot to spare or no queue
    interval: 1m
    input_series:
      - *up
      - {series: 'threadmill_remote_worker_running_tasks{job="threadmill",instance="a",pool="full",app="full",host="a"}', values: 4x30}
      - {series: 'threadmill_remote_worker_slots{job="threadmill",instance="a",pool="full",app="full",host="a"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="full"}', values: 3x30}
      - {series: 'threadmill_remote_worker_running_tasks{job="threadmill",instance="a",pool="spare",app="spare",host="a"}', values: 4x30}
      - {series: 'threadmill_remote_worker_slots{job="threadmill",instance="a",pool="spare",app="spare",host="a"}', values: 4x30}
      - {series: 'threadmill_remote_worker_running_tasks{job="threadmill",instance="b",pool="spare",app="spare",host="b"}', values: 1x30}
      - {series: 'threadmill_remote_worker_slots{job="threadmill",instance="b",pool="spare",app="spare",host="b"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="spare"}', values: 3x30}
      - {series: 'threadmill_remote_worker_running_tasks{job="threadmill",instance="a",pool="coping",app="coping",host="a"}', values: 4x30}
      - {series: 'threadmill_remote_worker_slots{job="threadmill",instance="a",pool="coping",app="coping",host="a"}', values: 4x30}
      - {series: 'threadmill_pool_queue_depth{job="threadmill",instance="a",pool="coping"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="ThreadmillRemoteWorkersSaturated",alertstate="firing",severity="warning",job="threadmill",pool="full",app="full"}'}
