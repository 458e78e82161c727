{{/*
KEDA's ScaledObject for the Deployment called `name`, which gets `query` / `threshold` replicas, rounded up.
`scaling` is the values under `key`, and `root` is the chart's context.
*/}}
{{- define "threadmill.scaledObject" -}}
{{- $values := .root.Values -}}
{{- if gt (int .scaling.minReplicas) (int .scaling.maxReplicas) -}}
  {{- fail (printf "%[1]s.minReplicas is above %[1]s.maxReplicas; lower it or raise that" .key) -}}
{{- end -}}
{{- if not (or $values.serviceMonitor.enabled $values.metricsSelector) -}}
  {{- fail (printf "%s needs the server's metrics; set serviceMonitor.enabled, or scrape them yourself and set metricsSelector" .key) -}}
{{- end -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .name }}
  {{- include "threadmill.metadata" .root | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ .name }}
  minReplicaCount: {{ int .scaling.minReplicas }}
  maxReplicaCount: {{ int .scaling.maxReplicas }}
  {{- range $field, $seconds := pick .scaling "pollingInterval" "cooldownPeriod" }}
  {{ $field }}: {{ int $seconds }}
  {{- end }}
  advanced:
    horizontalPodAutoscalerConfig:
      # KEDA's own choice adds a prefix, and may then be too long.
      name: {{ .name }}
      {{- with .scaling.behavior }}
      behavior:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      {{- with $values.autoscaling.authenticationRef }}
      authenticationRef:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      metadata:
        {{- with $values.autoscaling.triggerMetadata }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        serverAddress: {{ required (printf "%s needs autoscaling.prometheusUrl, the address of your Prometheus" .key) $values.autoscaling.prometheusUrl | quote }}
        threshold: {{ .threshold | toString | quote }}
        # No data is an error, which keeps the replicas. Read as zero, it would remove busy ones.
        ignoreNullValues: "false"
        query: |
          {{- .query | nindent 10 }}
{{- end -}}

{{/* (MATCHERS): each pool's queued tasks. Every replica reports the whole of a shared pool's queue, so that counts once. */}}
{{- define "threadmill.queuedTasks" -}}
sum by (pool) (
  (threadmill_pool_queue_depth{{ . }} and threadmill_pool_durable{{ . }} == 0)
  or max by (pool) (threadmill_pool_queue_depth{{ . }} and threadmill_pool_durable{{ . }} == 1)
)
{{- end -}}

{{/*
(MATCHERS): how many replicas the busiest pool's queued and running tasks would fill. A remote app's
pool counts as 0, because more replicas would not run more of its tasks.
*/}}
{{- define "threadmill.serverLoad" -}}
max(
  0 * sum by (pool) (threadmill_remote_workers{{ . }})
  or (
    sum by (pool) (threadmill_pool_active_threads{{ . }})
    + {{ include "threadmill.queuedTasks" . | indent 4 | trim }}
  )
  / avg by (pool) (threadmill_pool_max_size{{ . }})
)
{{- end -}}

{{/* (MATCHERS): one pool's running and queued tasks. The queue does not count while every replica has the pool paused. */}}
{{- define "threadmill.workerLoad" -}}
sum by (pool) (threadmill_pool_running_tasks{{ . }})
+ {{ include "threadmill.queuedTasks" . }}
* (1 - min by (pool) (threadmill_pool_paused{{ . }}))
{{- end -}}
